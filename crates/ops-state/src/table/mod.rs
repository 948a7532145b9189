//! Lookup tables. The older version of each op passes the table by reference, and the newer as a resource.

mod dense;
mod entries;
mod handle;
mod state;
mod text_file;

use dense::DenseTable;
use handle::{NewTable, shared};
use state::Table;
use tenrill_graph::prelude::*;
use text_file::InitializeFromTextFile;

macro_rules! anonymous {
    ($inputs:literal, $attrs:expr) => {
        concat!(
            "(",
            $inputs,
            ") -> (table_handle: resource) where key_dtype: type; value_dtype: type; ",
            $attrs,
            "stateful"
        )
    };
}

macro_rules! dense_attrs {
    () => {
        "value_shape: shape = []; initial_num_buckets: int = 131072; max_load_factor: float = 0.8; "
    };
}

/// Gives the two versions of each op: those that make a table, and then those that take one.
macro_rules! table_ops {
    (
        makers { $($maker:literal, $maker_attrs:literal, |$maker_node:pat_param| $make:expr;)* }
        users { $($user:literal, $rest:literal, $stateful:literal, |$user_node:pat_param| $use:expr;)* }
        $($other:expr),*
    ) => {&[
        $(
            op!($maker, table_ops!(@maker "", "ref string", $maker_attrs), |$maker_node| $make).no_gradient(),
            op!(concat!($maker, "V2"), table_ops!(@maker "", "resource", $maker_attrs), |$maker_node| $make)
                .no_gradient(),
        )*
        $(
            op!($user, concat!("(table_handle: ref string", $rest), |$user_node| $use).no_gradient(),
            op!(concat!($user, "V2"), concat!("(table_handle: resource", $rest, $stateful), |$user_node| $use)
                .no_gradient(),
        )*
        $($other),*
    ]};
    (@maker $inputs:literal, $handle:literal, $attrs:expr) => {
        concat!(
            "(", $inputs, ") -> (table_handle: ", $handle, ") where container: string = ''; shared_name: string = ''; ",
            "use_node_name_sharing: bool = false; key_dtype: type; value_dtype: type; ", $attrs, "stateful"
        )
    };
}

pub const OPS: &[OpType] = table_ops! {
    makers {
        "HashTable", "", |node| shared(node, false)?;
        "MutableHashTable", "", |node| shared(node, true)?;
        "MutableHashTableOfTensors", "value_shape: shape = []; ", |node| shared(node, true)?;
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
    }),
    op!("AnonymousHashTable", anonymous!("", ""), |node| NewTable::anonymous(node, false)?),
    op!("AnonymousMutableHashTable", anonymous!("", ""), |node| NewTable::anonymous(node, true)?),
    op!("AnonymousMutableHashTableOfTensors", anonymous!("", "value_shape: shape = []; "), |node| {
        NewTable::anonymous(node, true)?
    }),
    op!(
        "AnonymousMutableDenseHashTable",
        anonymous!("empty_key: key_dtype, deleted_key: key_dtype", dense_attrs!()),
        |node| NewTable::dense(node)?
    ),
    op!("MutableDenseHashTable", table_ops!(@maker "empty_key: key_dtype", "ref string", dense_attrs!()), |node| {
        NewTable::dense(node)?.once(node)?
    }).no_gradient(),
    op!(
        "MutableDenseHashTableV2",
        table_ops!(@maker "empty_key: key_dtype, deleted_key: key_dtype", "resource", dense_attrs!()),
        |node| NewTable::dense(node)?.once(node)?
    ).no_gradient()
};

/// What every kind of table does.
trait Lookup {
    /// Those of the keys and of the values.
    fn dtypes(&self) -> [DType; 2];
    fn len(&self) -> usize;
    fn find(&self, keys: &Tensor, default: &Tensor, pool: Pool) -> Result<Tensor>;
    /// Replaces the contents of a mutable table, or fills a fixed one.
    fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()>;
    fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()>;
    fn remove(&self, keys: &Tensor) -> Result<()>;
    fn export(&self) -> Result<Outputs>;

    fn check_dtypes(&self, key: DType, value: DType) -> Result<()> {
        let [key_dtype, value_dtype] = self.dtypes();
        let same = (key, value) == (key_dtype, value_dtype);
        ensure!(same, "the table maps {key_dtype} to {value_dtype}, not {key} to {value}");
        Ok(())
    }
}

#[inline]
fn table(handle: &Tensor) -> Result<&dyn Lookup> {
    match handle.object::<Table>() {
        Ok(table) => Ok(table),
        Err(error) => Ok(handle.object::<DenseTable>().map_err(|_| error)?),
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
        Ok(values_fact(inputs[0], inputs[1].dims()).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![table(&inputs[0])?.find(&inputs[1], &inputs[2], host.pool())?])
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
        Ok(outputs![Tensor::scalar(table(&inputs[0])?.len() as i64)])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Export(DType, DType);

impl Op for Export {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let values = values_fact(inputs[0], Some(&[Dim::UNKNOWN]));
        Ok(values.map_or(facts![], |values| facts![Fact::of_rank(1), values]))
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let table = table(&inputs[0])?;
        table.check_dtypes(self.0, self.1)?;
        table.export()
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Change(fn(&dyn Lookup, &Inputs) -> Result<()>);

impl Op for Change {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        self.0(table(&inputs[0])?, inputs)?;
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

fn initialize(_: &dyn Lookup, inputs: &Inputs) -> Result<()> {
    inputs[1].dims::<1>().context(|| "keys")?;
    fixed(&inputs[0])?.import(&inputs[1], &inputs[2])
}

fn fixed(handle: &Tensor) -> Result<&Table> {
    let table = handle.object::<Table>()?;
    ensure!(!table.layout.mutable, "a mutable table is filled by inserting or importing");
    Ok(table)
}

/// Fills a fixed table with a vector of keys and one of values, unless it was filled before.
pub fn initialize_with(handle: &Tensor, entries: &dyn Fn() -> Result<[Tensor; 2]>) -> Result<()> {
    let table = fixed(handle)?;
    if table.is_initialized() { Ok(()) } else { entries().and_then(|[keys, values]| table.import(&keys, &values)) }
}

/// Empties the table behind a handle, if it is one.
pub(crate) fn reset(handle: &Tensor) -> Option<Result<()>> {
    handle.object().ok().map(Table::reset)
}
