//! The op that a group of elementwise nodes becomes.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{
    BinaryFn, Function, Over, Program, ProgramBuilder, Sink, Source, Tiling, Value, View,
};
use tenrill_ops::math::Reduction;

use super::member::Fold;
use super::views::ViewStep;

/// A formula that is only reduced allocates nothing of its size, so nothing else stops one that would run for days.
const MAX_ELEMENTS: u64 = 1 << 36;

/// An input of the op, seen through some steps.
pub struct Operand {
    pub input: usize,
    pub steps: Vec<ViewStep>,
}

pub struct Output {
    pub value: Value,
    /// Those that it is computed from, which broadcast to its shape.
    pub operands: Vec<usize>,
    pub fold: Option<Fold>,
}

pub struct Formula {
    builder: ProgramBuilder,
    /// Computes every output.
    program: Arc<Program>,
    rank: usize,
    operands: Vec<Operand>,
    outputs: Vec<Output>,
}

/// How a formula runs on inputs of particular shapes.
struct Layout {
    input_shapes: Vec<Shape>,
    output_shapes: Vec<Shape>,
    /// One, unless outputs that were expected to have one shape turn out not to.
    passes: Vec<Pass>,
    /// The inputs whose buffers an output of the full shape may take.
    reusable: Vec<usize>,
}

struct Pass {
    program: Arc<Program>,
    tiling: Tiling,
    outputs: Range<usize>,
}

pub struct Fused {
    formula: Arc<Formula>,
    /// Most ops only ever see one set of shapes, and this needs no lock.
    first: OnceLock<Layout>,
    latest: Mutex<Option<Arc<Layout>>>,
}

impl Output {
    /// The shape that it is computed over, given those of the operands.
    fn domain(&self, rank: usize, operands: &[Dims]) -> Result<Dims> {
        self.operands
            .iter()
            .try_fold(smallvec![Dim::ONE; rank], |dims: Dims, &operand| Dim::broadcast(&dims, &operands[operand]))
    }

    fn shape(&self, mut domain: Dims) -> Dims {
        if let Some(Fold { op, over, axes }) = self.fold {
            let boundary = domain.len() - axes;
            let folded = if over == Over::Last { boundary..domain.len() } else { 0..boundary };
            if op.keep_dims { domain[folded].fill(Dim::ONE) } else { drop(domain.drain(folded)) }
        }
        domain
    }
}

impl Formula {
    pub fn new(builder: ProgramBuilder, rank: usize, operands: Vec<Operand>, outputs: Vec<Output>) -> Self {
        let program = Self::program(&builder, &outputs);
        Self { builder, program, rank, operands, outputs }
    }

    fn program(builder: &ProgramBuilder, outputs: &[Output]) -> Arc<Program> {
        Arc::new(builder.clone().finish(&outputs.iter().map(|output| output.value).collect::<Vec<_>>()))
    }

    fn lay_out(&self, inputs: &Inputs) -> Result<Layout> {
        let view = |operand: &Operand| {
            operand.steps.iter().try_fold(View::dense(inputs[operand.input].shape()), |view, step| step.apply(view))
        };
        let views = self.operands.iter().map(view).collect::<Result<Vec<_>>>()?;
        let dims: Vec<Dims> = views.iter().map(|view| Dim::slice(&view.shape()).into()).collect();
        let domains = self.outputs.iter().map(|output| output.domain(self.rank, &dims)).collect::<Result<Vec<_>>>()?;

        let pass = |program: Arc<Program>, outputs: Range<usize>, views: &[View]| {
            let shape = Dim::concrete(&domains[outputs.start])?;
            ensure!(element_count(&shape)? as u64 <= MAX_ELEMENTS, ResourceExhausted, "shape {shape:?} is too large");
            let axes = self.outputs[outputs.clone()].iter().find_map(|output| output.fold).map_or(0, |fold| fold.axes);
            Ok(Pass { tiling: program.tiling(&shape, views, axes), program, outputs })
        };
        let alone = |(index, output): (usize, &Output)| {
            let view = |(operand, view): (usize, &View)| {
                if output.operands.contains(&operand) { view.clone() } else { View::zero() }
            };
            let views: Vec<View> = views.iter().enumerate().map(view).collect();
            pass(Self::program(&self.builder, std::slice::from_ref(output)), index..index + 1, &views)
        };
        let is_reusable = |&input: &usize| {
            let mut readers = self.operands.iter().filter(|operand| operand.input == input);
            let is_direct = readers.next().is_some_and(|operand| operand.steps.is_empty()) && readers.next().is_none();
            is_direct && Dim::slice(inputs[input].shape()) == &domains[0][..]
        };
        let (passes, reusable) = if domains.iter().all(|domain| *domain == domains[0]) {
            (
                vec![pass(self.program.clone(), 0..domains.len(), &views)?],
                (0..inputs.len()).filter(is_reusable).collect(),
            )
        } else {
            (self.outputs.iter().enumerate().map(alone).collect::<Result<_>>()?, Vec::new())
        };
        let shapes = self.outputs.iter().zip(domains).map(|(output, domain)| Dim::concrete(&output.shape(domain)));
        let input_shapes = inputs.iter().map(|input| input.shape().into()).collect();
        Ok(Layout { input_shapes, output_shapes: shapes.collect::<Result<_>>()?, passes, reusable })
    }

    fn run(&self, layout: &Layout, inputs: &mut Inputs, pool: Pool) -> Result<Outputs> {
        let mut results = Outputs::with_capacity(self.outputs.len());
        let mut taken = SmallVec::<[(usize, usize); 4]>::new();
        let mut reusable = layout.reusable.iter().copied();
        for (output, shape) in self.outputs.iter().zip(&layout.output_shapes) {
            results.push(
                match output.fold.is_none().then(|| reusable.find(|&input| inputs.is_reusable(input))).flatten() {
                    Some(input) => {
                        taken.push((input, results.len()));
                        inputs.take(input)
                    }
                    None => Tensor::allocate(DType::F32, shape)?,
                },
            );
        }
        let mut sources = SmallVec::<[Source; 8]>::new();
        for operand in &self.operands {
            sources.push(match taken.iter().find(|(input, _)| *input == operand.input) {
                Some(&(_, output)) => Source::Output(output),
                None => Source::Slice(inputs[operand.input].values()?),
            });
        }
        for pass in &layout.passes {
            let (outputs, results) = (&self.outputs[pass.outputs.clone()], &mut results[pass.outputs.clone()]);
            let mut sinks = SmallVec::<[Sink; 4]>::new();
            for (output, result) in outputs.iter().zip(results) {
                sinks.push(Sink {
                    values: result.values_mut()?,
                    fold: output.fold.map(|fold| (fold.op.reduction.on_floats(), fold.over)),
                });
            }
            pass.program.run(pool, &pass.tiling, &sources, &mut sinks);
            for (output, sink) in outputs.iter().zip(&mut sinks) {
                if output.fold.is_some_and(|fold| fold.op.reduction == Reduction::Mean) {
                    let count = pass.tiling.elements() / sink.values.len().max(1);
                    let operands = [Source::Output(0), Source::Slice(&[count as f32])];
                    Function::Binary(BinaryFn::Div).apply(pool, &operands, sink.values);
                }
            }
        }
        Ok(results)
    }
}

impl Layout {
    fn suits(&self, inputs: &Inputs) -> bool {
        self.input_shapes.iter().zip(inputs.iter()).all(|(shape, input)| shape.iter().eq(input.shape()))
    }
}

impl Fused {
    pub fn new(formula: impl Into<Arc<Formula>>) -> Self {
        Self { formula: formula.into(), first: OnceLock::new(), latest: Mutex::new(None) }
    }
}

impl Op for Fused {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let formula = &*self.formula;
        let mut dims = Vec::new();
        for operand in &formula.operands {
            let fact = operand.steps.iter().try_fold(inputs[operand.input].like(), |fact, step| step.infer(&fact))?;
            let Some(known) = fact.shape.0 else { return Ok(facts![]) };
            dims.push(known);
        }
        formula.outputs.iter().map(|output| Ok(Fact::new(output.shape(output.domain(formula.rank, &dims)?)))).collect()
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let first = match self.first.get() {
            Some(first) => first,
            None => {
                let layout = self.formula.lay_out(inputs)?;
                self.first.get_or_init(|| layout)
            }
        };
        if first.suits(inputs) {
            return self.formula.run(first, inputs, host.pool());
        }
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let known = latest().clone().filter(|layout| layout.suits(inputs));
        let layout = match known {
            Some(layout) => layout,
            None => {
                let layout = Arc::new(self.formula.lay_out(inputs)?);
                latest().insert(layout).clone()
            }
        };
        self.formula.run(&layout, inputs, host.pool())
    }

    /// A plan that is bound to shapes gets an op of its own, whose first layout is the only one.
    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        let is_bound = inputs.iter().all(|input| input.shape.concrete().is_some());
        Ok(is_bound.then(|| Prepared::new(Self::new(self.formula.clone()), 0..inputs.len())))
    }
}
