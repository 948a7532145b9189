//! Products of matrices, and of batches of them.

use tenrill_dense::{Epilogue, Matrix, MatrixMut, Number, matmul, matmul_generic};
use tenrill_graph::prelude::*;
use tenrill_ops_array::transpose;
use tenrill_ops_math::cast;
use tenrill_tensor::MAX_RANK;

use crate::linear::{Linear, float_weights};
use crate::{Equation, Product};

macro_rules! batched {
    ($arguments_and_types:literal) => {
        concat!(
            $arguments_and_types,
            "; adj_x: bool = false; adj_y: bool = false; grad_x: bool = false; grad_y: bool = false"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "MatMul",
        "(a: T, b: T) -> (product: T) where transpose_a: bool = false; transpose_b: bool = false; \
         T: {floats, unsigned, indices, complex}; grad_a: bool = false; grad_b: bool = false",
        |node| MatMul {
            batch: Batch::None,
            ..MatMul::new(node.get("T")?, [node.get("transpose_a")?, node.get("transpose_b")?])
        }
    )
    .gradient(|b| {
        let flipped = [b.get("transpose_a")?, b.get("transpose_b")?];
        b.each(|index| factor_gradient(MATRICES, index, flipped, b.grad()?, b.input(1 - index).conj()?))
    }),
    op!("BatchMatMul", batched!("(x: T, y: T) -> (output: T) where T: {floats, indices, complex}"), |node| MatMul {
        batch: Batch::Equal,
        ..MatMul::of_adjoints(node, "T")?
    })
    .gradient(|b| b.each(|index| batch_gradient(b, index))),
    op!(
        "BatchMatMulV2",
        batched!("(x: T, y: T) -> (output: T) where T: {floats, unsigned, indices, complex, int16}"),
        |node| MatMul::of_adjoints(node, "T")?
    )
    .gradient(|b| b.each(|index| batch_gradient(b, index))),
    op!(
        "BatchMatMulV3",
        batched!(
            "(x: Ta, y: Tb) -> (output: Tout) where Ta: {floats, signed, complex, uint8}; \
             Tb: {floats, signed, complex, uint8}; Tout: {floats, indices, complex, int16}"
        ),
        |node| MatMul { mixed: node.get::<DType>("Ta")? != node.get("Tout")?, ..MatMul::of_adjoints(node, "Tout")? }
    )
    .gradient(|b| b.each(|index| batch_gradient(b, index))),
];

/// An op that multiplies, and its attrs that flip each operand.
type Multiplication = [&'static str; 3];

const MATRICES: Multiplication = ["MatMul", "transpose_a", "transpose_b"];
const BATCHES: Multiplication = ["BatchMatMulV2", "adj_x", "adj_y"];

/// The gradient of the operand at `index`, from that of the product and from the other operand.
fn factor_gradient(
    [op, flip_left, flip_right]: Multiplication,
    index: usize,
    flipped: [bool; 2],
    gradient: Array,
    other: Array,
) -> Result<Array> {
    let mut operands = [(gradient, flipped[index]), (other, flipped[0] == flipped[1])];
    if flipped[index] == (index == 0) {
        operands.reverse();
    }
    let [(left, is_left_flipped), (right, is_right_flipped)] = operands;
    call!(op, left, right).attr(flip_left, is_left_flipped).attr(flip_right, is_right_flipped).output()
}

fn batch_gradient(b: &Backward, index: usize) -> Result<Array> {
    let (own, flipped, mut gradient) = (b.input(index), [b.get::<bool>("adj_x")?, b.get("adj_y")?], b.grad()?);
    let mut other = b.input(1 - index).cast(gradient.dtype())?;
    // Weights that the whole batch shares take one product of all its rows, and no sum.
    if index == 1
        && own.rank() == Some(2)
        && !flipped[0]
        && let [Some(inner @ 1..), Some(columns @ 1..)] =
            [&other, b.output(0)].map(|array| array.fact().dim(-1).value())
    {
        (other, gradient) = (other.reshape([-1, inner])?, gradient.reshape([-1, columns])?);
    }
    factor_gradient(BATCHES, index, flipped, gradient, other)?.sum_like(own)?.cast(own.dtype())
}

/// What the operands may have before their last two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    None,
    Equal,
    Broadcast,
}

#[derive(Clone, Copy, Debug)]
pub struct MatMul {
    /// That of the result, to which the operands are converted.
    pub dtype: DType,
    /// Whether each operand has its last two axes swapped.
    pub transposed: [bool; 2],
    /// Whether a transposed operand is conjugated too.
    pub conjugate: bool,
    pub batch: Batch,
    /// Whether the left operand has another dtype than the result.
    pub mixed: bool,
}

/// An operand's batch, rows and columns, once it is transposed.
fn split<T: Copy>(dims: &[T], transposed: bool) -> Option<(&[T], T, T)> {
    let (batch, &[rows, cols]) = dims.split_last_chunk()?;
    Some(if transposed { (batch, cols, rows) } else { (batch, rows, cols) })
}

impl MatMul {
    pub fn new(dtype: DType, transposed: [bool; 2]) -> Self {
        Self { dtype, transposed, conjugate: false, batch: Batch::Broadcast, mixed: false }
    }

    fn of_adjoints(node: &Setup, dtype: &str) -> Result<Self> {
        Ok(Self { conjugate: true, ..Self::new(node.get(dtype)?, [node.get("adj_x")?, node.get("adj_y")?]) })
    }

    fn shape(&self, left: &[Dim], right: &[Dim]) -> Result<Dims> {
        let wrong = |rule| error!("cannot multiply {left:?} by {right:?} (transposed: {:?}): {rule}", self.transposed);
        let operands = split(left, self.transposed[0]).zip(split(right, self.transposed[1]));
        let ((left_batch, rows, depth), (right_batch, right_rows, cols)) =
            operands.ok_or_else(|| wrong("each needs two axes"))?;
        depth.merge(right_rows).ok_or_else(|| wrong("the sizes to sum over differ"))?;
        let mut dims = match self.batch {
            Batch::None if left.len() == 2 && right.len() == 2 => return Ok(Dims::from_slice(&[rows, cols])),
            Batch::None => return Err(wrong("both must be matrices")),
            Batch::Equal => (left_batch.iter().zip(right_batch).map(|(a, &b)| a.merge(b)).collect::<Option<Dims>>())
                .filter(|_| left.len() == right.len())
                .ok_or_else(|| wrong("the batches differ"))?,
            Batch::Broadcast => Dim::broadcast(left_batch, right_batch)?,
        };
        dims.extend([rows, cols]);
        Ok(dims)
    }

    /// The same product of real numbers, as Einsum would have it. There the batches always broadcast.
    pub fn equation(&self) -> Option<Equation> {
        let [left, right] =
            [(["ik", "ki"], 0), (["kj", "jk"], 1)].map(|(forms, side)| forms[usize::from(self.transposed[side])]);
        Equation::parse(&format!("...{left},...{right}->...ij"), 2).ok()
    }

    /// The same product with the right operand as weights, if that is one float32 matrix.
    pub fn as_linear(&self, inputs: &[&Fact]) -> Option<Linear> {
        let weights =
            float_weights(inputs).filter(|_| self.dtype == DType::F32 && !self.mixed && !self.transposed[0])?;
        let (batch, depth, cols) = split(weights.shape(), self.transposed[1])?;
        let leading = match self.batch {
            Batch::Broadcast if batch.is_empty() => 1..=MAX_RANK,
            Batch::Broadcast if weights.len() == depth * cols && inputs[0].rank()? >= weights.rank() => 1..=MAX_RANK,
            _ if batch.is_empty() => 1..=1,
            _ => return None,
        };
        Some(Linear { leading, ..Linear::new(&[depth], &[cols], self.transposed[1]) })
    }

    pub(crate) fn multiply(&self, pool: Pool, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let shape = Dim::concrete(&self.shape(Dim::slice(left.shape()), Dim::slice(right.shape()))?)?;
        if left.is_empty() || right.is_empty() {
            return Tensor::zeros(self.dtype, &shape);
        }
        let wide = if matches!(self.dtype, DType::F16 | DType::BF16) { DType::F32 } else { self.dtype };
        let mut out = Tensor::allocate(wide, &shape)?;
        if [left.dtype(), right.dtype(), self.dtype] == [DType::F32; 3] {
            multiply_floats(pool, [left, right], self.transposed, &mut out)?;
            return Ok(out);
        }
        let (left, right) = (cast(left.clone(), wide, pool)?, cast(right.clone(), wide, pool)?);
        if wide == DType::F32 {
            multiply_floats(pool, [&left, &right], self.transposed, &mut out)?;
            return cast(out, self.dtype, pool);
        }
        let operands = [&self.upright(pool, left, 0)?, &self.upright(pool, right, 1)?];
        // Signed integers wrap as unsigned ones do.
        match (wide, wide.size()) {
            (DType::F64, _) => multiply_numbers::<f64>(pool, operands, &mut out),
            (DType::Complex64, _) => multiply_numbers::<Complex32>(pool, operands, &mut out),
            (DType::Complex128, _) => multiply_numbers::<Complex64>(pool, operands, &mut out),
            (_, 1) => multiply_numbers::<u8>(pool, operands, &mut out),
            (_, 2) => multiply_numbers::<u16>(pool, operands, &mut out),
            (_, 4) => multiply_numbers::<u32>(pool, operands, &mut out),
            _ => multiply_numbers::<u64>(pool, operands, &mut out),
        }?;
        Ok(out)
    }

    /// One operand, with its transposition carried out.
    fn upright(&self, pool: Pool, operand: Tensor, index: usize) -> Result<Tensor> {
        if !self.transposed[index] {
            return Ok(operand);
        }
        let mut order: Shape = (0..operand.rank()).collect();
        order.swap(operand.rank() - 2, operand.rank() - 1);
        let mut operand = transpose(&operand, &order, pool)?;
        match operand.dtype() {
            DType::Complex64 if self.conjugate => {
                operand.values_mut()?.iter_mut().for_each(|z| *z = Complex32::conj(z))
            }
            DType::Complex128 if self.conjugate => {
                operand.values_mut()?.iter_mut().for_each(|z| *z = Complex64::conj(z))
            }
            _ => {}
        }
        Ok(operand)
    }
}

/// The products that make up a batch. None is empty.
struct Products<'a> {
    batches: [&'a [usize]; 2],
    count: usize,
    rows: usize,
    depth: usize,
    cols: usize,
}

impl<'a> Products<'a> {
    fn new(operands: [&'a Tensor; 2], transposed: [bool; 2], out: &Tensor) -> Self {
        let [(left, rows, depth), (right, _, cols)] =
            [0, 1].map(|index| split(operands[index].shape(), transposed[index]).expect("the shapes were checked"));
        // Under one right matrix, the left ones are just more rows.
        if !transposed[0] && operands[1].len() == depth * cols {
            return Self { batches: [&[], &[]], count: 1, rows: out.len() / cols, depth, cols };
        }
        Self { batches: [left, right], count: out.len() / (rows * cols), rows, depth, cols }
    }

    /// Which matrix of each operand goes into product `index`.
    fn matrices(&self, mut index: usize) -> [usize; 2] {
        let (mut positions, mut strides) = ([0; 2], [1; 2]);
        for axis in 0..self.batches[0].len().max(self.batches[1].len()) {
            let sizes = self.batches.map(|batch| batch.iter().nth_back(axis).copied().unwrap_or(1));
            let size = sizes[0].max(sizes[1]);
            for side in [0, 1].into_iter().filter(|&side| sizes[side] > 1) {
                positions[side] += index % size * strides[side];
                strides[side] *= size;
            }
            index /= size;
        }
        positions
    }

    fn run<T: Send + Sync>(
        &self,
        pool: Pool,
        [left, right]: [&[T]; 2],
        out: &mut [T],
        product: impl Fn(Pool, &[T], &[T], &mut [T]) + Sync,
    ) {
        let (left_len, right_len, len) = (self.rows * self.depth, self.depth * self.cols, self.rows * self.cols);
        let run = |pool, first: usize, out: &mut [T]| {
            for (index, out) in (first..).zip(out.chunks_exact_mut(len)) {
                let [a, b] = self.matrices(index);
                product(pool, &left[a * left_len..][..left_len], &right[b * right_len..][..right_len], out);
            }
        };
        // Whole products go to threads when there are enough to go round evenly.
        if self.count.is_multiple_of(pool.threads()) || self.count >= 8 * pool.threads() {
            let cycles = self.count.saturating_mul(100 + len.saturating_mul(self.depth) / 16);
            pool.rows(out, len, cycles, &|products, out| run(Pool::SERIAL, products.start, out));
        } else {
            run(pool, 0, out);
        }
    }
}

/// A matrix of this size once it is transposed.
pub(crate) fn matrix(values: &[f32], rows: usize, cols: usize, transposed: bool) -> Matrix<'_> {
    if transposed { Matrix::new(values, cols, rows).transposed() } else { Matrix::new(values, rows, cols) }
}

fn multiply_floats(pool: Pool, operands: [&Tensor; 2], transposed: [bool; 2], out: &mut Tensor) -> Result<()> {
    let products @ Products { rows, depth, cols, .. } = Products::new(operands, transposed, out);
    products.run(pool, [operands[0].values()?, operands[1].values()?], out.values_mut()?, |pool, left, right, out| {
        let (left, right) = (matrix(left, rows, depth, transposed[0]), matrix(right, depth, cols, transposed[1]));
        matmul(pool, left, right, MatrixMut::new(out, rows, cols), &Epilogue::default());
    });
    Ok(())
}

fn multiply_numbers<T: Number + Cell>(pool: Pool, operands: [&Tensor; 2], out: &mut Tensor) -> Result<()> {
    let products = Products::new(operands, [false; 2], out);
    products.run(pool, [operands[0].cells()?, operands[1].cells()?], out.cells_mut()?, |pool, left, right, out| {
        matmul_generic::<T>(pool, left, right, out, products.cols);
    });
    Ok(())
}

/// Only for two float32 matrices.
impl Product for MatMul {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &crate::Epilogue) -> Result<Outputs> {
        let shape = Dim::concrete(&self.shape(Dim::slice(inputs[0].shape()), Dim::slice(inputs[1].shape()))?)?;
        let (rows, cols) = (shape[0], shape[1]);
        Ok(outputs![epilogue.fill(inputs, &shape, cols, |inputs, out, epilogue| {
            let depth = inputs[0].len() / rows;
            let left = matrix(inputs[0].values()?, rows, depth, self.transposed[0]);
            let right = matrix(inputs[1].values()?, depth, cols, self.transposed[1]);
            matmul(pool, left, right, MatrixMut::new(out, rows, cols), epilogue);
            Ok(())
        })?])
    }
}

impl Op for MatMul {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(match (self.batch, inputs[0].dims(), inputs[1].dims()) {
            (Batch::None, ..) => facts![Fact::new(self.shape(&inputs[0].ranked::<2>()?, &inputs[1].ranked::<2>()?)?)],
            (_, Some(left), Some(right)) => facts![Fact::new(self.shape(left, right)?)],
            _ => facts![],
        })
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![self.multiply(host.pool(), &inputs[0], &inputs[1])?])
    }

    fn prepare(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<Prepared>> {
        self.as_linear(inputs).map_or(Ok(None), |linear| linear.prepare(inputs, packer))
    }

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let (left, right) = (Dim::slice(inputs[0].shape()), Dim::slice(inputs[1].shape()));
        let sizes = self.shape(left, right).ok().zip(split(left, self.transposed[0]));
        sizes.and_then(|(shape, (.., depth))| (Dim::product(&shape) * depth).size()).unwrap_or(0)
    }
}
