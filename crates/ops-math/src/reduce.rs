//! Reductions over axes.

use tenrill_graph::Standalone;
use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::BinaryFn;
use tenrill_kernels::reduce::{Along, FloatFold, Fold, Monoid, position_of_best, reduce};

use crate::binary::{binary, maximum, minimum};
use crate::cast::{cast, computing_dtype, if_int32, run_in};
use crate::loops::no_kernel;
use crate::reduce_gradients;
use crate::scan::scalar_axis;

macro_rules! reduction {
    ($name:literal, $reduction:ident, $type:literal, $clause:literal) => {
        op!(
            $name,
            concat!(
                "(input: ",
                $type,
                ", reduction_indices: Tidx) -> (output: ",
                $type,
                ") where keep_dims: bool = false; ",
                $clause,
                "Tidx: {indices} = int32"
            ),
            |node| Reduce { reduction: Reduction::$reduction, keep_dims: node.get("keep_dims")? }
        )
    };
}

pub const OPS: &[OpType] = &[
    reduction!("Sum", Sum, "T", "T: {floats, integers, complex, quantized}; ").gradient(reduce_gradients::sum),
    reduction!("Mean", Mean, "T", "T: {floats, integers, complex, quantized}; ").gradient(reduce_gradients::mean),
    reduction!("Prod", Prod, "T", "T: {floats, integers, complex, quantized}; ").gradient(reduce_gradients::product),
    reduction!("Max", Max, "T", "T: {floats, integers, quantized}; ").gradient(reduce_gradients::extreme),
    reduction!("Min", Min, "T", "T: {floats, integers, quantized}; ").gradient(reduce_gradients::extreme),
    reduction!("All", Min, "bool", "").no_gradient(),
    reduction!("Any", Max, "bool", "").no_gradient(),
    op!(
        "ArgMax",
        "(input: T, dimension: Tidx) -> (output: output_type) where T: {floats, integers, quantized, bool}; \
         Tidx: {int16, indices} = int32; output_type: {int16, uint16, indices} = int64",
        |node| ArgBest { largest: true, dtype: node.get("output_type")? }
    )
    .no_gradient(),
    op!(
        "ArgMin",
        "(input: T, dimension: Tidx) -> (output: output_type) where T: {floats, integers, quantized, bool}; \
         Tidx: {indices} = int32; output_type: {indices} = int64",
        |node| ArgBest { largest: false, dtype: node.get("output_type")? }
    )
    .no_gradient(),
];

/// For booleans, `Max` is "any" and `Min` is "all".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
}

impl Reduction {
    /// A mean is left to be divided.
    pub fn on_floats(self) -> FloatFold {
        match self {
            Self::Sum | Self::Mean => FloatFold::Sum,
            Self::Prod => FloatFold::Product,
            Self::Max => FloatFold::Max,
            Self::Min => FloatFold::Min,
        }
    }
}

/// Its inputs are a tensor and the axes to reduce.
#[derive(Clone, Copy)]
pub struct Reduce {
    pub reduction: Reduction,
    pub keep_dims: bool,
}

impl Reduce {
    /// For each axis of a tensor of this rank, whether `axes` names it.
    pub fn marks(axes: &[i64], rank: usize) -> Result<SmallVec<[bool; 8]>> {
        let mut marks: SmallVec<[bool; 8]> = smallvec![false; rank];
        for &axis in axes {
            ensure!(!std::mem::replace(&mut marks[resolve_axis(axis, rank)?], true), "axes {axes:?} name one twice");
        }
        Ok(marks)
    }

    fn shape(&self, input: &[Dim], marks: &[bool]) -> Dims {
        let kept = |(&dim, &marked): (&Dim, &bool)| if marked { self.keep_dims.then_some(Dim::ONE) } else { Some(dim) };
        input.iter().zip(marks).filter_map(kept).collect()
    }

    /// The dtype to accumulate in. An integer mean must not wrap around before it is divided.
    fn accumulator(&self, dtype: DType) -> DType {
        match computing_dtype(dtype) {
            DType::I32 if self.reduction == Reduction::Mean => DType::I64,
            DType::Complex64 => DType::Complex128,
            other => other,
        }
    }

    fn fold_into(&self, input: &Tensor, marks: &[bool], result: &mut Tensor, pool: Pool) -> Result<()> {
        use Reduction::*;
        macro_rules! fold {
            ($fold:expr) => {
                fold_tensor(&$fold, input, marks, result, pool)
            };
        }
        macro_rules! integers {
            ($T:ty) => {
                match self.reduction {
                    Sum | Mean => fold!(Monoid(0, <$T>::wrapping_add)),
                    Prod => fold!(Monoid(1, <$T>::wrapping_mul)),
                    Max => fold!(Monoid(<$T>::MIN, <$T>::max)),
                    Min => fold!(Monoid(<$T>::MAX, <$T>::min)),
                }
            };
        }
        match (input.dtype(), self.reduction) {
            (DType::F32, reduction) => fold!(reduction.on_floats()),
            (DType::F64, Sum | Mean) => fold!(Monoid(0.0f64, |x, y| x + y)),
            (DType::F64, Prod) => fold!(Monoid(1.0f64, |x, y| x * y)),
            (DType::F64, Max) => fold!(Monoid(f64::NEG_INFINITY, maximum)),
            (DType::F64, Min) => fold!(Monoid(f64::INFINITY, minimum)),
            (DType::I32, _) => integers!(i32),
            (DType::I64, _) => integers!(i64),
            (DType::U64, _) => integers!(u64),
            (DType::Complex128, Sum | Mean) => fold!(Monoid(Complex64::ZERO, |x, y| x + y)),
            (DType::Complex128, Prod) => fold!(Monoid(Complex64::ONE, |x, y| x * y)),
            (DType::Bool, Max) => fold!(Monoid(false.into(), |x: Bool, y: Bool| Bool::from(x.get() | y.get()))),
            (DType::Bool, Min) => fold!(Monoid(true.into(), |x: Bool, y: Bool| Bool::from(x.get() & y.get()))),
            (dtype, reduction) => no_kernel(reduction, dtype),
        }
    }
}

/// The sum over these axes, which are dropped.
pub fn sum(input: Tensor, axes: &[i64], pool: Pool) -> Result<Tensor> {
    let op: &dyn Op = &Reduce { reduction: Reduction::Sum, keep_dims: false };
    Ok(op.evaluate([input, Tensor::vector(axes)?], &Standalone(pool))?.remove(0))
}

fn fold_tensor<T: Element + Copy>(
    fold: &dyn Fold<T>,
    input: &Tensor,
    marks: &[bool],
    result: &mut Tensor,
    pool: Pool,
) -> Result<()> {
    Ok(reduce(pool, fold, input.values()?, input.shape(), marks, result.values_mut()?)?)
}

impl Op for Reduce {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(dims) = inputs[0].dims() else { return Ok(facts![]) };
        let Some(axes) = inputs[1].integers() else {
            let count =
                if self.keep_dims { Some(0) } else { inputs[1].dims().and_then(|dims| Dim::product(dims).size()) };
            return Ok(count.and_then(|count| dims.len().checked_sub(count)).map(Fact::of_rank).into_iter().collect());
        };
        let shape = self.shape(dims, &Self::marks(&axes, dims.len())?);
        Ok(facts![match inputs[0].elements() {
            // As for the number of elements in part of a shape. A constant may be too narrow for its product.
            Some(sizes) if self.reduction == Reduction::Prod && inputs[0].constant().is_none() => {
                Fact::of_elements(shape, smallvec![if_int32(Dim::product(&sizes))])
            }
            _ => Fact::new(shape),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, dtype, pool) = (&inputs[0], inputs[0].dtype(), host.pool());
        let marks = Self::marks(&inputs[1].integers()?, input.rank())?;
        let shape = Dim::concrete(&self.shape(Dim::slice(input.shape()), &marks))?;
        if input.is_empty() && matches!(self.reduction, Reduction::Max | Reduction::Min) && is_narrow_integer(dtype) {
            return Ok(outputs![extreme_integers(dtype, &shape, self.reduction == Reduction::Min)?]);
        }
        if self.accumulator(dtype) != dtype {
            return run_in(self.accumulator(dtype), 1, self, inputs, pool);
        }
        let mut result = Tensor::allocate(dtype, &shape)?;
        self.fold_into(input, &marks, &mut result, pool)?;
        if self.reduction == Reduction::Mean && !result.is_empty() {
            let count = (input.len() / result.len()).max(dtype.is_integer().into());
            let count = match dtype {
                DType::F32 => Tensor::scalar(count as f32),
                _ => cast(Tensor::scalar(count as i64), dtype, pool)?,
            };
            result = binary(BinaryFn::Div, result, count, pool)?;
        }
        Ok(outputs![result])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let (Some(dims), Some(axes)) = (inputs[0].dims(), inputs[1].integers()) else { return false };
        let trivial =
            |marks: SmallVec<[bool; 8]>| dims.iter().zip(marks).all(|(&dim, marked)| !marked || dim == Dim::ONE);
        Self::marks(&axes, dims.len()).is_ok_and(trivial)
    }
}

fn is_narrow_integer(dtype: DType) -> bool {
    dtype.is_integer() && computing_dtype(dtype) != dtype
}

/// The minimum or maximum of nothing, which is the one result that a wider type would get wrong.
fn extreme_integers(dtype: DType, shape: &[usize], highest: bool) -> Result<Tensor> {
    let mut result = Tensor::allocate(dtype, shape)?;
    for_dtype!(dtype, T in integers => result.values_mut().map(|values| values.fill(if highest { T::MAX } else { T::MIN })))?;
    Ok(result)
}

/// The index of the first largest or smallest element along an axis.
struct ArgBest {
    largest: bool,
    dtype: DType,
}

impl Op for ArgBest {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(dims) = inputs[0].dims() else { return Ok(facts![]) };
        // TensorFlow lets a graph have this op on a scalar, and refuses it only in a run.
        let axis = inputs[1].integer().filter(|_| !dims.is_empty());
        let Some(axis) = axis else { return Ok(facts![Fact::of_rank(dims.len().saturating_sub(1))]) };
        let mut shape = Dims::from_slice(dims);
        shape.remove(resolve_axis(axis, dims.len())?);
        Ok(facts![Fact::new(shape)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, pool) = (&inputs[0], host.pool());
        let axis = scalar_axis(&inputs[1], input.rank())?;
        let (along, mut shape) = (Along::axis(input.shape(), axis), Shape::from_slice(input.shape()));
        ensure!(shape.remove(axis) > 0, "axis {axis} of shape {:?} is empty, so it has no best element", input.shape());
        let dtype = if input.dtype() == DType::Bool { DType::I32 } else { computing_dtype(input.dtype()) };
        let input = cast(input.clone(), dtype, pool)?;
        let mut result = Tensor::allocate(DType::I64, &shape)?;
        let out = result.values_mut()?;
        for_dtype!(dtype, T in [f32, i32, i64, f64, u64] => input.values().map(|values| match self.largest {
            true => position_of_best(pool, values, along, T::MIN, |x, y| x > y, out),
            false => position_of_best(pool, values, along, T::MAX, |x, y| x < y, out),
        }))?;
        Ok(outputs![cast(result, self.dtype, pool)?])
    }
}
