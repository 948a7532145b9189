//! Moves the elementwise steps that follow a convolution or a dense layer into its kernel: a bias, batch
//! normalization or any other chain of constants for each channel, then a residual, then an activation.

use std::sync::Arc;

use tenrill_graph::Dim;
use tenrill_ops::math::{Activation, AddN, BiasAdd, Binary, BinaryFn, Unary, UnaryFn};
use tenrill_ops::nn::{
    Batch, BatchNorm, Convolution, Epilogue, Layer, Layout, Linear, MatMul, Product, TransposedConvolution,
};
use tenrill_tensor::{DType, Result, Tensor};

use crate::program::{NodeId, Program, Value, Values};

/// A chain holds a term for each column, and only weights would vouch for the memory of more.
const MAX_COLS: usize = 1 << 16;

pub fn fuse_epilogues(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        let Some((product, cols)) = product_at(program, id) else { return Ok(()) };
        let takes_residual = program.op::<TransposedConvolution>(id).is_none();
        let chain = Chain::after(program, program.output(id), cols, takes_residual);
        let Some(end) = chain.end else { return Ok(()) };
        let inputs: Values = program.inputs(id).iter().copied().chain(chain.residual).collect();
        let layer = Layer { product, epilogue: chain.epilogue()? };
        let mut result = program.add(program.node(id).op_name, layer, &inputs, DType::F32);
        program.learn(result, program.fact(program.output(id)).like());
        for reshape in chain.reshapes {
            let node = program.node(reshape).clone();
            let Some(op) = program.any_op(reshape).cloned() else { continue };
            let inputs: Values = [result].into_iter().chain(node.inputs[1..].iter().copied()).collect();
            result = program.add_op(node.op_name, op, &inputs, &[DType::F32])[0];
        }
        program.replace(end, result);
        Ok(())
    })
}

/// The longest chain of such steps, with no residual, that gives `value` and nothing else; and what it starts from.
pub(super) fn steps_before(program: &Program, value: Value, cols: usize) -> Result<Option<(Value, Epilogue)>> {
    const MAX_STEPS: usize = 8;
    let (mut steps, mut source, mut longest) = (Vec::new(), value, None);
    while let Some(id) =
        program.producer(source).filter(|&id| program.output(id) == source && program.uses(source) == 1)
    {
        let Some(&input) = program.inputs(id).iter().find(|&&input| program.constant(input).is_none()) else { break };
        steps.insert(0, (id, input));
        let mut chain = Chain::new(cols);
        if steps.len() > MAX_STEPS || !steps.iter().all(|&(id, input)| chain.take_step(program, id, input, false)) {
            break;
        }
        (source, longest) = (input, Some(chain));
    }
    longest.map(|chain| Ok((source, chain.epilogue()?))).transpose()
}

/// The node as a product with constant float32 weights or of two float32 matrices, and the columns of its result.
fn product_at(program: &Program, id: NodeId) -> Option<(Arc<dyn Product>, usize)> {
    if let Some(linear) = program.op::<Linear>(id) {
        return Some((Arc::new(linear.clone()), linear.cols()));
    }
    if let Some(&product @ MatMul { dtype: DType::F32, batch: Batch::None, .. }) = program.op(id) {
        return Some((
            Arc::new(product),
            program.fact(program.output(id)).dim(1).size().filter(|cols| (1..=MAX_COLS).contains(cols))?,
        ));
    }
    let (product, convolution): (Arc<dyn Product>, _) =
        match (program.op::<Convolution>(id), program.op::<TransposedConvolution>(id)) {
            (Some(&convolution), _) => (Arc::new(convolution), convolution),
            (_, Some(&transposed)) if !transposed.0.depthwise => (Arc::new(transposed), transposed.0),
            _ => return None,
        };
    let filter = program.constant(program.inputs(id)[1])?;
    let suits = filter.dtype() == DType::F32 && !filter.is_empty() && convolution.window.layout == Layout::ChannelsLast;
    Some((product, program.fact(program.output(id)).dim(3).size().filter(|&cols| suits && cols > 0)?))
}

/// `x * scale + bias`, with one of each for every column.
#[derive(Clone)]
struct Affine {
    scale: Vec<f64>,
    bias: Vec<f64>,
}

impl Affine {
    /// This function followed by another, of which `step` gives the scale and bias for a column. `None` if
    /// folding the two could make a number from a NaN, or the reverse, or undo a rounding.
    fn then(&self, step: impl Fn(usize) -> (f64, f64)) -> Option<Self> {
        // Adding a huge number and taking it off again is how programs round.
        const ROUNDING_BIAS: f64 = (1 << 16) as f64;
        if self.bias.iter().any(|bias| bias.abs() >= ROUNDING_BIAS) {
            return None;
        }
        let fold = |col: usize| {
            let (scale, bias) = step(col);
            (self.scale[col] * scale, self.bias[col] * scale + bias)
        };
        let (scale, bias): (Vec<f64>, Vec<f64>) = (0..self.scale.len()).map(fold).unzip();
        scale.iter().chain(&bias).all(|&value| (value as f32).is_finite()).then_some(Self { scale, bias })
    }
}

/// The steps after a product that its epilogue can do.
struct Chain {
    affine: Affine,
    residual: Option<Value>,
    activation: Option<Activation>,
    /// The reshapes among the steps, which go after them all.
    reshapes: Vec<NodeId>,
    /// The result of the last step, if there is any.
    end: Option<Value>,
}

impl Chain {
    fn new(cols: usize) -> Self {
        let affine = Affine { scale: vec![1.0; cols], bias: vec![0.0; cols] };
        Self { affine, residual: None, activation: None, reshapes: Vec::new(), end: None }
    }

    fn after(program: &Program, mut value: Value, cols: usize, takes_residual: bool) -> Self {
        let (mut chain, mut reshapes) = (Self::new(cols), Vec::new());
        while let Some(id) = program.sole_consumer(value).filter(|_| chain.activation.is_none()) {
            let Some(op) = program.any_op(id) else { break };
            if program.inputs(id)[0] == value && op.only_reshapes(&program.facts(program.inputs(id))) {
                reshapes.push(id);
            } else if chain.take_step(program, id, value, takes_residual) {
                chain.end = Some(program.output(id));
                chain.reshapes.append(&mut reshapes);
            } else {
                break;
            }
            value = program.output(id);
        }
        chain
    }

    /// Adds what a node does to `value`, if that can come next.
    fn take_step(&mut self, program: &Program, id: NodeId, value: Value, takes_residual: bool) -> bool {
        if self.activation.is_some() {
            return false;
        }
        if let Some(&Unary(UnaryFn::Activation(activation))) = program.op(id) {
            self.activation = Some(activation);
        } else if let Some(affine) = self.with_affine_step(program, id, value) {
            // A bias may follow the residual, as in a recurrent cell. A scale would have to apply to the residual too.
            let only_adds =
                program.op::<BiasAdd>(id).is_some() || matches!(program.op(id), Some(Binary(BinaryFn::Add)));
            if self.residual.is_some() && !only_adds {
                return false;
            }
            self.affine = affine;
        } else if self.residual.is_some() {
            return false;
        } else {
            self.residual = residual_of(program, id, value).filter(|_| takes_residual);
            return self.residual.is_some();
        }
        true
    }

    fn with_affine_step(&self, program: &Program, id: NodeId, value: Value) -> Option<Affine> {
        let (inputs, dims) = (program.inputs(id), program.fact(value).dims()?);
        let terms = |index: usize| ColumnTerms::new(program.constant(inputs[index])?, dims, self.affine.scale.len());
        // A step that must fail is left to do so.
        program.any_op(id)?.infer(&program.facts(inputs)).ok()?;
        if let Some(norm) = program.op::<BatchNorm>(id) {
            let only_normalizes =
                !norm.training && program.node(id).outputs[1..].iter().all(|&output| program.uses(output) == 0);
            if !only_normalizes || norm.layout != Layout::ChannelsLast {
                return None;
            }
            let (scale, offset, mean, variance) = (terms(1)?, terms(2)?, terms(3)?, terms(4)?);
            return self.affine.then(|col| {
                let factor = scale.at(col) / (variance.at(col) + f64::from(norm.epsilon)).sqrt();
                (factor, offset.at(col) - mean.at(col) * factor)
            });
        }
        let function = match program.op::<BiasAdd>(id) {
            Some(BiasAdd { channels_first: false }) => BinaryFn::Add,
            _ => program.op::<Binary>(id)?.0,
        };
        let is_first = inputs[0] == value;
        let terms = terms(usize::from(is_first))?;
        match (function, is_first) {
            (BinaryFn::Add, _) => self.affine.then(|col| (1.0, terms.at(col))),
            (BinaryFn::Sub, true) => self.affine.then(|col| (1.0, -terms.at(col))),
            (BinaryFn::Sub, false) => self.affine.then(|col| (-1.0, terms.at(col))),
            (BinaryFn::Mul, _) => self.affine.then(|col| (terms.at(col), 0.0)),
            (BinaryFn::Div, true) => self.affine.then(|col| (terms.at(col).recip(), 0.0)),
            _ => None,
        }
    }

    fn epilogue(&self) -> Result<Epilogue> {
        let unless_all = |neutral: f64, terms: &[f64]| {
            let needed = terms.iter().any(|&term| term != neutral);
            needed.then(|| Tensor::vector(&terms.iter().map(|&term| term as f32).collect::<Vec<_>>())).transpose()
        };
        let (scale, bias) = (unless_all(1.0, &self.affine.scale)?, unless_all(0.0, &self.affine.bias)?);
        Ok(Epilogue { scale, bias, residual: self.residual.is_some(), activation: self.activation })
    }
}

/// A constant that, broadcast to a product's result in any shape, depends only on the column.
struct ColumnTerms<'a>(&'a [f32]);

impl<'a> ColumnTerms<'a> {
    fn new(constant: &'a Tensor, result: &[Dim], cols: usize) -> Option<Self> {
        let shape = constant.shape();
        let varying = Dim::slice(&shape[shape.iter().take_while(|&&size| size == 1).count()..]);
        let suits = shape.len() <= result.len() && result.ends_with(varying) && cols.is_multiple_of(constant.len());
        constant.values().ok().filter(|_| suits).map(Self)
    }

    fn at(&self, col: usize) -> f64 {
        self.0[col % self.0.len()].into()
    }
}

/// The other term, if the node adds one of the same shape to `value`.
fn residual_of(program: &Program, id: NodeId, value: Value) -> Option<Value> {
    let adds = matches!(program.op(id), Some(Binary(BinaryFn::Add))) || program.op::<AddN>(id).is_some();
    let &[first, second] = program.inputs(id) else { return None };
    let other = if first == value { second } else { first };
    (adds && program.fact(other).shape.same(&program.fact(value).shape)).then_some(other)
}
