//! Lookup tables. The older version of each op passes the table by reference, and the newer as a resource.

mod entries;
mod state;
mod text_file;

use state::{Layout, Table};
use tenrill_graph::prelude::*;
use text_file::InitializeFromTextFile;

/// Gives the two versions of each op: those that make a table, and then those that take one.
macro_rules! table_ops {
    (
        makers { $($maker:literal, $maker_attrs:literal, |$maker_node:pat_param| $make:expr;)* }
        users { $($user:literal, $rest:literal, $stateful:literal, |$user_node:pat_param| $use:expr;)* }
        $($other:expr),*
    ) => {&[
        $(
            op!($maker, table_ops!(@maker "ref string", $maker_attrs), |$maker_node| $make),
            op!(concat!($maker, "V2"), table_ops!(@maker "resource", $maker_attrs), |$maker_node| $make),
        )*
        $(
            op!($user, concat!("(table_handle: ref string", $rest), |$user_node| $use),
            op!(concat!($user, "V2"), concat!("(table_handle: resource", $rest, $stateful), |$user_node| $use),
        )*
        $($other),*
    ]};
    (@maker $handle:literal, $attrs:literal) => {
        concat!(
            "() -> (table_handle: ", $handle, ") where container: string = ''; shared_name: string = ''; ",
            "use_node_name_sharing: bool = false; key_dtype: type; value_dtype: type; ", $attrs, "stateful"
        )
    };
}

pub const OPS: &[OpType] = table_ops! {
    makers {
        "HashTable", "", |node| Handle::new(node, false)?;
        "MutableHashTable", "", |node| Handle::new(node, true)?;
        "MutableHashTableOfTensors", "value_shape: shape = []; ", |node| Handle::new(node, true)?;
    }
    users {
        "LookupTableFind", ", keys: Tin, default_value: Tout) -> (values: Tout) where Tin: type; Tout: type",
            "; stateful", |_| Find;
        "LookupTableSize", ") -> (size: int64)", " where stateful", |_| Size;
        "LookupTableExport", ") -> (keys: Tkeys, values: Tvalues) where Tkeys: type; Tvalues: type",
            "; stateful", |node| Export(node.get("Tkeys")?, node.get("Tvalues")?);
        "LookupTableImport", ", keys: Tin, values: Tout) -> () where Tin: type; Tout: type",
            "; stateful", |_| Change(|table, inputs| table.import(&inputs[1], &inputs[2]));
        "LookupTableInsert", ", keys: Tin, values: Tout) -> () where Tin: type; Tout: type",
            "; stateful", |_| Change(|table, inputs| table.insert(&inputs[1], &inputs[2]));
        "InitializeTable", ", keys: Tkey, values: Tval) -> () where Tkey: type; Tval: type",
            "; stateful", |_| Change(initialize);
        "InitializeTableFromTextFile",
            ", filename: string) -> () where key_index: int >= -2; value_index: int >= -2; \
             vocab_size: int >= -1 = -1; delimiter: string = '\t'; offset: int = 0",
            "; stateful", |node| InitializeFromTextFile::new(node)?;
    }
    op!("LookupTableRemoveV2", "(table_handle: resource, keys: Tin) -> () where Tin: type; stateful", |_| {
        Change(|table, inputs| table.remove(&inputs[1]))
    })
};

struct Handle(Tensor);

impl Handle {
    fn new(node: &Setup, mutable: bool) -> Result<Self> {
        let value_shape = node.get_or("value_shape", PartialShape::of_rank(0))?;
        let layout = Layout {
            key_dtype: node.get("key_dtype")?,
            value_dtype: node.get("value_dtype")?,
            value_shape: value_shape.concrete().ok_or_else(|| error!("value_shape {value_shape:?} must be known"))?,
            mutable,
        };
        let path = if node.get("use_node_name_sharing")? { node.name } else { node.path };
        let table = Setup { path, ..*node }.shared(|name| Table::new(name, layout.clone()))?;
        ensure!(table.layout == layout, "the table exists with {:?}, not {layout:?}", table.layout);
        Ok(Self(Tensor::from_object(DType::Resource, table)))
    }
}

impl Op for Handle {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_constant(self.0.clone())])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![self.0.clone()])
    }
}

/// The shape of the values for keys of a given shape, if the table is known.
fn values_fact(handle: &Fact, keys: Option<&[Dim]>) -> Option<Fact> {
    let row = &handle.constant()?.object::<Table>().ok()?.layout.value_shape;
    Some(Fact::new(keys?.iter().chain(Dim::slice(row)).copied().collect::<Dims>()))
}

struct Find;

impl Op for Find {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let scalar_values = || (inputs[2].rank() == Some(0)).then(|| inputs[1].like());
        Ok(values_fact(inputs[0], inputs[1].dims()).or_else(scalar_values).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![inputs[0].object::<Table>()?.find(&inputs[1], &inputs[2], host.pool())?])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Size;

impl Op for Size {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(inputs[0].object::<Table>()?.len() as i64)])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Export(DType, DType);

impl Op for Export {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(1), values_fact(inputs[0], Some(&[Dim::UNKNOWN])).unwrap_or_default()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let table = inputs[0].object::<Table>()?;
        table.check_dtypes(self.0, self.1)?;
        table.export()
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Change(fn(&Table, &Inputs) -> Result<()>);

impl Op for Change {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        self.0(inputs[0].object()?, inputs)?;
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

fn initialize(table: &Table, inputs: &Inputs) -> Result<()> {
    ensure!(!table.layout.mutable, "a mutable table is filled by inserting or importing");
    inputs[1].dims::<1>().context(|| "keys")?;
    table.import(&inputs[1], &inputs[2])
}
