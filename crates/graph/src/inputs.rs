//! An op's input tensors, borrowed from where the executor keeps them.

use tenrill_tensor::Tensor;

/// Where one input is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Constant(u32),
    /// A value that is read again later.
    Shared(u32),
    /// A value whose last reader this is.
    Last(u32),
}

/// The count and dtypes of the inputs agree with the op's signature. Their shapes and values are the op's to check.
pub struct Inputs<'a> {
    operands: &'a [Operand],
    constants: &'a [Tensor],
    /// The constants, where there are none above.
    lent: &'a [&'a Tensor],
    values: &'a mut [Option<Tensor>],
}

impl<'a> Inputs<'a> {
    #[inline]
    pub fn new(operands: &'a [Operand], constants: &'a [Tensor], values: &'a mut [Option<Tensor>]) -> Self {
        Self { operands, constants, lent: &[], values }
    }

    /// For constants that are not side by side.
    #[inline]
    pub fn lending(operands: &'a [Operand], lent: &'a [&'a Tensor], values: &'a mut [Option<Tensor>]) -> Self {
        Self { operands, constants: &[], lent, values }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.operands.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.operands.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Tensor> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| &self[index])
    }

    /// Owns an input, which must not be indexed afterwards. If nothing else needs it, it comes with its buffer.
    #[inline]
    pub fn take(&mut self, index: usize) -> Tensor {
        match self.operands[index] {
            Operand::Last(slot) => self.values[slot as usize].take().expect("an input is taken once"),
            _ => self[index].clone(),
        }
    }

    /// Whether [`take`](Self::take) would give a tensor that can be written without a copy.
    #[inline]
    pub fn is_reusable(&self, index: usize) -> bool {
        matches!(self.operands[index], Operand::Last(_)) && self[index].is_exclusive()
    }
}

impl std::ops::Index<usize> for Inputs<'_> {
    type Output = Tensor;

    #[inline]
    fn index(&self, index: usize) -> &Tensor {
        match self.operands[index] {
            Operand::Constant(index) => self.constants.get(index as usize).unwrap_or_else(|| self.lent[index as usize]),
            Operand::Shared(slot) | Operand::Last(slot) => {
                self.values[slot as usize].as_ref().expect("an input is not read after it is taken")
            }
        }
    }
}
