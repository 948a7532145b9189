//! Ops that tell or compute shapes.

use tenrill_graph::prelude::*;

use crate::operands;

const MEASURE: &str = "(input: T) -> (output: out_type) where T: type; out_type: {indices} = int32";

pub const OPS: &[OpType] = &[
    op!("Shape", MEASURE, |node| Measure::Shape(node.get("out_type")?)).no_gradient(),
    op!(
        "ShapeN",
        "(input: N * T) -> (output: N * out_type) where N: int >= 1; T: type; out_type: {indices} = int32",
        |node| Measure::Shape(node.get("out_type")?)
    )
    .no_gradient(),
    op!("Size", MEASURE, |node| Measure::Size(node.get("out_type")?)).no_gradient(),
    op!("Rank", "(input: T) -> (output: int32) where T: type", |_| Measure::Rank).no_gradient(),
    op!("BroadcastArgs", "(s0: T, s1: T) -> (r0: T) where T: {indices} = int32", |_| BroadcastArgs).no_gradient(),
];

/// Gives one output for each input, and reads no element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Shape(DType),
    Size(DType),
    Rank,
}

fn sizes_tensor(dtype: DType, shape: &[usize], sizes: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::allocate(dtype, shape)?;
    for_dtype!(dtype, T in [i32, i64] => {
        for (slot, &size) in tensor.values_mut::<T>()?.iter_mut().zip(sizes) {
            *slot = T::try_from(size).map_err(|_| error!("size {size} does not fit in {dtype}"))?;
        }
        Ok(tensor)
    })
}

impl Op for Measure {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let measure = |input: &&Fact| match (self, input.dims()) {
            (Self::Shape(_), Some(dims)) => Fact::of_elements([dims.len().into()], dims.into()),
            (Self::Shape(_), None) => Fact::of_rank(1),
            (Self::Size(_), Some(dims)) => Fact::of_elements([], smallvec![Dim::product(dims)]),
            (Self::Rank, Some(dims)) => Fact::of_elements([], smallvec![dims.len().into()]),
            (_, None) => Fact::scalar(),
        };
        Ok(inputs.iter().map(measure).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut outputs = Outputs::new();
        for input in inputs.iter() {
            outputs.push(match *self {
                Self::Shape(dtype) => sizes_tensor(dtype, &[input.rank()], input.shape())?,
                Self::Size(dtype) => sizes_tensor(dtype, &[], &[input.len()])?,
                Self::Rank => Tensor::scalar(input.rank() as i32),
            });
        }
        Ok(outputs)
    }
}

struct BroadcastArgs;

impl Op for BroadcastArgs {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let sizes = |fact: &Fact| fact.elements().filter(|_| fact.rank() == Some(1));
        let (Some(a), Some(b)) = (sizes(inputs[0]), sizes(inputs[1])) else {
            return Ok(facts![Fact::of_rank(1)]);
        };
        let shape = Dim::broadcast(&a, &b)?;
        Ok(facts![Fact::of_elements([shape.len().into()], shape)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shape = Dim::broadcast(&operands::vector(&inputs[0], "s0")?, &operands::vector(&inputs[1], "s1")?)?;
        let sizes: Integers = shape.iter().filter_map(|dim| dim.value()).collect();
        Ok(outputs![Tensor::from_integers(inputs[0].dtype(), &[sizes.len()], &sizes)?])
    }
}
