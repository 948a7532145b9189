//! Einsum, as diagonals, sums and transposes around one matrix product.

use tenrill_graph::prelude::*;
use tenrill_ops_array::strided::{self, Axis, Layout};
use tenrill_ops_array::transpose;

use crate::MatMul;
use crate::einsum_gradient::operand_gradient;
use crate::equation::{Equation, Label, Labels, Subscripts};
use crate::linear::{Linear, float_weights};

pub const OPS: &[OpType] =
    &[op!("Einsum", "(inputs: N * T) -> (output: T) where equation: string; N: int >= 1; T: type", |node| Einsum {
        equation: Equation::parse(node.get("equation")?, node.get("N")?)?,
    })
    .gradient(|b| b.each(|index| operand_gradient(b, index)))];

pub struct Einsum {
    pub equation: Equation,
}

impl Einsum {
    /// The same product with the second operand as weights, if those are float32 and contract with the first
    /// operand's last axes.
    pub fn as_linear(&self, inputs: &[&Fact]) -> Option<Linear> {
        let weights = float_weights(inputs)?;
        let subscripts = self.equation.bind(&[inputs[0].dims()?, inputs[1].dims()?]).ok()?;
        let ([input, kernel], output) = (subscripts.operands.as_slice(), &subscripts.output) else { return None };
        let kept = input.iter().zip(output).take_while(|(a, b)| a == b && !kernel.contains(a)).count();
        let (summed, added) = (&input[kept..], &output[kept..]);
        let repeats = distinct(&[input, added].concat()).len() < input.len() + added.len();
        if repeats || self.equation.broadcasts(1) {
            return None;
        }
        if **kernel == [summed, added].concat() {
            let (summed, added) = weights.shape().split_at(summed.len());
            return Some(Linear::new(summed, added, false));
        }
        (**kernel == [added, summed].concat()).then(|| {
            let (added, summed) = weights.shape().split_at(added.len());
            Linear::new(summed, added, true)
        })
    }
}

impl Op for Einsum {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(shapes) = inputs.iter().map(|input| input.dims()).collect::<Option<Vec<_>>>() else {
            return Ok(self.equation.output_rank().map(Fact::of_rank).into_iter().collect());
        };
        Ok(facts![Fact::new(self.equation.bind(&shapes)?.shape())])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (pool, dtype) = (host.pool(), inputs[0].dtype());
        for_dtype!(dtype, _T in numbers => Ok(())).map_err(|_| error!(NotFound, "Einsum does not support {dtype}"))?;
        let subscripts = self.bind(inputs)?;
        let shape = Dim::concrete(&subscripts.shape())?;
        if inputs.iter().any(Tensor::is_empty) {
            return Ok(outputs![Tensor::zeros(dtype, &shape)?]);
        }
        let Subscripts { operands, output, .. } = &subscripts;
        let term = |index: usize| {
            let others = || operands.iter().enumerate().filter(|&(other, _)| other != index);
            let needed = |label: &Label| output.contains(label) || others().any(|(_, labels)| labels.contains(label));
            Term { tensor: inputs[index].clone(), labels: operands[index].clone() }.diagonals(pool)?.sum(pool, &needed)
        };
        let mut result = term(0)?;
        for index in 1..operands.len() {
            result = result.times(pool, term(index)?, output, &operands[index + 1..])?;
        }
        Ok(outputs![result.spread(pool, output, &shape)?])
    }

    fn prepare(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<Prepared>> {
        self.as_linear(inputs).map_or(Ok(None), |linear| linear.prepare(inputs, packer))
    }

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        self.bind(inputs).ok().and_then(|subscripts| subscripts.volume().size()).unwrap_or(0)
    }
}

impl Einsum {
    fn bind(&self, inputs: &Inputs) -> Result<Subscripts> {
        self.equation.bind(&inputs.iter().map(|input| Dim::slice(input.shape())).collect::<SmallVec<[_; 2]>>())
    }
}

/// A tensor that is not empty, with a label for each axis.
struct Term {
    tensor: Tensor,
    labels: Labels,
}

impl Term {
    fn labels(&self, keep: impl Fn(&Label) -> bool) -> Labels {
        self.labels.iter().copied().filter(keep).collect()
    }

    fn axes<'a>(&'a self, labels: &'a [Label]) -> impl Iterator<Item = usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|other| other == label))
    }

    fn sizes(&self, labels: &[Label]) -> Shape {
        self.axes(labels).map(|axis| self.tensor.shape()[axis]).collect()
    }

    /// The tensor with its axes in the order of `labels`.
    fn arranged(&self, pool: Pool, labels: &[Label]) -> Result<Tensor> {
        transpose(&self.tensor, &self.axes(labels).collect::<Shape>(), pool)
    }

    /// The tensor as a batch of matrices, and whether those are transposed, which may spare a copy.
    fn matrices(&self, pool: Pool, batch: &[Label], rows: &[Label], cols: &[Label]) -> Result<(Tensor, bool)> {
        let transposed = !rows.is_empty() && cols.last() != self.labels.last() && rows.last() == self.labels.last();
        let (first, second) = if transposed { (cols, rows) } else { (rows, cols) };
        let order: Labels = [batch, first, second].into_iter().flatten().copied().collect();
        let mut shape = self.sizes(batch);
        shape.extend([first, second].map(|labels| self.sizes(labels).iter().product::<usize>()));
        Ok((self.arranged(pool, &order)?.reshape(&shape)?, transposed))
    }

    /// Keeps the diagonal of each label that is repeated.
    fn diagonals(self, pool: Pool) -> Result<Self> {
        let labels = distinct(&self.labels);
        if labels.len() == self.labels.len() {
            return Ok(self);
        }
        let from = diagonal(&self.labels, self.tensor.shape(), &labels);
        let tensor = strided::read(&self.tensor, &from, &self.sizes(&labels), pool)?;
        Ok(Self { tensor, labels })
    }

    /// Sums over the labels that are not needed, by a product with ones.
    fn sum(self, pool: Pool, needed: &dyn Fn(&Label) -> bool) -> Result<Self> {
        let (labels, summed) = (self.labels(needed), self.labels(|label| !needed(label)));
        if summed.is_empty() {
            return Ok(self);
        }
        let (dtype, (matrix, transposed)) = (self.tensor.dtype(), self.matrices(pool, &[], &labels, &summed)?);
        let mut ones = Tensor::allocate(DType::U8, &[self.sizes(&summed).iter().product(), 1])?;
        ones.bytes_mut()?.fill(1);
        let sums = MatMul::new(dtype, [transposed, false]).multiply(pool, &matrix, &ones)?;
        Ok(Self { tensor: sums.reshape(&self.sizes(&labels))?, labels })
    }

    /// The product, summed over the shared labels that neither the output nor a later operand has.
    fn times(self, pool: Pool, other: Self, output: &[Label], later: &[Labels]) -> Result<Self> {
        // The operand that has the output's last axis goes on the right, where that axis comes out last.
        let last_is_own = |term: &Self| output.last().is_some_and(|last| term.labels.contains(last));
        let (left, right) = if last_is_own(&self) && !last_is_own(&other) { (other, self) } else { (self, other) };
        let kept = |label: &Label| output.contains(label) || later.iter().any(|labels| labels.contains(label));
        let batch = left.labels(|label| right.labels.contains(label) && kept(label));
        let summed = left.labels(|label| right.labels.contains(label) && !kept(label));
        let rows = left.labels(|label| !right.labels.contains(label));
        let cols = right.labels(|label| !left.labels.contains(label));
        let (a, b) = (left.matrices(pool, &batch, &rows, &summed)?, right.matrices(pool, &batch, &summed, &cols)?);
        let product = MatMul::new(left.tensor.dtype(), [a.1, b.1]).multiply(pool, &a.0, &b.0)?;
        let shape = [&product.shape()[..batch.len()], &left.sizes(&rows), &right.sizes(&cols)].concat();
        Ok(Self { tensor: product.reshape(&shape)?, labels: [batch, rows, cols].into_iter().flatten().collect() })
    }

    /// The tensor with the axes of `output`. Where a label is repeated there, it is zero off the diagonal.
    fn spread(self, pool: Pool, output: &[Label], shape: &[usize]) -> Result<Tensor> {
        if output.len() == self.labels.len() {
            return self.arranged(pool, output);
        }
        let mut spread = Tensor::zeros(self.tensor.dtype(), shape)?;
        let (from, to) = (Layout::of(self.tensor.shape()), diagonal(output, shape, &self.labels));
        strided::copy(&self.tensor, &from, &mut spread, &to, pool)?;
        Ok(spread)
    }
}

fn distinct(labels: &[Label]) -> Labels {
    labels.iter().enumerate().filter(|&(at, label)| !labels[..at].contains(label)).map(|(_, &label)| label).collect()
}

/// The elements of a tensor at which the axes with one label agree, with an axis for each of `labels`.
fn diagonal(whole: &[Label], shape: &[usize], labels: &[Label]) -> Layout {
    let axes = Layout::of(shape).axes;
    let merged = |label: &Label| {
        let named = axes.iter().zip(whole).filter(|&(_, other)| other == label).map(|(&axis, _)| axis);
        named.reduce(|a, b| Axis { len: a.len, stride: a.stride + b.stride })
    };
    Layout { offset: 0, axes: labels.iter().filter_map(merged).collect() }
}
