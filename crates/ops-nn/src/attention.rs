//! Attention as one op, whose operands have their axes in any order.

use tenrill_dense::{self as dense, Mask, PerHead};
use tenrill_graph::prelude::*;

use crate::{Label, Labels};

/// Takes float32 queries, keys and values, then `biases` terms to add to the scores, then perhaps a boolean mask.
///
/// The scores have `rank` axes, labelled from 0 up, of which the last is the keys'. Label `rank` is the axis that
/// queries and keys are summed over, and the next is the values' own, which the output has last.
#[derive(Clone, Debug)]
pub struct Attention {
    pub rank: usize,
    /// The labels of the axes of the queries, the keys and the values. No label comes twice in one.
    pub operands: [Labels; 3],
    /// Each label of the scores but the last, in the output's order.
    pub output: Labels,
    /// One of those that only the queries have.
    pub query: Label,
    /// The labels that may have size 1 in one operand and another size elsewhere.
    pub broadcast: Labels,
    pub scale: f32,
    pub biases: usize,
    pub masking: Option<Masking>,
}

#[derive(Clone, Copy, Debug)]
pub struct Masking {
    /// The score wherever the mask is false.
    pub fill: f32,
    /// Whether the softmax is cleared there too.
    pub clears: bool,
}

impl Attention {
    /// The size of each label.
    fn sizes<'a>(&self, inputs: impl Iterator<Item = &'a [Dim]> + Clone) -> Result<SmallVec<[Dim; 8]>> {
        let wrong = || error!("shapes {:?} do not suit attention", inputs.clone().collect::<Vec<_>>());
        let mut sizes: SmallVec<[Option<Dim>; 8]> = smallvec![None; self.rank + 2];
        let mut meet = |label: Label, dim: Dim, broadcasts: bool| -> Result<()> {
            let size = &mut sizes[usize::from(label)];
            *size = Some(match *size {
                None => dim,
                Some(size) if size.same(dim) => size,
                Some(size) if broadcasts => Dim::broadcast(&[size], &[dim]).map_err(|_| wrong())?[0],
                Some(size) => size.merge(dim).ok_or_else(wrong)?,
            });
            Ok(())
        };
        // In the order of the arithmetic, since a bias or a mask may enlarge the scores before they meet the values.
        let operands = || inputs.clone().zip(&self.operands).map(|(dims, labels)| (dims, Some(labels)));
        for (dims, labels) in
            operands().take(2).chain(inputs.clone().skip(3).map(|dims| (dims, None))).chain(operands().skip(2))
        {
            ensure!(labels.map_or(dims.len() <= self.rank, |labels| labels.len() == dims.len()), "{}", wrong());
            for (axis, &dim) in dims.iter().enumerate() {
                match labels {
                    Some(labels) => meet(labels[axis], dim, self.broadcast.contains(&labels[axis]))?,
                    None => meet((self.rank - dims.len() + axis) as Label, dim, true)?,
                }
            }
        }
        Ok(sizes.into_iter().map(|size| size.unwrap_or(Dim::ONE)).collect())
    }

    fn shape(&self, sizes: &[Dim]) -> Dims {
        self.output.iter().map(|&label| sizes[usize::from(label)]).chain([sizes[self.rank + 1]]).collect()
    }

    fn sizes_of(&self, inputs: &Inputs) -> Result<SmallVec<[Dim; 8]>> {
        self.sizes(inputs.iter().map(|input| Dim::slice(input.shape())))
    }

    /// One input's stride along each axis of heads, and along two more labels.
    fn strides(&self, inputs: &Inputs, index: usize, own: [Label; 2]) -> Shape {
        let shape = inputs[index].shape();
        let stride = |&label: &Label| {
            let axis = match self.operands.get(index) {
                Some(labels) => labels.iter().position(|&other| other == label),
                None => (usize::from(label) + shape.len()).checked_sub(self.rank),
            };
            axis.filter(|&axis| shape[axis] > 1).map_or(0, |axis| shape[axis + 1..].iter().product())
        };
        self.heads().chain(&own).map(stride).collect()
    }

    fn heads(&self) -> impl Iterator<Item = &Label> {
        self.output.iter().filter(|&&label| label != self.query)
    }
}

impl Op for Attention {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(shapes) = inputs.iter().map(|input| input.dims()).collect::<Option<Vec<_>>>() else {
            return Ok(facts![Fact::of_rank(self.rank)]);
        };
        Ok(facts![Fact::new(self.shape(&self.sizes(shapes.into_iter())?))])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let sizes = self.sizes_of(inputs)?;
        let mut out = Tensor::allocate(DType::F32, &Dim::concrete(&self.shape(&sizes))?)?;
        if out.is_empty() {
            return Ok(outputs![out]);
        }
        let sizes = Dim::concrete(&sizes)?;
        let [key, depth, width] = [self.rank - 1, self.rank, self.rank + 1].map(|label| label as Label);
        let own =
            |index| [[self.query, depth], [key, depth], [key, width]].get(index).copied().unwrap_or([self.query, key]);
        let strides: SmallVec<[Shape; 5]> =
            (0..inputs.len()).map(|index| self.strides(inputs, index, own(index))).collect();
        let floats = |index: usize| Ok(PerHead { data: inputs[index].values()?, strides: &strides[index] });
        let floats: SmallVec<[_; 5]> = (0..3 + self.biases).map(floats).collect::<Result<_>>()?;
        let mask = |Masking { fill, clears }| -> Result<_> {
            let index = floats.len();
            Ok(Mask { truths: PerHead { data: inputs[index].bytes()?, strides: &strides[index] }, fill, clears })
        };
        let size = |&label: &Label| sizes[usize::from(label)];
        let attention = dense::Attention {
            heads: &self.heads().map(size).collect::<Shape>(),
            queries: size(&self.query),
            keys: size(&key),
            depth: size(&depth),
            width: size(&width),
            scale: self.scale,
            query: floats[0],
            key: floats[1],
            value: floats[2],
            biases: &floats[3..],
            mask: self.masking.map(mask).transpose()?,
        };
        let query_axis = self.output.iter().take_while(|&&label| label != self.query).count();
        attention.run(host.pool(), out.values_mut()?, query_axis);
        Ok(outputs![out])
    }

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let count = |sizes: &[Dim]| Dim::product(&sizes[..self.rank]) * (sizes[self.rank] + sizes[self.rank + 1]);
        self.sizes_of(inputs).ok().and_then(|sizes| count(&sizes).size()).unwrap_or(0)
    }
}
