//! The engine of the scatters: it combines rows of updates with rows of a tensor, in place.

use tenrill_graph::prelude::*;
use tenrill_kernels::simd;

/// What an element becomes, given its update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Replace,
    /// It joins strings, and is `or` for booleans.
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

/// Which rows of the target the rows of the updates go to, in order. Those for a negative row are skipped.
pub(crate) struct Destinations<'a> {
    pub rows: &'a [i64],
    pub row_len: usize,
}

type RowFn<T> = fn(&mut [T], &[T]);

/// The function on rows that applies an expression to each element and its update.
macro_rules! each {
    (|$x:ident: $T:ty, $y:ident| $result:expr) => {
        |target: &mut [$T], updates: &[$T]| {
            target.iter_mut().zip(updates).for_each(|(slot, &$y)| {
                let $x = *slot;
                *slot = $result;
            })
        }
    };
}

/// Adds in the widest vectors, since this is how models that keep their own optimizer update their weights.
fn add_floats<const SIGN: i8>(target: &mut [f32], updates: &[f32]) {
    simd::widened(
        #[inline(always)]
        || target.iter_mut().zip(updates).for_each(|(x, y)| *x += f32::from(SIGN) * y),
    );
}

struct Job<'a> {
    target: &'a mut Tensor,
    destinations: Option<Destinations<'a>>,
    updates: &'a Tensor,
    pool: Pool,
}

impl Job<'_> {
    fn run<C: Cell>(self, combine: RowFn<C>) -> Result<()> {
        let (target, updates) = (self.target.cells_mut::<C>()?, self.updates.cells::<C>()?);
        let Some(Destinations { rows, row_len }) = self.destinations else {
            self.pool.rows(target, 1, size_of_val(updates) / 16, &|range, part| combine(part, &updates[range]));
            return Ok(());
        };
        for (&row, updates) in rows.iter().zip(updates.chunks_exact(row_len.max(1))) {
            if let Ok(row) = usize::try_from(row) {
                combine(&mut target[row * row_len..][..row_len], updates);
            }
        }
        Ok(())
    }
}

impl Combine {
    /// Without destinations, the updates have the target's shape.
    pub(crate) fn rows(
        self,
        target: &mut Tensor,
        destinations: Option<Destinations>,
        updates: &Tensor,
        pool: Pool,
    ) -> Result<()> {
        let dtype = target.dtype();
        ensure!(updates.dtype() == dtype, "cannot update a {dtype} tensor by {}", updates.dtype());
        let job = Job { target, destinations, updates, pool };
        match (self, dtype) {
            (Self::Replace, _) => for_cell!(dtype, C => job.run(<[C]>::clone_from_slice)),
            (Self::Add, DType::F32) => job.run(add_floats::<1>),
            (Self::Sub, DType::F32) => job.run(add_floats::<-1>),
            (Self::Add | Self::Max, DType::Bool) => job.run(each!(|x: u8, y| x | y)),
            (Self::Add, DType::String) => job.run::<ByteString>(|texts, more| {
                texts.iter_mut().zip(more).for_each(|(text, more)| text.extend_from_slice(more));
            }),
            _ if dtype.is_integer() => self.integers(job),
            (Self::Min | Self::Max, _) => for_dtype!(dtype, T in floats => match self {
                Self::Min => job.run(each!(|x: T, y| if y < x || y.is_nan() { y } else { x })),
                _ => job.run(each!(|x: T, y| if y > x || y.is_nan() { y } else { x })),
            }),
            _ => for_dtype!(dtype, T in [f32, f64, f16, bf16, Complex32, Complex64] => match self {
                Self::Add => job.run(each!(|x: T, y| x + y)),
                Self::Sub => job.run(each!(|x: T, y| x - y)),
                Self::Mul => job.run(each!(|x: T, y| x * y)),
                _ => job.run(each!(|x: T, y| x / y)),
            }),
        }
    }

    fn integers(self, job: Job) -> Result<()> {
        for_dtype!(job.target.dtype(), T in integers => match self {
            Self::Add => job.run(each!(|x: T, y| x.wrapping_add(y))),
            Self::Sub => job.run(each!(|x: T, y| x.wrapping_sub(y))),
            Self::Mul => job.run(each!(|x: T, y| x.wrapping_mul(y))),
            Self::Min => job.run(each!(|x: T, y| x.min(y))),
            Self::Max => job.run(each!(|x: T, y| x.max(y))),
            _ => {
                ensure!(!job.updates.values::<T>()?.contains(&0), "integer division by zero");
                job.run(each!(|x: T, y| x.wrapping_div(y)))
            }
        })
    }
}
