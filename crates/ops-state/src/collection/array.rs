//! Tensor arrays: sequences behind a resource handle, in which each item is written once. A `flow` scalar, passed from
//! each op to the next, orders them.

use tenrill_graph::prelude::*;

use super::array_state::{Rules, TensorArray, lock};
use super::{Sequence, index_vector, indexed_rows, row_shape, rules, scalar_index, size, split, stacked};

pub const OPS: &[OpType] = &[
    op!(
        "TensorArrayV3",
        "(size: int32) -> (handle: resource, flow: float32) where dtype: type; element_shape: shape = ?; \
         dynamic_size: bool = false; clear_after_read: bool = true; identical_element_shapes: bool = false; \
         tensor_array_name: string = ''; stateful",
        |node| New::from_node(node)?
    )
    .no_gradient(),
    op!(
        "TensorArrayWriteV3",
        "(handle: resource, index: int32, value: T, flow_in: float32) -> (flow_out: float32) where T: type; stateful",
        |_| Write::One
    )
    .gradient(|b| rules::array_write(b, "TensorArrayReadV3")),
    op!(
        "TensorArrayScatterV3",
        "(handle: resource, indices: int32, value: T, flow_in: float32) -> (flow_out: float32) where T: type; stateful",
        |_| Write::Scatter
    )
    .gradient(|b| rules::array_write(b, "TensorArrayGatherV3")),
    op!(
        "TensorArraySplitV3",
        "(handle: resource, value: T, lengths: int64, flow_in: float32) -> (flow_out: float32) where T: type; stateful",
        |_| Write::Split
    )
    .gradient(rules::array_split),
    op!(
        "TensorArrayReadV3",
        "(handle: resource, index: int32, flow_in: float32) -> (value: dtype) where dtype: type; stateful",
        |node| Read(node.get("dtype")?)
    )
    .gradient(|b| rules::array_read(b, "TensorArrayWriteV3")),
    op!(
        "TensorArrayGatherV3",
        "(handle: resource, indices: int32, flow_in: float32) -> (value: dtype) \
         where dtype: type; element_shape: shape = ?; stateful",
        |node| Gather { dtype: node.get("dtype")?, item_shape: node.get("element_shape")? }
    )
    .gradient(|b| rules::array_read(b, "TensorArrayScatterV3")),
    op!(
        "TensorArrayConcatV3",
        "(handle: resource, flow_in: float32) -> (value: dtype, lengths: int64) \
         where dtype: type; element_shape_except0: shape = ?; stateful",
        |node| Concat { dtype: node.get("dtype")?, row_shape: node.get("element_shape_except0")? }
    )
    .gradient(rules::array_concat),
    op!("TensorArraySizeV3", "(handle: resource, flow_in: float32) -> (size: int32) where stateful", |_| Size)
        .no_gradient(),
    op!("TensorArrayCloseV3", "(handle: resource) -> () where stateful", |_| Close).no_gradient(),
    op!(
        "TensorArrayGradV3",
        "(handle: resource, flow_in: float32) -> (grad_handle: resource, flow_out: float32) \
         where source: string; stateful",
        |node| Gradient { source: node.get::<&str>("source")?.into() }
    )
    .no_gradient(),
    op!(
        "TensorArrayGradWithShape",
        "(handle: resource, flow_in: float32, shape_to_prepend: int32) -> (grad_handle: resource, flow_out: float32) \
         where source: string; stateful",
        |node| Gradient { source: node.get::<&str>("source")?.into() }
    )
    .no_gradient(),
];

struct New {
    dtype: DType,
    item_shape: PartialShape,
    rules: Rules,
}

impl New {
    fn from_node(node: &Setup) -> Result<Self> {
        let rules = Rules {
            grows: node.get("dynamic_size")?,
            clear_after_read: node.get("clear_after_read")?,
            identical_shapes: node.get("identical_element_shapes")?,
            sums_writes: false,
        };
        Ok(Self { dtype: node.get("dtype")?, item_shape: node.get("element_shape")?, rules })
    }
}

impl Op for New {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(self.item_shape.clone()), Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let items = Sequence::new(self.dtype, self.item_shape.clone(), size(&inputs[0])?);
        Ok(outputs![TensorArray::new(items, self.rules).into_handle(), Tensor::scalar(0f32)])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

enum Write {
    One,
    Scatter,
    Split,
}

impl Op for Write {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[3].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (mut array, pool) = (lock(&inputs[0])?, host.pool());
        match self {
            Self::One => array.write(scalar_index(&inputs[1])?, inputs[2].clone(), pool)?,
            Self::Scatter => {
                indexed_rows(&inputs[2], &inputs[1])?.try_for_each(|(index, row)| array.write(index, row?, pool))?
            }
            Self::Split => {
                let (pieces, len) = (split(&inputs[1], &inputs[2])?, array.items.len());
                ensure!(pieces.len() >= len, "there are {} lengths for {len} items", pieces.len());
                (0..).zip(pieces).try_for_each(|(index, piece)| array.write(index, piece, pool))?;
            }
        }
        Ok(outputs![inputs[3].clone()])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

struct Read(DType);

impl Op for Read {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].held())])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut array = lock(&inputs[0])?;
        let position = array.items.position(scalar_index(&inputs[1])?)?;
        Ok(outputs![
            array.consume(self.0, position..position + 1, |items| items.read(position, &PartialShape::UNKNOWN))?
        ])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Gather {
    dtype: DType,
    item_shape: PartialShape,
}

impl Op for Gather {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![stacked(inputs[1].ranked::<1>()?[0], &inputs[0].held().merge(&self.item_shape)?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut array = lock(&inputs[0])?;
        let positions = array.items.positions(index_vector(&inputs[1])?)?;
        let positions = positions.iter().copied();
        Ok(outputs![array.consume(self.dtype, positions.clone(), |items| items.stack(positions, &self.item_shape))?])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Concat {
    dtype: DType,
    row_shape: PartialShape,
}

impl Op for Concat {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![stacked(Dim::UNKNOWN, &row_shape(&inputs[0].held())?.merge(&self.row_shape)?), Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut array = lock(&inputs[0])?;
        let positions = 0..array.items.len();
        array.consume(self.dtype, positions, |items| items.concat(&self.row_shape, |_| None))
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Size;

impl Op for Size {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::from_integers(DType::I32, &[], &[lock(&inputs[0])?.items.len() as i64])?])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Gradient {
    source: String,
}

impl Op for Gradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar(), inputs[1].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let leading = inputs.iter().nth(2).map(Tensor::integers).transpose()?;
        let leading = Dim::concrete(&leading.into_iter().flatten().map(Dim::new).collect::<Dims>())?;
        Ok(outputs![lock(&inputs[0])?.gradient(&self.source, &leading), inputs[1].clone()])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Close;

impl Op for Close {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        lock(&inputs[0])?.close();
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
