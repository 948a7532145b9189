//! Ops that make matrices from their diagonals, and read or replace the diagonals.

use tenrill_graph::prelude::*;

use crate::edit::{Edit, Edited};
use crate::operands::{self, exceeds};
use crate::strided::filled;
use crate::ungather::moved;

macro_rules! from_band {
    () => {
        "(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T) -> (output: T) where T: type"
    };
}

macro_rules! to_band {
    () => {
        "(input: T, k: int32, padding_value: T) -> (diagonal: T) where T: type"
    };
}

macro_rules! set_band {
    () => {
        "(input: T, diagonal: T, k: int32) -> (output: T) where T: type"
    };
}

macro_rules! aligned {
    ($signature:expr) => {
        concat!($signature, "; align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'")
    };
}

pub const OPS: &[OpType] = &[
    op!("MatrixDiag", "(diagonal: T) -> (output: T) where T: type", |node| MatrixDiag(Alignment::new(node)?))
        .gradient(|b| gradients![b => call!("MatrixDiagPart", b.grad())]),
    op!("MatrixDiagV2", from_band!(), |node| MatrixDiag(Alignment::new(node)?))
        .gradient(|b| from_band_gradients(b, "MatrixDiagPartV2")),
    op!("MatrixDiagV3", aligned!(from_band!()), |node| MatrixDiag(Alignment::new(node)?))
        .gradient(|b| from_band_gradients(b, "MatrixDiagPartV3")),
    op!("MatrixDiagPart", "(input: T) -> (diagonal: T) where T: type", |node| MatrixDiagPart(Alignment::new(node)?))
        .gradient(|b| gradients![b => into_matrices(b, "MatrixDiagV2", &constant(0)?)]),
    op!("MatrixDiagPartV2", to_band!(), |node| MatrixDiagPart(Alignment::new(node)?))
        .gradient(|b| gradients![b => into_matrices(b, "MatrixDiagV2", b.input(1)), (), moved(b, 2, 0)]),
    op!("MatrixDiagPartV3", aligned!(to_band!()), |node| MatrixDiagPart(Alignment::new(node)?))
        .gradient(|b| gradients![b => into_matrices(b, "MatrixDiagV3", b.input(1)), (), moved(b, 2, 0)]),
    op!("MatrixSetDiag", "(input: T, diagonal: T) -> (output: T) where T: type", |node| SetBand::op(node)?)
        .gradient(|b| set_band_gradients(b, "MatrixDiagPartV2", &constant(0)?)),
    op!("MatrixSetDiagV2", set_band!(), |node| SetBand::op(node)?)
        .gradient(|b| set_band_gradients(b, "MatrixDiagPartV2", b.input(2))),
    op!("MatrixSetDiagV3", aligned!(set_band!()), |node| SetBand::op(node)?)
        .gradient(|b| set_band_gradients(b, "MatrixDiagPartV3", b.input(2))),
];

fn set_band_gradients(b: &Backward, to_band: &'static str, diagonals: &Array) -> Result<Gradients> {
    let cleared = b.call("MatrixSetDiagV3").attr("align", b.get_or("align", "LEFT_LEFT")?);
    gradients![b =>
        cleared.input(b.grad()).input(b.input(1).zeros_like()).input(diagonals),
        b.call(to_band).input(b.grad()).input(diagonals).input(0),
    ]
}

fn from_band_gradients(b: &Backward, to_band: &'static str) -> Result<Gradients> {
    gradients![b => b.call(to_band).input(b.grad()).input(b.input(1)).input(0), (), (), (), moved(b, 4, 0)]
}

/// Matrices like the input, with the gradient on these diagonals.
fn into_matrices(b: &Backward, from_band: &'static str, diagonals: &Array) -> Result<Array> {
    let (rows, columns) = (b.input(0).dynamic_dim(-2), b.input(0).dynamic_dim(-1));
    b.call(from_band).input(b.grad()).input(diagonals).input(rows).input(columns).input(0).output()
}

/// The value of `num_rows` or `num_cols` that leaves the size to the op.
const UNSET: i64 = -1;

/// Whether short diagonals are padded at their start, above the main one and below it.
#[derive(Clone, Copy)]
struct Alignment {
    right_above: bool,
    right_below: bool,
}

impl Alignment {
    fn new(node: &Setup) -> Result<Self> {
        let align = node.get_or("align", "LEFT_LEFT")?;
        Ok(Self { right_above: align.starts_with("RIGHT"), right_below: align.ends_with("RIGHT") })
    }
}

/// A range of diagonals, numbered up from the main one. Packed, they are rows of one length, the highest first.
#[derive(Clone, Copy)]
struct Band {
    lowest: i64,
    highest: i64,
}

impl Band {
    const MAIN: Self = Self { lowest: 0, highest: 0 };

    fn new(k: &[i64]) -> Result<Self> {
        match *k {
            [k] => Ok(Self { lowest: k, highest: k }),
            [lowest, highest] if lowest <= highest => Ok(Self { lowest, highest }),
            _ => bail!("k must be one diagonal, or the lowest and the highest, but is {k:?}"),
        }
    }

    fn of_input(k: Option<&Tensor>) -> Result<Self> {
        let Some(k) = k else { return Ok(Self::MAIN) };
        ensure!(k.rank() <= 1, "k must be a scalar or a vector, but has shape {:?}", k.shape());
        Self::new(&k.integers()?)
    }

    fn of_facts(inputs: &[&Fact]) -> Result<Option<Self>> {
        inputs.get(1).map_or(Ok(Some(Self::MAIN)), |k| k.integers().map(|k| Self::new(&k)).transpose())
    }

    fn count(self) -> usize {
        self.highest.abs_diff(self.lowest) as usize + 1
    }

    /// The row and column at which the diagonal nearest the main one starts.
    fn corner(self) -> [Dim; 2] {
        [self.highest.min(0).saturating_neg(), self.lowest.max(0)].map(Dim::new)
    }

    /// Visits the offset of each element of the band among the packed diagonals, and among the matrices.
    fn visit(self, alignment: Alignment, packed: &[usize], matrices: &[usize], mut visit: impl FnMut(usize, usize)) {
        let (&[.., packed_len], [batch @ .., rows, columns]) = (packed, matrices) else { return };
        if packed_len == 0 || matrices.contains(&0) {
            return;
        }
        for matrix in 0..batch.iter().product() {
            for (slot, k) in (self.lowest..=self.highest).rev().enumerate() {
                let (row, column) = ((-k).max(0) as usize, k.max(0) as usize);
                let len = rows.saturating_sub(row).min(columns.saturating_sub(column));
                let right = if k > 0 { alignment.right_above } else { alignment.right_below };
                let start = (matrix * self.count() + slot) * packed_len + if right { packed_len - len } else { 0 };
                (0..len).for_each(|at| visit(start + at, (matrix * rows + row + at) * columns + column + at));
            }
        }
    }
}

/// A tensor of the padding value, which is the last input, or of zeros for the ops that have none.
fn padding(inputs: &Inputs, shape: &[Dim], pool: Pool) -> Result<Tensor> {
    let value = inputs.iter().skip(1).next_back();
    if let Some(value) = value {
        ensure!(value.len() == 1, "padding_value must be a single value, but has shape {:?}", value.shape());
    }
    filled(inputs[0].dtype(), &Dim::concrete(shape)?, value, pool)
}

struct MatrixDiag(Alignment);

impl MatrixDiag {
    fn shape(packed: &[Dim], band: Band, asked: [Dim; 2]) -> Result<Dims> {
        let (batch, len) = match (packed, band.count()) {
            ([batch @ .., len], 1) => (batch, *len),
            ([batch @ .., given, len], count) if given.merge(count.into()).is_some() => (batch, *len),
            (_, count) => bail!("shape {packed:?} does not hold {count} diagonals"),
        };
        let least = band.corner().map(|start| start + len);
        let size = match asked.map(|size| size == Dim::new(UNSET)) {
            [true, true] if least[0].same(least[1]) => least,
            [true, true] => [least[0].combine(least[1], |rows, columns| Some(rows.max(columns))); 2],
            // A size that is not known may turn out to be unset.
            _ if asked.contains(&Dim::UNKNOWN) => [Dim::UNKNOWN; 2],
            unset => [0, 1].map(|axis| if unset[axis] { least[axis] } else { asked[axis] }),
        };
        let too_small = (0..2).any(|axis| exceeds(least[axis], size[axis]) || operands::below(size[axis], 0));
        let too_large = (0..2).all(|axis| exceeds(size[axis], least[axis]));
        ensure!(!too_small && !too_large, "diagonals that span {least:?} do not fit matrices of shape {size:?}");
        Ok(batch.iter().copied().chain(size).collect())
    }
}

impl Op for MatrixDiag {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let (Some(packed), Some(band)) = (inputs[0].dims(), Band::of_facts(inputs)?) else { return Ok(facts![]) };
        let size = |fact: &&Fact| operands::known(fact, 0).map_or(Dim::UNKNOWN, |size| size[0]);
        let asked = [2, 3].map(|index| inputs.get(index).map_or(Dim::new(UNSET), size));
        Ok(facts![Fact::new(Self::shape(packed, band, asked)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (packed, band) = (&inputs[0], Band::of_input(inputs.iter().nth(1))?);
        let size = |index, name| inputs.iter().nth(index).map_or(Ok(UNSET), |size| operands::scalar(size, name));
        let asked = [size(2, "num_rows")?, size(3, "num_cols")?].map(Dim::new);
        let mut output = padding(inputs, &Self::shape(Dim::slice(packed.shape()), band, asked)?, host.pool())?;
        let shape = Shape::from_slice(output.shape());
        for_cell!(packed.dtype(), C => {
            let (source, target) = (packed.cells::<C>()?, output.cells_mut::<C>()?);
            band.visit(self.0, packed.shape(), &shape, |from, to| target[to].clone_from(&source[from]));
        });
        Ok(outputs![output])
    }
}

struct MatrixDiagPart(Alignment);

impl MatrixDiagPart {
    fn shape(matrices: &[Dim], band: Band) -> Result<Dims> {
        let [batch @ .., rows, columns] = matrices else { bail!("expected matrices, got shape {matrices:?}") };
        for k in [band.lowest, band.highest].into_iter().filter(|&k| k != 0) {
            let size = if k < 0 { rows } else { columns }.value();
            ensure!(size.is_none_or(|size| k.saturating_abs() < size), "shape {matrices:?} has no diagonal {k}");
        }
        let [row, column] = band.corner();
        let (height, width) = (*rows - row, *columns - column);
        let len = if height.same(width) { height } else { height.combine(width, |a, b| Some(a.min(b))) };
        let count = (band.count() > 1).then(|| band.count().into());
        Ok(batch.iter().copied().chain(count).chain([len]).collect())
    }
}

impl Op for MatrixDiagPart {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let known = inputs[0].dims().zip(Band::of_facts(inputs)?);
        known.into_iter().map(|(matrices, band)| Self::shape(matrices, band).map(Fact::new)).collect()
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (matrices, band) = (&inputs[0], Band::of_input(inputs.iter().nth(1))?);
        let mut output = padding(inputs, &Self::shape(Dim::slice(matrices.shape()), band)?, host.pool())?;
        let shape = Shape::from_slice(output.shape());
        for_cell!(matrices.dtype(), C => {
            let (source, target) = (matrices.cells::<C>()?, output.cells_mut::<C>()?);
            band.visit(self.0, &shape, matrices.shape(), |to, from| target[to].clone_from(&source[from]));
        });
        Ok(outputs![output])
    }
}

/// Takes packed diagonals, and which they are.
struct SetBand(Alignment);

impl SetBand {
    fn op(node: &Setup) -> Result<Edited> {
        Ok(Edited::new(Self(Alignment::new(node)?)))
    }
}

impl Edit for SetBand {
    fn apply(&self, matrices: &mut Tensor, operands: &[&Tensor], _: Pool) -> Result<()> {
        let (packed, band) = (operands[0], Band::of_input(operands.get(1).copied())?);
        let shape = Shape::from_slice(matrices.shape());
        let (expected, given) = (MatrixDiagPart::shape(Dim::slice(&shape), band)?, Dim::slice(packed.shape()));
        ensure!(*expected == *given, "these diagonals of {shape:?} have shape {expected:?}, not {given:?}");
        for_cell!(packed.dtype(), C => {
            let (source, target) = (packed.cells::<C>()?, matrices.cells_mut::<C>()?);
            band.visit(self.0, packed.shape(), &shape, |from, to| target[to].clone_from(&source[from]));
        });
        Ok(())
    }
}
