//! Softmax over the last axis.

use tenrill_graph::prelude::*;
use tenrill_kernels::normalize;

use crate::binary::maximum;
use crate::cast::run_in;

pub const OPS: &[OpType] = &[
    op!("Softmax", "(logits: T) -> (softmax: T) where T: {floats}", |_| Softmax { logarithm: false })
        .gradient(|b| gradients![b => softmax_gradient(b.output(0), &b.grad()?)]),
    op!("LogSoftmax", "(logits: T) -> (logsoftmax: T) where T: {floats}", |_| Softmax { logarithm: true })
        .gradient(|b| gradients![b => b.grad()? - b.output(0).exp()? * b.grad()?.sum_keepdim(-1)]),
];

/// The gradient of the logits, from that of their softmax.
pub fn softmax_gradient(softmax: &Array, gradient: &Array) -> Result<Array> {
    (gradient - (gradient * softmax)?.sum_keepdim(-1)) * softmax
}

pub struct Softmax {
    pub logarithm: bool,
}

impl Softmax {
    fn doubles(&self, logits: &[f64], out: &mut [f64]) {
        let max = logits.iter().copied().fold(f64::NEG_INFINITY, maximum);
        out.iter_mut().zip(logits).for_each(|(out, logit)| *out = (logit - max).exp());
        let sum: f64 = out.iter().sum();
        let log_sum = sum.ln();
        for (out, logit) in out.iter_mut().zip(logits) {
            *out = if self.logarithm { logit - max - log_sum } else { *out / sum };
        }
    }
}

impl Op for Softmax {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (logits, pool) = (&inputs[0], host.pool());
        let Some(&width) = logits.shape().last() else { bail!("the logits must have an axis, but are a scalar") };
        if logits.dtype().size() < size_of::<f32>() {
            return run_in(DType::F32, 1, self, inputs, pool);
        }
        let mut result = Tensor::allocate(logits.dtype(), logits.shape())?;
        if logits.dtype() == DType::F32 {
            normalize::softmax(pool, self.logarithm, width, logits.values()?, result.values_mut()?);
        } else {
            let logits = logits.values::<f64>()?;
            pool.rows(result.values_mut()?, width, 20 * logits.len(), &|rows, out| {
                let logits = logits[rows.start * width..].chunks(width);
                logits.zip(out.chunks_mut(width)).for_each(|(logits, out)| self.doubles(logits, out));
            });
        }
        Ok(outputs![result])
    }
}
