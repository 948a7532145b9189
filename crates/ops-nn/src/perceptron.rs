//! Dense layers in a row, as one op.

use tenrill_dense::{Link, matmul_chain};
use tenrill_graph::prelude::*;

use crate::linear::PackedWeights;
use crate::{Epilogue, Linear};

/// Takes a float32 tensor, each layer's weights, and then the last layer's residual if it has one.
#[derive(Clone)]
pub struct Perceptron {
    /// Each sums over the axes that the one before adds. Only the last may have a residual.
    layers: Vec<(Linear, Epilogue)>,
    /// The layers taken together, for their shape rule.
    whole: Linear,
    /// Once these are here, the weights are no longer inputs.
    packed: Vec<Arc<PackedWeights>>,
}

impl Perceptron {
    pub fn new(linear: Linear, epilogue: Epilogue) -> Self {
        Self { whole: linear.clone(), layers: vec![(linear, epilogue)], packed: Vec::new() }
    }

    /// These layers followed by those of `next`, if it takes their rows as they are.
    pub fn then(&self, next: &Self) -> Option<Self> {
        let (first, second) = (&self.whole.leading, &next.whole.leading);
        let leading = *first.start().max(second.start())..=*first.end().min(second.end());
        (self.whole.added == next.whole.summed && !self.last_epilogue().residual).then(|| Self {
            layers: [&self.layers[..], &next.layers].concat(),
            whole: Linear { added: next.whole.added.clone(), leading, ..self.whole.clone() },
            packed: Vec::new(),
        })
    }

    fn last_epilogue(&self) -> &Epilogue {
        &self.layers[self.layers.len() - 1].1
    }
}

impl Op for Perceptron {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.whole.infer(inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = Dim::concrete(&self.whole.shape(Dim::slice(inputs[0].shape()))?)?;
        Ok(outputs![self.last_epilogue().fill(inputs, &shape, self.whole.cols(), |inputs, out, last| {
            let mut links = SmallVec::<[Link; 6]>::new();
            for (index, (linear, epilogue)) in self.layers.iter().enumerate() {
                let weights = match self.packed.get(index) {
                    Some(packed) => (&packed.matrix).into(),
                    None => linear.matrix(&inputs[1 + index])?.into(),
                };
                let epilogue = if index + 1 == self.layers.len() { *last } else { epilogue.terms()? };
                links.push(Link { weights, epilogue });
            }
            matmul_chain(host.pool(), inputs[0].values()?, &links, out);
            Ok(())
        })?])
    }

    fn prepare(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<Prepared>> {
        let weights = inputs[1..].iter().take(self.layers.len()).map(|weights| weights.constant());
        let Some(weights) = weights.collect::<Option<Vec<_>>>().filter(|_| self.packed.is_empty()) else {
            return Ok(None);
        };
        let packed = self.layers.iter().zip(weights).map(|((linear, _), weights)| linear.packed(weights, packer));
        let packed = Self { packed: packed.collect::<Result<_>>()?, ..self.clone() };
        Ok(Some(Prepared::new(packed, [0].into_iter().chain(1 + self.layers.len()..inputs.len()))))
    }

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let weights: usize = self.layers.iter().map(|(linear, _)| linear.depth() * linear.cols()).sum();
        (inputs[0].len() / self.whole.depth()).saturating_mul(weights)
    }
}
