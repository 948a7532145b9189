//! Ops that turn a whole dataset into something else.

use tenrill_graph::prelude::*;
use tenrill_ops_state::table::initialize_with;

use crate::batch::stack_elements;
use crate::dataset::{Cardinality, Components, Dataset};
use crate::node::{Given, Job, Node, manage, structure};

pub const OPS: &[OpType] = &[
    manage!(
        "DatasetCardinality",
        "(input_dataset: variant) -> (cardinality: int64) where cardinality_options: string = ''",
        Reads,
        |given, _| Ok(outputs![Tensor::scalar(match given.input()?.len {
            Cardinality::Finite(len) => len.try_into().unwrap_or(i64::MAX),
            Cardinality::Infinite => -1,
            Cardinality::Unknown => -2,
        })])
    ),
    op!(
        "DatasetToSingleElement",
        concat!(
            "(dataset: variant) -> (components: ...output_types) where ",
            structure!(),
            "; metadata: string = ''; stateful"
        ),
        |node| Node::new(node, Job::Consume(single_element))?
    ),
    op!(
        "ReduceDataset",
        concat!(
            "(input_dataset: variant, initial_state: ...Tstate, other_arguments: ...Targuments) \
             -> (components: ...output_types) where f: func; Tstate: list(type) >= 1; Targuments: list(type) >= 0; ",
            structure!(),
            "; use_inter_op_parallelism: bool = true; metadata: string = ''; stateful"
        ),
        |node| Node::new(node, Job::Consume(reduce))?
    )
    .no_gradient(),
    op!("InitializeTableFromDataset", "(table_handle: resource, dataset: variant) -> () where stateful", |node| {
        Node::new(node, Job::Consume(initialize_table))?
    }),
];

fn single_element(given: &Given, host: &dyn Host) -> Result<Outputs> {
    let mut cursor = given.input()?.open();
    let element = cursor.next(host)?.ok_or_else(|| error!("the dataset is empty"))?;
    given.structure().check(&element)?;
    ensure!(cursor.next(host)?.is_none(), "the dataset has more than one element");
    Ok(element)
}

fn reduce(given: &Given, host: &dyn Host) -> Result<Outputs> {
    let (mut cursor, function) = (given.input()?.open(), given.function());
    let mut state: Components = given.list("initial_state").cloned().collect();
    while let Some(element) = cursor.next(host)? {
        let count = state.len();
        state.extend(element);
        state = function.call(state, host)?;
        ensure!(state.len() == count, "{} returns {} tensors, not {count}", function.name.name, state.len());
    }
    given.structure().check(&state)?;
    Ok(state)
}

fn initialize_table(given: &Given, host: &dyn Host) -> Result<Outputs> {
    let dataset = Dataset::of(&given.inputs[1])?;
    let structure = &dataset.structure;
    let (&[(key, _), (value, _)], true) = (&structure.0[..], structure.0.iter().all(|(_, shape)| shape.admits(&[])))
    else {
        bail!("each element must be a scalar key and a scalar value, not {structure}");
    };
    ensure!(dataset.len != Cardinality::Infinite, "a table cannot hold a dataset without end");
    initialize_with(&given.inputs[0], &|| {
        let elements = dataset.open().take(usize::MAX, host)?;
        elements.iter().try_for_each(|element| structure.check(element))?;
        match &stack_elements(&elements, &[], host.pool())?[..] {
            [keys, values] => Ok([keys.clone(), values.clone()]),
            _ => Ok([Tensor::allocate(key, &[0])?, Tensor::allocate(value, &[0])?]),
        }
    })?;
    Ok(outputs![])
}
