//! Optimizer steps. Each locks its variables, checks everything, and then updates them all in place.

mod rule;
mod step;

use rule::Rule;
use step::{PerVariable, Step};
use tenrill_graph::prelude::*;
use tenrill_ops_array::scatter::checked_rows;
use tenrill_ops_math::cast;

use crate::variable::Variable;
use crate::variable_edits::Returns;

/// Each row lists the forms of an optimizer, and then gives its name, its variables after `var`, its inputs before and
/// after the gradient, its own attr, and its rule.
macro_rules! optimizers {
    ($([$($form:ident),+] $optimizer:tt)*) => {
        &[$($(optimizers!(@form $form $optimizer),)+)*]
    };
    (@form Apply $optimizer:tt) => { optimizers!(@op "Apply", ["ref T", "out: ref T", ""], ["", ""], $optimizer) };
    (@form ResourceApply $optimizer:tt) => {
        optimizers!(@op "ResourceApply", ["resource", "", "; stateful"], ["", ""], $optimizer)
    };
    (@form SparseApply $optimizer:tt) => {
        optimizers!(@sparse "SparseApply", ["ref T", "out: ref T", ""], $optimizer)
    };
    (@form ResourceSparseApply $optimizer:tt) => {
        optimizers!(@sparse "ResourceSparseApply", ["resource", "", "; stateful"], $optimizer)
    };
    (@sparse $prefix:literal, $kind:tt, $optimizer:tt) => {
        optimizers!(@op $prefix, $kind, [", indices: Tindices", "; Tindices: {indices}"], $optimizer)
    };
    (
        @op $prefix:literal, [$handle:literal, $result:literal, $flags:literal], [$indices:literal, $types:literal],
        ($name:literal, [$($slot:ident),*], [$($before:ident),*], $gradient:ident, [$($after:ident),*],
         $attr:literal, |$node:pat_param| $rule:expr)
    ) => {
        op!(
            concat!($prefix, $name),
            concat!(
                "(var: ", $handle, $(", ", stringify!($slot), ": ", $handle,)* $(", ", stringify!($before), ": T",)*
                ", ", stringify!($gradient), ": T", $indices, $(", ", stringify!($after), ": T",)* ") -> (", $result,
                ") where T: {floats, integers, complex, quantized}", $types, "; use_locking: bool = false", $attr, $flags
            ),
            |node| {
                let $node = node;
                Optimizer::new(node, $rule)?
            }
        )
    };
}

pub const OPS: &[OpType] = optimizers! {
    [Apply, ResourceApply] ("GradientDescent", [], [alpha], delta, [], "", |_| Rule::GradientDescent)
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "Momentum", [accum], [lr], grad, [momentum], "; use_nesterov: bool = false",
        |node| Rule::Momentum { nesterov: node.get("use_nesterov")?, keras: false }
    )
    [ResourceApply, ResourceSparseApply] (
        "KerasMomentum", [accum], [lr], grad, [momentum], "; use_nesterov: bool = false",
        |node| Rule::Momentum { nesterov: node.get("use_nesterov")?, keras: true }
    )
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "Adadelta", [accum, accum_update], [lr, rho, epsilon], grad, [], "", |_| Rule::Adadelta
    )
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "Adagrad", [accum], [lr], grad, [], "; update_slots: bool = true",
        |node| Rule::Adagrad { updates_sums: node.get("update_slots")? }
    )
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "AdagradV2", [accum], [lr, epsilon], grad, [], "; update_slots: bool = true",
        |node| Rule::Adagrad { updates_sums: node.get("update_slots")? }
    )
    [Apply, ResourceApply] (
        "Adam", [m, v], [beta1_power, beta2_power, lr, beta1, beta2, epsilon], grad, [], "; use_nesterov: bool = false",
        |node| Rule::Adam { nesterov: node.get("use_nesterov")? }
    )
    [ResourceApply] (
        "AdamWithAmsgrad", [m, v, vhat], [beta1_power, beta2_power, lr, beta1, beta2, epsilon], grad, [], "",
        |_| Rule::Amsgrad
    )
    [Apply, ResourceApply] ("AdaMax", [m, v], [beta1_power, lr, beta1, beta2, epsilon], grad, [], "", |_| Rule::AdaMax)
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "RMSProp", [ms, mom], [lr, rho, momentum, epsilon], grad, [], "", |_| Rule::RmsProp
    )
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "CenteredRMSProp", [mg, ms, mom], [lr, rho, momentum, epsilon], grad, [], "", |_| Rule::CenteredRmsProp
    )
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "Ftrl", [accum, linear], [], grad, [lr, l1, l2, lr_power], "; multiply_linear_by_lr: bool = false",
        |node| Rule::Ftrl { scales_linear: node.get("multiply_linear_by_lr")? }
    )
    [Apply, ResourceApply, SparseApply, ResourceSparseApply] (
        "FtrlV2", [accum, linear], [], grad, [lr, l1, l2, l2_shrinkage, lr_power],
        "; multiply_linear_by_lr: bool = false",
        |node| Rule::Ftrl { scales_linear: node.get("multiply_linear_by_lr")? }
    )
};

struct Optimizer {
    rule: Rule,
    /// The variables are the first inputs.
    variables: usize,
    /// The position and name of each.
    scalars: Vec<(usize, String)>,
    gradient: usize,
    /// Whether indices follow the gradient.
    is_sparse: bool,
    returns: Returns,
}

impl Optimizer {
    fn new(node: &Setup, rule: Rule) -> Result<Self> {
        let mut optimizer =
            Self { rule, variables: 0, scalars: Vec::new(), gradient: 0, is_sparse: false, returns: Returns::of(node) };
        for (position, argument) in node.signature.input_arg.iter().enumerate() {
            match argument.name.as_str() {
                "grad" | "delta" => optimizer.gradient = position,
                "indices" => optimizer.is_sparse = true,
                _ if argument.is_ref || argument.type_attr.is_empty() => optimizer.variables += 1,
                name => optimizer.scalars.push((position, name.into())),
            }
        }
        let (dtype, compares) =
            (node.get::<DType>("T")?, matches!(rule, Rule::Amsgrad | Rule::AdaMax | Rule::Ftrl { .. }));
        ensure!(dtype.is_float() || dtype.is_complex() && !compares, "this optimizer does not support {dtype}");
        Ok(optimizer)
    }

    fn check_scalar(&self, name: &str, scalar: &Tensor) -> Result<()> {
        ensure!(scalar.rank() == 0, "{name} must be a scalar, but has shape {:?}", scalar.shape());
        // TensorFlow limits the values only for this form.
        let (Rule::Ftrl { scales_linear }, true) = (self.rule, self.is_sparse) else { return Ok(()) };
        let value = *cast(scalar.clone(), DType::F64, Pool::SERIAL)?.item::<f64>()?;
        let (holds, needed) = match name {
            "lr" if !scales_linear => (value > 0.0, "positive"),
            "lr_power" => (value <= 0.0, "zero or negative"),
            _ => (value >= 0.0, "zero or positive"),
        };
        ensure!(holds, "{name} must be {needed}, but is {value}");
        Ok(())
    }
}

impl Op for Optimizer {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(self.returns.facts(inputs))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let gradient = &inputs[self.gradient];
        let handles = inputs.iter().take(self.variables).map(Tensor::object);
        let mut locked = Variable::lock_all(&handles.collect::<Result<PerVariable<_>>>()?)?;
        let variables = locked.iter_mut().map(|variable| variable.value_mut(gradient.dtype()));
        let variables = variables.collect::<Result<PerVariable<_>>>()?;

        let scalar = |(position, name): &(usize, String)| {
            self.check_scalar(name, &inputs[*position]).map(|()| &inputs[*position])
        };
        let scalars = self.scalars.iter().map(scalar).collect::<Result<SmallVec<[_; 6]>>>()?;
        let shape = variables[0].shape();
        if let Some(slot) = variables.iter().find(|slot| slot.shape() != shape) {
            bail!("a variable of shape {shape:?} cannot have a slot of shape {:?}", slot.shape());
        }
        let rows = if self.is_sparse {
            let indices = &inputs[self.gradient + 1];
            indices.dims::<1>().context(|| "indices")?;
            Some(checked_rows(shape, indices, gradient.shape())?)
        } else {
            ensure!(gradient.shape() == shape, "the gradient has shape {:?}, not {shape:?}", gradient.shape());
            None
        };
        Step { rule: self.rule, variables, scalars: &scalars, gradient, rows, pool: host.pool() }.run()?;
        Ok(self.returns.outputs(inputs))
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
