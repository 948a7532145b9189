//! The elements of a string tensor. Long vectors are reused, since `malloc` would fault their pages in on every run.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, RangeInclusive};

use crate::storage::defaults;
use crate::{ByteString, Result};

const REUSED_LENGTHS: RangeInclusive<usize> = 4096..=1 << 17;
const MAX_SPARES: usize = 8;

thread_local! {
    /// Vectors of empty strings.
    static SPARES: RefCell<Vec<Vec<ByteString>>> = const { RefCell::new(Vec::new()) };
}

pub struct Strings {
    elements: Vec<ByteString>,
    /// Only what `empty` made is kept: a vector from elsewhere might never be asked for.
    is_reused: bool,
}

impl From<Vec<ByteString>> for Strings {
    fn from(elements: Vec<ByteString>) -> Self {
        Self { elements, is_reused: false }
    }
}

impl Strings {
    pub(crate) fn empty(len: usize) -> Result<Self> {
        let take = |spares: &RefCell<Vec<Vec<ByteString>>>| {
            let mut spares = spares.borrow_mut();
            let position = spares.iter().rposition(|spare| (len..=2 * len).contains(&spare.capacity()))?;
            Some(spares.remove(position))
        };
        let is_reused = REUSED_LENGTHS.contains(&len);
        let spare = is_reused.then(|| SPARES.try_with(take).ok().flatten());
        Ok(Self { elements: defaults(spare.flatten().unwrap_or_default(), len)?, is_reused })
    }
}

impl Drop for Strings {
    fn drop(&mut self) {
        if !self.is_reused {
            return;
        }
        for string in &mut self.elements {
            if string.spilled() || !string.is_empty() {
                *string = ByteString::new();
            }
        }
        // This fails only while the thread exits, and then the vector is freed.
        let _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() == MAX_SPARES {
                spares.remove(0);
            }
            spares.push(std::mem::take(&mut self.elements));
        });
    }
}

impl Deref for Strings {
    type Target = [ByteString];

    #[inline]
    fn deref(&self) -> &[ByteString] {
        &self.elements
    }
}

impl DerefMut for Strings {
    #[inline]
    fn deref_mut(&mut self) -> &mut [ByteString] {
        &mut self.elements
    }
}
