//! One step of a rule over whole variables or some of their rows, in any dtype.

use num_complex::ComplexFloat;
use tenrill_graph::prelude::*;
use tenrill_kernels::simd;
use tenrill_ops_array::indices::Tuples;

use super::rule::Rule;

/// The elements of each variable in one task of the pool.
const TASK_LEN: usize = 8 << 10;
/// The elements that are converted to a wider type at a time.
const BLOCK_LEN: usize = 128;
const MAX_VARIABLES: usize = 4;

pub(super) type PerVariable<T> = SmallVec<[T; MAX_VARIABLES]>;
type Kernel<'a, T> = &'a (dyn Fn(&mut [&mut [T]], &[T]) + Sync);

/// The tensors have one dtype, and shapes that agree.
pub(super) struct Step<'a> {
    pub rule: Rule,
    pub variables: PerVariable<&'a mut Tensor>,
    pub scalars: &'a [&'a Tensor],
    pub gradient: &'a Tensor,
    /// `None` updates every element.
    pub rows: Option<Tuples>,
    pub pool: Pool,
}

impl Step<'_> {
    pub fn run(self) -> Result<()> {
        match self.gradient.dtype() {
            DType::F32 => self.in_own_type(apply_f32),
            DType::F64 => self.in_own_type::<f64>(Rule::apply),
            DType::Complex128 => self.in_own_type::<Complex64>(Rule::apply),
            DType::F16 => self.in_wider_type(apply_f32, f16::to_f32, f16::from_f32),
            DType::BF16 => self.in_wider_type(apply_f32, bf16::to_f32, bf16::from_f32),
            DType::Complex64 => self.in_wider_type(
                Rule::apply,
                |z: Complex32| Complex64::new(z.re.into(), z.im.into()),
                |z| Complex32::new(z.re as f32, z.im as f32),
            ),
            dtype => bail!("optimizers need floats, not {dtype}"),
        }
    }

    fn scalars<T: Element + Copy>(&self) -> Result<SmallVec<[T; 6]>> {
        self.scalars.iter().map(|scalar| scalar.item().copied()).collect()
    }

    fn in_own_type<T: Element + Copy>(self, apply: Apply<T>) -> Result<()> {
        let (rule, scalars) = (self.rule, self.scalars()?);
        self.drive(&|variables, gradients| apply(rule, &scalars, variables, gradients))
    }

    fn in_wider_type<T: Element + Copy, W: ComplexFloat + Sync>(
        self,
        apply: Apply<W>,
        widen: impl Fn(T) -> W + Sync,
        narrow: impl Fn(W) -> T + Sync,
    ) -> Result<()> {
        let (rule, scalars) = (self.rule, self.scalars()?.into_iter().map(&widen).collect::<Vec<_>>());
        let load = |block: &mut [W], from: &[T]| block.iter_mut().zip(from).for_each(|(to, &from)| *to = widen(from));
        self.drive(&|variables, gradients| {
            let [mut wide_gradients, mut blocks @ ..] = [[W::zero(); BLOCK_LEN]; MAX_VARIABLES + 1];
            for (start, gradients) in (0..).step_by(BLOCK_LEN).zip(gradients.chunks(BLOCK_LEN)) {
                let mut wide = blocks.each_mut().map(|block| &mut block[..gradients.len()]);
                load(&mut wide_gradients, gradients);
                wide.iter_mut().zip(&*variables).for_each(|(block, variable)| load(block, &variable[start..]));
                apply(rule, &scalars, &mut wide, &wide_gradients[..gradients.len()]);
                for (variable, block) in variables.iter_mut().zip(wide) {
                    variable[start..].iter_mut().zip(block).for_each(|(to, from)| *to = narrow(*from));
                }
            }
        })
    }

    fn drive<T: Element>(self, kernel: Kernel<T>) -> Result<()> {
        // Shared values are copied here, so nothing can fail once the first is written.
        let mut variables = self.variables.into_iter().map(Tensor::values_mut).collect::<Result<PerVariable<_>>>()?;
        let gradients = self.gradient.values::<T>()?;
        if let Some(Tuples { rows, row_len }) = self.rows {
            for (&row, gradients) in rows.values::<i64>()?.iter().zip(gradients.chunks_exact(row_len.max(1))) {
                let rows = variables.iter_mut().map(|variable| &mut variable[row as usize * row_len..][..row_len]);
                kernel(&mut rows.collect::<PerVariable<_>>(), gradients);
            }
        } else if gradients.len() <= 2 * TASK_LEN {
            kernel(&mut variables, gradients);
        } else {
            let mut parts: PerVariable<_> =
                variables.into_iter().map(|variable| variable.chunks_mut(TASK_LEN)).collect();
            let task = |gradients| (parts.iter_mut().filter_map(Iterator::next).collect::<PerVariable<_>>(), gradients);
            let mut tasks: Vec<_> = gradients.chunks(TASK_LEN).map(task).collect();
            self.pool.chunks(&mut tasks, 1, |_, task| kernel(&mut task[0].0, task[0].1));
        }
        Ok(())
    }
}

type Apply<T> = fn(Rule, &[T], &mut [&mut [T]], &[T]);

fn apply_f32(rule: Rule, scalars: &[f32], variables: &mut [&mut [f32]], gradients: &[f32]) {
    simd::widened(
        #[inline(always)]
        || rule.apply(scalars, variables, gradients),
    );
}
