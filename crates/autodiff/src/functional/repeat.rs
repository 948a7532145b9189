//! Splitting a `While`. The forward loop counts its turns and pushes what each one saves on lists. The backward loop
//! pops them, and sums the gradients of what every turn reads.

use tenrill_graph::array::{Array, Gradient, constant, constant_of, while_loop};
use tenrill_graph::{Fact, PartialShape, call};
use tenrill_proto::NameAttrList;
use tenrill_tensor::{DType, Result, ensure};

use super::body::Body;
use super::pair::{Ask, Form, Kept, Pair, backward_parameters, chosen, without_value};
use super::split::split;
use super::{Parameter, call_function, empty_list, for_saving, trace};
use crate::graph::{Varying, ancestors};
use crate::sum::Sum;

pub struct Loop {
    pub cond: NameAttrList,
    pub body: NameAttrList,
    /// What the variables' shapes are declared to be in every turn, or nothing.
    pub shapes: Vec<PartialShape>,
}

/// One turn of the loop, split.
struct Turn {
    pair: Pair,
    variables: Vec<Parameter>,
    /// For each variable, whether the body gives it a new value.
    changes: Vec<bool>,
    /// For each variable, whether its gradient goes from turn to turn.
    carried: Vec<bool>,
    /// What differs from turn to turn, of that which the backward body takes.
    listed: Vec<Kept>,
}

impl Loop {
    pub fn split(&self, ask: &Ask) -> Result<Pair> {
        let turn = self.turn(ask)?;
        let forward = trace("forward", &ask.inputs, |inputs| self.forward(&turn, inputs))?;

        let count = ask.inputs.len();
        let summed = (0..count).filter(|&index| !turn.changes[index] && turn.pair.forms[index] != Form::None);
        let summed: Vec<_> = summed.collect();
        let read = turn.pair.kept.iter().copied().filter(|kept| !turn.listed.contains(kept));
        let mut kept: Vec<_> = read.chain(summed.iter().copied().map(Kept::Input)).collect();
        kept.sort_unstable();
        kept.dedup();
        kept.extend((count..forward.dtypes.len()).map(Kept::Output));

        let forms: Vec<_> = (0..count).map(|i| if ask.needed[i] { turn.pair.forms[i] } else { Form::None }).collect();
        let parameters = backward_parameters(&ask.inputs, &forward, &turn.carried, &kept);
        let backward = trace("backward", &parameters, |mut seeds| {
            let values = seeds.split_off(chosen(&turn.carried).count());
            let find = |wanted| values[kept.partition_point(|&other| other < wanted)].clone();
            let mut results = Vec::new();
            for (&form, gradient) in forms.iter().zip(turn.backward(seeds, &find)?) {
                form.put(gradient.filter(|_| form != Form::None), &mut results)?;
            }
            Ok(results)
        })?;
        let passed = (0..count).map(|index| (!turn.changes[index]).then_some(index)).collect();
        Ok(Pair { forward, backward, seeded: turn.carried, kept, forms, passed })
    }

    fn turn(&self, ask: &Ask) -> Result<Turn> {
        let (body, variables) = self.load(&ask.inputs)?;
        let all = || 0..variables.len();
        let changes: Vec<_> = all().map(|index| body.parameter_behind(body.results[index]) != Some(index)).collect();
        let varies = settle(ask.needed.clone(), |varies| {
            let sources: Vec<_> = chosen(varies).map(|index| body.parameters[index]).collect();
            let varying = Varying::new(&body.graph, &sources);
            body.results.iter().map(|&result| varying.contains(&body.graph, result)).collect()
        });
        let can_carry = |index: usize| changes[index] && varies[index];
        let carried = settle(all().map(|index| ask.seeded[index] && can_carry(index)).collect(), |carried| {
            let is_read = ancestors(body.graph.nodes(), chosen(carried).map(|index| body.results[index].node), false);
            all().map(|index| is_read[body.parameters[index].node] && can_carry(index)).collect()
        });
        for index in chosen(&carried) {
            let is_handle = variables[index].0 == DType::Resource;
            ensure!(!is_handle, Unimplemented, "loop variable {index} is a handle that changes from turn to turn");
        }

        let needed = all().map(|index| if changes[index] { carried[index] } else { ask.needed[index] }).collect();
        let own = Ask { inputs: variables.clone(), needed, seeded: carried.clone() };
        let pair = split(&self.body.name, body, &own, &carried)?;
        let is_listed = |kept: &Kept| !matches!(*kept, Kept::Input(index) if !changes[index]);
        let mut listed: Vec<_> = pair.kept.iter().copied().filter(is_listed).collect();
        listed.sort_unstable();
        listed.dedup();
        Ok(Turn { pair, variables, changes, carried, listed })
    }

    /// The body, with shapes that hold in every turn. Each round forgets a size or a rank.
    fn load(&self, starts: &[Parameter]) -> Result<(Body, Vec<Parameter>)> {
        let mut variables = starts.to_vec();
        loop {
            let body = Body::load(&self.body, &variables)?;
            let (expected, count) = (variables.len(), body.results.len());
            ensure!(expected == count, "the body {} has {count} results for {expected} variables", self.body.name);
            let relax = |(index, (dtype, fact)): (usize, &Parameter)| {
                if body.parameter_behind(body.results[index]) == Some(index) {
                    return (*dtype, fact.clone());
                }
                let mut next = without_value(&body.graph.fact(body.results[index]));
                let declared = self.shapes.get(index).and_then(|shape| shape.merge(&next.shape).ok());
                next.shape = declared.unwrap_or(next.shape);
                (*dtype, without_value(&fact.either(&next)))
            };
            let relaxed: Vec<_> = variables.iter().enumerate().map(relax).collect();
            if relaxed == variables {
                return Ok((body, variables));
            }
            variables = relaxed;
        }
    }

    /// The loop's outputs, the count of its turns, and the lists.
    fn forward(&self, turn: &Turn, inputs: Vec<Array>) -> Result<Vec<Array>> {
        let changing = chosen(&turn.changes).count();
        let variables = |state: &[Array]| {
            let mut variables = inputs.clone();
            chosen(&turn.changes).zip(state).for_each(|(index, value)| variables[index] = value.clone());
            variables
        };
        let mut state: Vec<_> = chosen(&turn.changes).map(|index| inputs[index].clone()).collect();
        state.push(constant(0)?);
        for &kept in &turn.listed {
            state.push(empty_list(turn.item(kept).0)?);
        }
        let test = &mut |state: Vec<Array>| {
            let test = call_function(self.cond.clone(), &variables(&state))?.output()?;
            Ok(vec![if test.dtype() == DType::Bool { test } else { test.ne(0)? }])
        };
        let state = while_loop(state, test, &mut |state| {
            let variables = variables(&state);
            let outputs = turn.pair.forward.call(&variables)?;
            let mut next: Vec<_> = chosen(&turn.changes).map(|index| outputs[index].clone()).collect();
            next.push((&state[changing] + 1)?);
            for (list, kept) in state[changing + 1..].iter().zip(&turn.listed) {
                next.push(call!("TensorListPushBack", list, for_saving(kept.of(&variables, &outputs))).output()?);
            }
            Ok(next)
        })?;
        Ok([variables(&state), state[changing..].to_vec()].concat())
    }
}

impl Turn {
    fn item(&self, kept: Kept) -> Parameter {
        kept.parameter(&self.variables, &self.pair.forward)
    }

    /// The gradient of each variable. `find` gives the forward loop's inputs and what it saved.
    fn backward(&self, seeds: Vec<Array>, find: &dyn Fn(Kept) -> Array) -> Result<Vec<Option<Gradient>>> {
        let (Pair { forms, kept, .. }, count) = (&self.pair, self.variables.len());
        let unpack = |state: &[Array]| {
            let mut arrays = state[1 + self.listed.len()..].iter().cloned();
            forms.iter().map(|form| form.take(&mut arrays)).collect::<Vec<_>>()
        };
        let mut state: Vec<_> = (count..=count + self.listed.len()).map(|index| find(Kept::Output(index))).collect();
        let mut seeds = seeds.into_iter();
        for (index, form) in forms.iter().enumerate().filter(|(_, form)| **form != Form::None) {
            match self.carried[index] {
                true => state.extend(seeds.next()),
                false => form.put(form.zero(&find(Kept::Input(index)))?, &mut state)?,
            }
        }
        let state = while_loop(state, &mut |state| Ok(vec![state[0].gt(0)?]), &mut |state| {
            let (mut next, mut items) = (vec![(&state[0] - 1)?], Vec::new());
            for (list, &kept) in state[1..].iter().zip(&self.listed) {
                let (dtype, fact) = self.item(kept);
                let [rest, item] =
                    call!("TensorListPopBack", list, sizes(&fact)).attr("element_dtype", dtype).outputs()?;
                next.push(rest);
                items.push(item);
            }
            let value =
                |kept: &Kept| self.listed.binary_search(kept).map_or_else(|_| find(*kept), |at| items[at].clone());
            let so_far = unpack(&state);
            let seed = |index: usize| so_far[index].as_ref().expect("a carried gradient is filled").dense();
            for (index, gradient) in self.pair.backward(seed, kept.iter().map(value).collect())?.into_iter().enumerate()
            {
                let earlier = so_far[index].clone().filter(|_| !self.carried[index]);
                forms[index].put(Sum::of(earlier.into_iter().chain(gradient))?, &mut next)?;
            }
            Ok(next)
        })?;
        Ok(unpack(&state))
    }
}

/// A shape as the ops on lists take it.
fn sizes(fact: &Fact) -> Result<Array> {
    let Some(dims) = fact.dims() else { return constant(-1) };
    constant_of(DType::I32, dims.iter().map(|dim| dim.value().unwrap_or(-1)).collect::<Vec<_>>())
}

/// Adds to a mask what `implied` makes of it, until that adds nothing.
fn settle(mut mask: Vec<bool>, implied: impl Fn(&[bool]) -> Vec<bool>) -> Vec<bool> {
    loop {
        let grown: Vec<_> = mask.iter().zip(implied(&mask)).map(|(&old, new)| old || new).collect();
        if grown == mask {
            return mask;
        }
        mask = grown;
    }
}
