//! Runs the elementwise engines on tensors.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{self, Function, Program, Source, View};

/// Roughly the cycles that 16 elements take in a loop that the compiler vectorizes, and in one that calls a function.
pub(crate) const CHEAP: usize = 8;
pub(crate) const COSTLY: usize = 200;

/// The shape that the inputs broadcast to.
#[inline]
pub(crate) fn broadcast_shape(inputs: &Inputs) -> Result<Shape> {
    let mut shape: Shape = inputs[0].shape().iter().copied().collect();
    for input in inputs.iter().skip(1) {
        if input.rank() > 0 && !input.shape().iter().eq(&shape) {
            shape = Dim::concrete(&Dim::broadcast(Dim::slice(&shape), Dim::slice(input.shape()))?)?;
        }
    }
    Ok(shape)
}

/// The shape rule that goes with [`broadcast_shape`].
pub(crate) fn broadcast_fact(inputs: &[&Fact]) -> Result<Fact> {
    let mut shape = Dims::new();
    for input in inputs {
        let Some(dims) = input.dims() else { return Ok(Fact::UNKNOWN) };
        shape = Dim::broadcast(&shape, dims)?;
    }
    Ok(Fact::new(shape))
}

/// Both inputs, if they are scalars of this type.
#[inline(always)]
pub(crate) fn scalars<T: Element + Copy>(inputs: &Inputs) -> Option<[T; 2]> {
    let value =
        |input: &Tensor| (input.dtype() == T::DTYPE && input.rank() == 0).then(|| input.item().ok().copied())?;
    Some([value(&inputs[0])?, value(&inputs[1])?])
}

/// A scalar result, in the buffer of the first input if that is free.
#[inline(always)]
pub(crate) fn scalar_result<T: Element>(inputs: &mut Inputs, value: T) -> Result<Outputs> {
    if !inputs.is_reusable(0) {
        return Ok(SmallVec::from_buf([Tensor::scalar(value)]));
    }
    let mut result = inputs.take(0);
    result.values_mut()?[0] = value;
    Ok(SmallVec::from_buf([result]))
}

/// A float32 result of this shape, and which input gave its buffer, if one was free.
#[inline]
fn result_f32(inputs: &mut Inputs, shape: &[usize]) -> Result<(Tensor, Option<usize>)> {
    let reused = (0..inputs.len()).find(|&index| inputs.is_reusable(index) && inputs[index].shape().iter().eq(shape));
    let result = match reused {
        Some(index) => inputs.take(index),
        None => Tensor::allocate(DType::F32, shape)?,
    };
    Ok((result, reused))
}

/// Applies a function to float32 inputs that broadcast to `shape`, in the buffer of one of them if that is free.
#[inline]
pub(crate) fn apply_f32(function: Function, inputs: &mut Inputs, shape: &[usize], pool: Pool) -> Result<Tensor> {
    let len = element_count(shape)?;
    if inputs.iter().any(|input| input.len() != 1 && input.len() != len) {
        return run_f32(&Program::single(function), inputs, shape, pool);
    }
    let (mut result, reused) = result_f32(inputs, shape)?;
    let mut sources = [Source::Output(0); 3];
    for index in (0..inputs.len()).filter(|&index| Some(index) != reused) {
        sources[index] = Source::Slice(inputs[index].values()?);
    }
    function.apply(pool, &sources[..inputs.len()], result.values_mut()?);
    Ok(result)
}

/// Like [`apply_f32`], for a program with one output.
pub(crate) fn run_f32(program: &Program, inputs: &mut Inputs, shape: &[usize], pool: Pool) -> Result<Tensor> {
    let views: SmallVec<[View; 3]> = inputs.iter().map(|input| View::dense(input.shape())).collect();
    let (mut result, reused) = result_f32(inputs, shape)?;
    let source =
        |index| if Some(index) == reused { Ok(Source::Output(0)) } else { inputs[index].values().map(Source::Slice) };
    let sources = (0..inputs.len()).map(source).collect::<Result<SmallVec<[Source; 3]>>>()?;
    program.run(pool, &program.tiling(shape, &views, 0), &sources, &mut [result.values_mut()?.into()]);
    Ok(result)
}

/// A tensor to be mapped element by element.
#[derive(Clone, Copy)]
pub(crate) struct Map<'a> {
    pub input: &'a Tensor,
    pub pool: Pool,
    pub cost: usize,
}

impl<'a> Map<'a> {
    pub fn new(input: &'a Tensor, pool: Pool) -> Self {
        Self { input, pool, cost: CHEAP }
    }

    #[inline]
    pub fn each<A: Element + Copy, O: Element>(self, function: impl Fn(A) -> O + Sync) -> Result<Tensor> {
        self.slices(&|input: &[A], out: &mut [O]| out.iter_mut().zip(input).for_each(|(out, &x)| *out = function(x)))
    }

    pub fn slices<A: Element, O: Element>(self, function: elementwise::MapFn<A, O>) -> Result<Tensor> {
        let mut result = Tensor::allocate(O::DTYPE, self.input.shape())?;
        elementwise::map(self.pool, self.cost, self.input.values()?, result.values_mut()?, function);
        Ok(result)
    }
}

/// Two tensors to be combined element by element, and the shape that they broadcast to.
#[derive(Clone, Copy)]
pub(crate) struct Zip<'a> {
    pub inputs: [&'a Tensor; 2],
    pub shape: &'a [usize],
    pub pool: Pool,
    pub cost: usize,
}

impl<'a> Zip<'a> {
    pub fn new(inputs: &'a Inputs, shape: &'a [usize], pool: Pool) -> Self {
        Self { inputs: [&inputs[0], &inputs[1]], shape, pool, cost: CHEAP }
    }

    #[inline]
    pub fn each<A: Element + Copy, O: Element>(self, function: impl Fn(A, A) -> O + Sync) -> Result<Tensor> {
        self.each_ref(|&x: &A, &y| function(x, y))
    }

    #[inline]
    pub fn each_ref<A: Element, O: Element>(self, function: impl Fn(&A, &A) -> O + Sync) -> Result<Tensor> {
        self.slices(&|xs: &[A], ys: &[A], out: &mut [O]| {
            out.iter_mut().zip(xs).zip(ys).for_each(|((out, x), y)| *out = function(x, y));
        })
    }

    fn slices<A: Element, O: Element>(self, function: elementwise::Zip2Fn<A, O>) -> Result<Tensor> {
        let [x, y] = self.inputs;
        let mut result = Tensor::allocate(O::DTYPE, self.shape)?;
        match (x.values()?, y.values()?, result.values_mut()?) {
            // As for the counter and the test of a loop.
            (xs, ys, out @ [_]) => function(xs, ys, out),
            (xs, ys, out) => {
                elementwise::zip2(self.pool, self.cost, self.shape, [(xs, x.shape()), (ys, y.shape())], out, function)
            }
        }
        Ok(result)
    }
}

/// The error for a dtype that an op's signature allows, but for which TensorFlow has no kernel either.
pub(crate) fn no_kernel<T>(function: impl std::fmt::Debug, dtype: DType) -> Result<T> {
    bail!(NotFound, "{function:?} is not defined for {dtype}")
}
