//! Splitting an `If` or a `Case`. Each branch saves its own values, and gives stand-ins for those of the others.

use tenrill_graph::array::{Array, Trace, call};
use tenrill_proto::NameAttrList;
use tenrill_tensor::Result;

use super::body::Body;
use super::pair::{Ask, Form, Kept, Pair, backward_parameters, chosen};
use super::split::split;
use super::{stand_in, trace};

pub struct Branches {
    pub is_case: bool,
    /// Those of an `If` are for true and for false.
    pub functions: Vec<NameAttrList>,
}

impl Branches {
    /// The first input chooses the branch, and the branches take the others.
    pub fn split(&self, ask: &Ask) -> Result<Pair> {
        let own =
            Ask { inputs: ask.inputs[1..].to_vec(), needed: ask.needed[1..].to_vec(), seeded: ask.seeded.clone() };
        let split = |function: &NameAttrList| split(&function.name, Body::load(function, &own.inputs)?, &own, &[]);
        let pairs = self.functions.iter().map(split).collect::<Result<Vec<_>>>()?;
        let count = ask.seeded.len();

        let forward = trace("forward", &ask.inputs, |inputs| {
            self.choose(&inputs[0], &inputs[1..], |taken, arguments| {
                let mut results = pairs[taken].forward.call(&arguments)?.into_vec();
                let saved = results.split_off(count);
                for (branch, Pair { forward, .. }) in pairs.iter().enumerate() {
                    if branch == taken {
                        results.extend_from_slice(&saved);
                        continue;
                    }
                    for (&dtype, shape) in forward.dtypes.iter().zip(&forward.shapes).skip(count) {
                        results.push(stand_in(dtype, shape)?);
                    }
                }
                Ok(results)
            })
        })?;

        let place = |branch: usize, kept| match kept {
            Kept::Input(index) => Kept::Input(index + 1),
            Kept::Output(index) if index < count => kept,
            Kept::Output(index) => Kept::Output(
                index + pairs[..branch].iter().map(|pair| pair.forward.dtypes.len() - count).sum::<usize>(),
            ),
        };
        let form = |index: usize| pairs.iter().fold(Form::None, |form, pair| form.either(pair.forms[index]));
        let forms: Vec<_> = [Form::None].into_iter().chain((0..own.inputs.len()).map(form)).collect();
        let seeded: Vec<_> = (0..count).map(|index| pairs.iter().any(|pair| pair.seeded[index])).collect();
        let mut kept = vec![Kept::Input(0)];
        for (branch, pair) in pairs.iter().enumerate() {
            kept.extend(pair.kept.iter().map(|&kept| place(branch, kept)));
            let needs_zeros = |&index: &usize| forms[index] != Form::None && pair.forms[index - 1] == Form::None;
            kept.extend((1..forms.len()).filter(needs_zeros).map(Kept::Input));
        }
        kept.sort_unstable();
        kept.dedup();

        let seed_count = chosen(&seeded).count();
        let backward = trace("backward", &backward_parameters(&ask.inputs, &forward, &seeded, &kept), |all| {
            self.choose(&all[seed_count], &all, |taken, all| {
                let find = |wanted| all[seed_count + kept.partition_point(|&other| other < wanted)].clone();
                let seed = |output| Ok(all[chosen(&seeded[..output]).count()].clone());
                let pair = &pairs[taken];
                let gradients =
                    pair.backward(seed, pair.kept.iter().map(|&kept| find(place(taken, kept))).collect())?;
                let mut results = Vec::new();
                for (index, gradient) in (1..).zip(gradients).filter(|&(index, _)| forms[index] != Form::None) {
                    let zero = || forms[index].zero(&find(Kept::Input(index)));
                    forms[index].put(gradient.map_or_else(zero, |some| Ok(Some(some)))?, &mut results)?;
                }
                Ok(results)
            })
        })?;

        let passed_by_all = |index: usize| {
            let input = pairs[0].passed[index]?;
            pairs.iter().all(|pair| pair.passed[index] == Some(input)).then_some(input + 1)
        };
        Ok(Pair { forward, backward, seeded, kept, forms, passed: (0..count).map(passed_by_all).collect() })
    }

    /// Adds a choice like this one, among branches that `build` traces from their index and their arguments.
    fn choose(
        &self,
        selector: &Array,
        arguments: &[Array],
        build: impl Fn(usize, Vec<Array>) -> Result<Vec<Array>>,
    ) -> Result<Vec<Array>> {
        let parameters: Vec<_> = arguments.iter().map(|argument| (argument.dtype(), argument.fact())).collect();
        let branch = |index| trace("branch", &parameters, |arguments| build(index, arguments));
        let branches = (0..self.functions.len()).map(branch).collect::<Result<Vec<_>>>()?;
        let mut shapes = branches[0].shapes.clone();
        for branch in &branches {
            shapes.iter_mut().zip(&branch.shapes).for_each(|(shape, other)| *shape = shape.either(other));
        }
        let functions = branches.iter().map(Trace::register).collect::<Result<Vec<_>>>()?;
        let choice = match (self.is_case, branches.iter().any(Trace::is_stateful)) {
            (true, is_stateful) => call(if is_stateful { "Case" } else { "StatelessCase" }).attr("branches", functions),
            (false, is_stateful) => call(if is_stateful { "If" } else { "StatelessIf" })
                .attr("then_branch", functions[0].clone())
                .attr("else_branch", functions[1].clone()),
        };
        let choice = choice.input(selector).inputs(arguments).attr("Tout", &branches[0].dtypes[..]);
        Ok(choice.attr("output_shapes", shapes).all()?.into_vec())
    }
}
