//! The resource that keeps a position in a dataset from one run to the next.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Weak;

use parking_lot::{Mutex, ReentrantMutex};
use rustc_hash::FxHashMap;
use tenrill_graph::Handle;
use tenrill_graph::prelude::*;
use tenrill_ops_state::collection::optional::Optional;
use tenrill_proto::NameAttrList;
use tenrill_tensor::Object;

use crate::dataset::{Cursor, Dataset, Next, Structure};
use crate::node::{DELETE, Given, Job, Node, manage, resource, structure, with_deleter};

const NAMED: &str =
    concat!("() -> (handle: resource) where shared_name: string; container: string; ", structure!(), "; stateful");
const ANONYMOUS: &str = concat!("() -> (handle: resource) where ", structure!(), "; stateful");
const GET_NEXT: &str =
    concat!("(iterator: resource) -> (components: ...output_types) where ", structure!(), "; stateful");
const FROM_STRING: &str = "(string_handle: string) -> (resource_handle: resource) where \
                           output_types: list(type) >= 0 = []; output_shapes: list(shape) >= 0 = []; stateful";

pub const OPS: &[OpType] = &[
    op!("Iterator", NAMED, |node| named(node)?),
    op!("IteratorV2", NAMED, |node| named(node)?),
    manage!("AnonymousIterator", ANONYMOUS, Reads, |given, _| Ok(outputs![resource(Position::new(given.structure()))])),
    manage!("AnonymousIteratorV3", ANONYMOUS, Reads, |given, _| {
        Ok(outputs![resource(Position::new(given.structure()))])
    }),
    manage!(
        "AnonymousIteratorV2",
        concat!("() -> (handle: resource, deleter: variant) where ", structure!(), "; stateful"),
        Reads,
        |given, _| with_deleter(Position::new(given.structure()))
    ),
    op!(
        "OneShotIterator",
        concat!(
            "() -> (handle: resource) where dataset_factory: func; ",
            structure!(),
            "; container: string = ''; shared_name: string = ''; stateful"
        ),
        |node| OneShot { handle: named(node)?, factory: node.get("dataset_factory")? }
    ),
    manage!("MakeIterator", "(dataset: variant, iterator: resource) -> () where stateful", Writes, |given, _| {
        let (dataset, position) = (given.input()?, given.inputs[1].object::<Position>()?);
        position.with(|cursor| position.start(cursor, &dataset)).map(|()| outputs![])
    }),
    manage!("DeleteIterator", DELETE, Writes, |given, _| {
        given.inputs[0].object::<Position>()?.with(|cursor| Ok(cursor.take())).map(|_| outputs![])
    }),
    op!("IteratorGetNext", GET_NEXT, |node| Node::new(node, Job::Consume(get_next))?),
    op!("IteratorGetNextSync", GET_NEXT, |node| Node::new(node, Job::Consume(get_next))?),
    op!(
        "IteratorGetNextAsOptional",
        concat!("(iterator: resource) -> (optional: variant) where ", structure!(), "; stateful"),
        |node| Node::new(
            node,
            Job::Consume(|given, host| {
                Ok(outputs![Optional(next(given, host)?.unwrap_or_default().into_vec()).into_variant()])
            })
        )?
    ),
    op!("IteratorToStringHandle", "(resource_handle: resource) -> (string_handle: string) where stateful", |node| {
        Rename { names: Names::of(node)?, expected: None }
    }),
    op!("IteratorFromStringHandle", FROM_STRING, |node| Rename::from_string(node)?),
    op!("IteratorFromStringHandleV2", FROM_STRING, |node| Rename::from_string(node)?),
];

struct Position {
    structure: Structure,
    cursor: ReentrantMutex<RefCell<Option<Cursor>>>,
    name: std::sync::OnceLock<ByteString>,
}

impl Position {
    fn new(structure: &Structure) -> Self {
        Self { structure: structure.clone(), cursor: ReentrantMutex::default(), name: <_>::default() }
    }

    /// Other threads wait for their turn. This one would wait for itself.
    fn with<R>(&self, use_cursor: impl FnOnce(&mut Option<Cursor>) -> Result<R>) -> Result<R> {
        let turn = self.cursor.lock();
        let busy = |_| error!(FailedPrecondition, "an iterator cannot be used by its own dataset");
        use_cursor(&mut *turn.try_borrow_mut().map_err(busy)?)
    }

    fn start(&self, cursor: &mut Option<Cursor>, dataset: &Dataset) -> Result<()> {
        self.structure.check_agrees(&dataset.structure)?;
        *cursor = Some(dataset.open());
        Ok(())
    }
}

fn named(node: &Setup) -> Result<Handle> {
    let structure = Structure::declared(node)?;
    Handle::new(node, move |_| Position::new(&structure))
}

fn next(given: &Given, host: &dyn Host) -> Next {
    let next = given.inputs[0].object::<Position>()?.with(|cursor| match cursor {
        Some(cursor) => cursor.next(host),
        None => bail!(FailedPrecondition, "the iterator has no dataset: run its initializer first"),
    })?;
    next.iter().try_for_each(|element| given.structure().check(element))?;
    Ok(next)
}

fn get_next(given: &Given, host: &dyn Host) -> Result<Outputs> {
    next(given, host)?.ok_or_else(|| error!(OutOfRange, "End of sequence"))
}

/// An iterator that makes its own dataset when it first runs.
struct OneShot {
    handle: Handle,
    factory: NameAttrList,
}

impl Op for OneShot {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let handles = self.handle.run(inputs, host)?;
        let position = handles[0].object::<Position>()?;
        position.with(|cursor| match cursor {
            Some(_) => Ok(()),
            None => match &host.call(&self.factory, &[])?[..] {
                [variant] => position.start(cursor, Dataset::of(variant)?),
                results => bail!("{} returns {} tensors, not one dataset", self.factory.name, results.len()),
            },
        })?;
        Ok(handles)
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn calls_functions(&self) -> bool {
        true
    }
}

/// The iterators of a session that were given names, and how many ever were.
#[derive(Default)]
struct Names(Mutex<(u64, FxHashMap<ByteString, WeakResource>)>);

type WeakResource = Weak<dyn Any + Send + Sync>;

impl Names {
    fn of(node: &Setup) -> Result<Arc<Self>> {
        node.resources.get_or_create("", "", "", || Ok(Self::default()))
    }

    fn add(&self, object: &Object) -> ByteString {
        let (count, known) = &mut *self.0.lock();
        *count += 1;
        let name = ByteString::from_vec(format!("iterator {count}").into());
        known.retain(|_, iterator| iterator.strong_count() > 0);
        known.extend(object.iter().map(|object| (name.clone(), Arc::downgrade(object))));
        name
    }
}

/// Turns a handle into a string that can be fed, or back.
struct Rename {
    names: Arc<Names>,
    expected: Option<Structure>,
}

impl Rename {
    fn from_string(node: &Setup) -> Result<Self> {
        let dtypes: Vec<DType> = node.get("output_types")?;
        // Either list may be left out.
        let shapes = node.get::<Vec<PartialShape>>("output_shapes")?.into_iter();
        let components = dtypes.into_iter().zip(shapes.chain(std::iter::repeat(PartialShape::UNKNOWN)));
        let expected = Some(Structure(components.collect())).filter(|expected| !expected.0.is_empty());
        Ok(Self { names: Names::of(node)?, expected })
    }
}

impl Op for Rename {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        inputs[0].dims::<0>()?;
        if inputs[0].dtype() == DType::Resource {
            let object = &inputs[0].cells::<Object>()?[0];
            let name = inputs[0].object::<Position>()?.name.get_or_init(|| self.names.add(object));
            return Ok(outputs![Tensor::string(name)]);
        }
        let name = inputs[0].item::<ByteString>()?;
        let object = self.names.0.lock().1.get(name).and_then(Weak::upgrade);
        let object = object.ok_or_else(|| error!("\"{}\" names no iterator of this session", name.escape_ascii()))?;
        let handle = Tensor::from_object(DType::Resource, object);
        let structure = &handle.object::<Position>()?.structure;
        self.expected.iter().try_for_each(|expected| expected.check_agrees(structure))?;
        Ok(outputs![handle])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}
