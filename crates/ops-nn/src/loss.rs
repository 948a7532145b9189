//! Losses, and whether a prediction is among the best.

use tenrill_graph::Standalone;
use tenrill_graph::prelude::*;
use tenrill_ops_array::broadcast_to;
use tenrill_ops_math::{BinaryFn, Softmax, Unary, UnaryFn, binary, cast, softmax_gradient, sum};

use crate::form::widened;

pub const OPS: &[OpType] = &[
    op!(
        "SoftmaxCrossEntropyWithLogits",
        "(features: T, labels: T) -> (loss: T, backprop: T) where T: {floats}",
        |_| CrossEntropy
    )
    .gradient(|b| {
        let (logits, labels) = (b.input(0), b.input(1));
        let logits = || logits.broadcast_to(b.output(1).dynamic_shape());
        let of_labels = || {
            let through_loss = (b.grad()?.expand_dims(-1)? * logits()?.log_softmax())?;
            -if b.passed(1).is_some() { (through_loss + b.grad_of(1))? } else { through_loss }
        };
        gradients![b => logits_gradient(b, logits)?.sum_like(b.input(0)), of_labels()?.sum_like(labels)]
    }),
    op!(
        "SparseSoftmaxCrossEntropyWithLogits",
        "(features: T, labels: Tlabels) -> (loss: T, backprop: T) where T: {floats}; Tlabels: {indices} = int64",
        |_| SparseCrossEntropy
    )
    .gradient(|b| gradients![b => logits_gradient(b, || Ok(b.input(0).clone()))]),
    op!("L2Loss", "(t: T) -> (output: T) where T: {floats}", |_| L2Loss)
        .gradient(|b| gradients![b => b.input(0) * b.grad()]),
    op!(
        "InTopK",
        "(predictions: float32, targets: T) -> (precision: bool) where k: int; T: {indices} = int32",
        |node| InTopK(Some(node.get("k")?))
    )
    .no_gradient(),
    op!("InTopKV2", "(predictions: float32, targets: T, k: T) -> (precision: bool) where T: {indices} = int32", |_| {
        InTopK(None)
    })
    .no_gradient(),
];

/// The second output is the loss's derivative. It has a gradient of its own only in a higher order.
fn logits_gradient(b: &Backward, logits: impl Fn() -> Result<Array>) -> Result<Array> {
    let through_loss = b.output(1) * b.grad()?.expand_dims(-1);
    match b.passed(1) {
        Some(gradient) => through_loss? + softmax_gradient(&logits()?.softmax()?, &gradient.dense()?),
        None => through_loss,
    }
}

fn apply(op: &dyn Op, input: Tensor, pool: Pool) -> Result<Tensor> {
    Ok(op.evaluate([input], &Standalone(pool))?.remove(0))
}

/// The softmax of each row, and its logarithm. Halves are widened.
fn softmax(logits: &Tensor, pool: Pool) -> Result<[Tensor; 2]> {
    let logarithms = apply(&Softmax { logarithm: true }, widened(logits, pool)?, pool)?;
    Ok([apply(&Unary(UnaryFn::Exp), logarithms.clone(), pool)?, logarithms])
}

/// The shape of a matrix of scores that has one label for each row.
fn labelled([rows, classes]: [Dim; 2], [labels]: [Dim; 1]) -> Result<[Dim; 2]> {
    Ok([rows.merge(labels).ok_or_else(|| error!("there are {labels:?} labels for {rows:?} rows"))?, classes])
}

fn labelled_tensors(inputs: &Inputs) -> Result<[usize; 2]> {
    labelled(inputs[0].dims()?.map(Dim::from), inputs[1].dims()?.map(Dim::from))?;
    inputs[0].dims()
}

/// Takes logits and probabilities. Gives each row's loss, and its gradient with respect to the logits.
struct CrossEntropy;

impl CrossEntropy {
    fn shape(logits: &[Dim], labels: &[Dim]) -> Result<Dims> {
        let shape = Dim::broadcast(logits, labels)?;
        ensure!(shape.len() == 2, "logits {logits:?} and labels {labels:?} must broadcast to a matrix");
        Ok(shape)
    }
}

impl Op for CrossEntropy {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some((logits, labels)) = inputs[0].dims().zip(inputs[1].dims()) else {
            return Ok(facts![Fact::of_rank(1), Fact::of_rank(2)]);
        };
        let shape = Self::shape(logits, labels)?;
        Ok(facts![Fact::new([shape[0]]), Fact::new(shape)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (dtype, pool) = (inputs[0].dtype(), host.pool());
        let shape = Dim::concrete(&Self::shape(Dim::slice(inputs[0].shape()), Dim::slice(inputs[1].shape()))?)?;
        let [probabilities, logarithms] = softmax(&broadcast_to(&inputs[0], &shape, pool)?, pool)?;
        let labels = widened(&inputs[1], pool)?;
        let terms = binary(BinaryFn::Mul, apply(&Unary(UnaryFn::Neg), logarithms, pool)?, labels.clone(), pool)?;
        let gradients = binary(BinaryFn::Sub, probabilities, labels, pool)?;
        Ok(outputs![cast(sum(terms, &[1], pool)?, dtype, pool)?, cast(gradients, dtype, pool)?])
    }
}

/// Like [`CrossEntropy`], with the number of each row's class in place of its probabilities.
struct SparseCrossEntropy;

impl Op for SparseCrossEntropy {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let shape = labelled(inputs[0].ranked()?, inputs[1].ranked()?)?;
        Ok(facts![Fact::new([shape[0]]), Fact::new(shape)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ([rows, classes], dtype, pool) = (labelled_tensors(inputs)?, inputs[0].dtype(), host.pool());
        ensure!(classes > 0, "the logits have no classes");
        let labels = inputs[1].integers()?;
        if let Some(label) = labels.iter().find(|&&label| !(0..classes as i64).contains(&label)) {
            bail!("label {label} is outside [0, {classes})");
        }
        let [mut gradients, logarithms] = softmax(&inputs[0], pool)?;
        let mut losses = Tensor::allocate(logarithms.dtype(), &[rows])?;
        for_dtype!(logarithms.dtype(), T in [f32, f64] => {
            let (gradients, logarithms) = (gradients.values_mut::<T>()?, logarithms.values::<T>()?);
            for (row, (loss, &label)) in losses.values_mut::<T>()?.iter_mut().zip(&labels).enumerate() {
                *loss = 0.0 - logarithms[row * classes + label as usize];
                gradients[row * classes + label as usize] -= 1.0;
            }
            Ok(())
        })?;
        Ok(outputs![cast(losses, dtype, pool)?, cast(gradients, dtype, pool)?])
    }
}

/// Half the sum of the squares.
struct L2Loss;

impl Op for L2Loss {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, pool) = (&inputs[0], host.pool());
        let squares = apply(&Unary(UnaryFn::Square), widened(input, pool)?.reshape(&[input.len()])?, pool)?;
        let half = cast(Tensor::scalar(0.5f32), squares.dtype(), pool)?;
        Ok(outputs![cast(binary(BinaryFn::Mul, sum(squares, &[0], pool)?, half, pool)?, input.dtype(), pool)?])
    }
}

/// Whether fewer than `k` classes score above a row's target. Without the attr, `k` is the third input.
struct InTopK(Option<i64>);

impl Op for InTopK {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([labelled(inputs[0].ranked()?, inputs[1].ranked()?)?[0]])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let k = self.0.map_or_else(|| inputs[2].dims::<0>().and_then(|_| inputs[2].integer()).context(|| "k"), Ok)?;
        let ([rows, classes], scores) = (labelled_tensors(inputs)?, inputs[0].values::<f32>()?);
        let (targets, mut hits) = (inputs[1].integers()?, Tensor::allocate(DType::Bool, &[rows])?);
        host.pool().rows(hits.values_mut::<Bool>()?, 1, scores.len() / 2, &|rows, hits| {
            for (row, hit) in rows.zip(hits) {
                let scores = &scores[row * classes..][..classes];
                let target = usize::try_from(targets[row]).ok().and_then(|target| scores.get(target));
                let is_finite = scores.iter().fold(true, |all, score| all & score.is_finite());
                let better = |target: &f32| scores.iter().filter(|&score| score > target).count() as i64;
                *hit = (is_finite && target.is_some_and(|target| better(target) < k)).into();
            }
        });
        Ok(outputs![hits])
    }
}
