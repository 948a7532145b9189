//! The strided-copy engine on tensors, and the op that every single strided read becomes once its shapes are known.

use tenrill_graph::prelude::*;
use tenrill_kernels::copy as engine;
pub use tenrill_kernels::copy::{Axis, Layout};
use tenrill_tensor::Object;

/// Copies the elements of `from` to those of `to`. The layouts have one shape, and lie within their tensors.
#[inline]
pub fn copy(source: &Tensor, from: &Layout, target: &mut Tensor, to: &Layout, pool: Pool) -> Result<()> {
    let dtype = target.dtype();
    ensure!(source.dtype() == dtype, "expected {dtype}, got {}", source.dtype());
    match dtype {
        _ if dtype.is_plain() => engine::copy(pool, dtype.size(), source.bytes()?, from, target.bytes_mut()?, to),
        DType::String => engine::copy_cloned::<ByteString>(source.cells()?, from, target.cells_mut()?, to),
        _ => engine::copy_cloned::<Object>(source.cells()?, from, target.cells_mut()?, to),
    }
    Ok(())
}

/// Sets the elements of `to` to the one element of `value`. Without one, they must be new, and become zero or empty.
pub(crate) fn fill_part(target: &mut Tensor, to: &Layout, value: Option<&Tensor>, pool: Pool) -> Result<()> {
    let from = Layout { offset: 0, axes: to.axes.iter().map(|axis| Axis { len: axis.len, stride: 0 }).collect() };
    match (value, target.dtype().size()) {
        (Some(value), _) => copy(value, &from, target, to, pool)?,
        (None, 0) => {}
        (None, size) => engine::copy(pool, size, &[0; 16], &from, target.bytes_mut()?, to),
    }
    Ok(())
}

/// A new tensor whose elements are all `value`, or else zero or empty.
pub(crate) fn filled(dtype: DType, shape: &[usize], value: Option<&Tensor>, pool: Pool) -> Result<Tensor> {
    let mut output = Tensor::allocate(dtype, shape)?;
    match (value, output.len()) {
        (Some(value), ..=256) => {
            for_cell!(dtype, C => output.cells_mut::<C>()?.fill(value.cells::<C>()?[0].to_owned()))
        }
        (_, len) => fill_part(&mut output, &Layout::of(&[len]), value, pool)?,
    }
    Ok(output)
}

/// The elements of `from` as a tensor of `shape`, which shares them if they are contiguous.
#[inline]
pub fn read(source: &Tensor, from: &Layout, shape: &[usize], pool: Pool) -> Result<Tensor> {
    if from.is_contiguous() && !from.is_empty() {
        return source.view(from.offset, shape);
    }
    let mut output = Tensor::allocate(source.dtype(), shape)?;
    copy(source, from, &mut output, &from.packed(), pool)?;
    Ok(output)
}

/// Reads a tensor of a known size through a fixed layout.
pub(crate) struct StridedRead {
    pub from: Layout,
    pub shape: Shape,
}

impl StridedRead {
    /// A read whose output has the layout's own shape.
    pub fn new(from: Layout) -> Self {
        Self { shape: from.axes.iter().map(|axis| axis.len).collect(), from }
    }

    #[inline]
    pub fn apply(&self, source: &Tensor, pool: Pool) -> Result<Tensor> {
        read(source, &self.from, &self.shape, pool)
    }
}

impl Op for StridedRead {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(&self.shape[..])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![self.apply(&inputs[0], host.pool())?])
    }
}

/// An op that is one strided read of its first input, given that input's shape and the values of the others.
pub(crate) trait Rearranges {
    fn plan(&self, shape: &[usize], operands: &[&Tensor]) -> Result<StridedRead>;

    #[inline]
    fn rearrange(&self, inputs: &Inputs, host: &dyn Host) -> Result<Outputs> {
        let operands: SmallVec<[&Tensor; 3]> = inputs.iter().skip(1).collect();
        Ok(outputs![self.plan(inputs[0].shape(), &operands)?.apply(&inputs[0], host.pool())?])
    }

    /// The plan as an op, if the facts fix it. Errors are left for the run to report.
    fn planned(&self, inputs: &[&Fact]) -> Option<Prepared> {
        let shape = inputs[0].shape.concrete().filter(|shape| element_count(shape).is_ok())?;
        let operands: Vec<&Tensor> = inputs[1..].iter().map(|fact| fact.constant()).collect::<Option<_>>()?;
        Some(Prepared::new(self.plan(&shape, &operands).ok()?, [0]))
    }
}

/// The `run` and `prepare` of an op that [`Rearranges`].
macro_rules! run_by_plan {
    () => {
        fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
            self.rearrange(inputs, host)
        }

        fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
            Ok(self.planned(inputs))
        }
    };
}

pub(crate) use run_by_plan;

/// A fact of this shape whose partly known elements, if the input has them, are those that `from` picks.
pub(crate) fn read_fact(input: &Fact, shape: Dims, from: impl FnOnce(&[usize]) -> Option<Layout>) -> Fact {
    let picked = || {
        let elements = input.elements()?;
        Dim::product(&shape).size().filter(|&len| len <= tenrill_tensor::MAX_RANK)?;
        from(&input.shape.concrete()?)?.offsets().map(|offset| elements.get(offset).copied()).collect()
    };
    match picked() {
        Some(elements) => Fact::of_elements(shape, elements),
        None => Fact::new(shape),
    }
}
