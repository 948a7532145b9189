//! The gradient rules. `^H` is the conjugate transpose, which `mul_h` and `h_mul` apply to one side of a product.

use tenrill_graph::array::{Arg, cond};
use tenrill_graph::prelude::*;

fn product(a: impl Into<Arg>, b: impl Into<Arg>, adjoints: [bool; 2]) -> Result<Array> {
    call!("BatchMatMulV2", a, b).attr("adj_x", adjoints[0]).attr("adj_y", adjoints[1]).output()
}

fn mul(a: impl Into<Arg>, b: impl Into<Arg>) -> Result<Array> {
    product(a, b, [false, false])
}

fn h_mul(a: impl Into<Arg>, b: impl Into<Arg>) -> Result<Array> {
    product(a, b, [true, false])
}

fn mul_h(a: impl Into<Arg>, b: impl Into<Arg>) -> Result<Array> {
    product(a, b, [false, true])
}

fn adjoint(a: &Array) -> Result<Array> {
    call!("Einsum").inputs([a]).attr("equation", "...ij->...ji").output()?.conj()
}

/// `A + A^H`.
fn hermitian(a: Array) -> Result<Array> {
    adjoint(&a) + &a
}

fn band(a: impl Into<Arg>, below: i64, above: i64) -> Result<Array> {
    call!("MatrixBandPart", a, below, above).output()
}

/// The lower triangle, with half the diagonal.
fn half_lower(a: &Array) -> Result<Array> {
    band(a, -1, 0)? - (band(a, 0, 0)? * 0.5)
}

fn diagonal(values: impl Into<Arg>) -> Result<Array> {
    call!("MatrixDiag", values).output()
}

/// Solves with a triangular matrix, or with its adjoint.
fn divide(a: &Array, lower: bool, adjoint: bool, b: impl Into<Arg>) -> Result<Array> {
    call!("MatrixTriangularSolve", a, b).attr("lower", lower).attr("adjoint", adjoint).output()
}

/// The columns from `start` on, up to `end` if there is one.
fn columns(a: &Array, start: &Array, end: Option<&Array>) -> Result<Array> {
    let end = end.map_or_else(|| a.dynamic_dim(-1), |end| Ok(end.clone()))?;
    a.gather(call!("Range", start, end, 1).output(), -1)
}

/// `1 / x`, but 0 for what is 0 or nearly so.
fn safe_reciprocal(x: &Array) -> Result<Array> {
    x / (x.square()? + 1e-20)
}

/// `1 / (values[j] - values[i])` at row `i` and column `j`.
fn reciprocal_gaps(values: &Array) -> Result<Array> {
    safe_reciprocal(&(values.expand_dims(-2)? - values.expand_dims(-1))?)
}

pub fn cholesky(b: &Backward) -> Result<Gradients> {
    let l = b.output(0);
    let left = divide(l, true, true, half_lower(&h_mul(l, b.grad())?))?;
    gradients![b => hermitian(divide(l, true, true, adjoint(&left))?)? * 0.5]
}

pub fn of_log_determinant(b: &Backward, gradient: Result<Array>) -> Result<Array> {
    gradient?.expand_dims(-1)?.expand_dims(-1)? * call!("MatrixInverse", b.input(0)).attr("adjoint", true).output()
}

pub fn inverse(b: &Backward) -> Result<Gradients> {
    let gradient = (-h_mul(b.output(0), mul_h(b.grad(), b.output(0)))?)?;
    gradients![b => if b.get("adjoint")? { adjoint(&gradient)? } else { gradient }]
}

pub fn solve(b: &Backward, op: &'static str) -> Result<Gradients> {
    let (is_adjoint, x) = (b.get::<bool>("adjoint")?, b.output(0));
    let of_rhs = call!(op, b.input(0), b.grad()).attr("adjoint", !is_adjoint).attrs_of(b.attrs).output()?;
    let of_matrix = || {
        let whole = (-if is_adjoint { mul_h(x, &of_rhs) } else { mul_h(&of_rhs, x) }?)?;
        match op {
            "MatrixSolve" => Ok(whole),
            _ if b.get("lower")? => band(whole, -1, 0),
            _ => band(whole, 0, -1),
        }
    };
    gradients![b => of_matrix()?.sum_like(b.input(0)), of_rhs.sum_like(b.input(1))]
}

pub fn least_squares(b: &Backward) -> Result<Gradients> {
    ensure!(b.get("fast")?, Unimplemented, "MatrixSolveLs has a gradient only when it is fast");
    let (a, rhs, x, g) = (b.input(0), b.input(1), b.output(0), &b.grad()?);
    let solve_regularized = |gram: Array, rhs: &Array| {
        let identity = band(gram.ones_like(), 0, 0)?;
        call!("MatrixSolve", gram + (identity * b.input(2).cast(a.dtype())), rhs).output()
    };
    let mut tall = |_| {
        let z = solve_regularized(h_mul(a, a)?, g)?;
        Ok(vec![(mul_h(rhs, &z)? - mul(a, hermitian(mul_h(x, &z)?)))?, mul(a, z)?])
    };
    let mut wide = |_| {
        let gram = mul_h(a, a)?;
        let (of_rhs, y) = (solve_regularized(gram.clone(), &mul(a, g)?)?, solve_regularized(gram, rhs)?);
        Ok(vec![(mul_h(y, g - h_mul(a, &of_rhs))? - mul_h(&of_rhs, x))?, of_rhs])
    };
    let both = cond(&a.dynamic_dim(-2)?.ge(a.dynamic_dim(-1))?, &mut tall, &mut wide)?;
    gradients![b => &both[0], &both[1]]
}

pub fn qr(b: &Backward) -> Result<Gradients> {
    let (a, q, r, of_r) = (b.input(0), b.output(0), b.output(1), b.grad_of(1)?);
    let is_not_tall = a.fact().dim(-2).size().zip(a.fact().dim(-1).size()).is_some_and(|(rows, cols)| rows <= cols);
    let has_spare_columns = b.get("full_matrices")? && !is_not_tall;
    ensure!(!has_spare_columns, Unimplemented, "Qr has no gradient with full_matrices, unless the matrix is wide");
    // The columns past the square part of a wide matrix change R alone.
    let (zero, side) = (constant(0)?, q.dynamic_dim(-1)?);
    let (square, of_square) = (columns(r, &zero, Some(&side))?, columns(&of_r, &zero, Some(&side))?);
    let of_rest = columns(&of_r, &side, None)?;
    let of_q = (b.grad_of(0)? + mul_h(columns(a, &side, None), &of_rest))?;
    let middle = hermitian(half_lower(&(mul_h(&square, of_square)? - h_mul(&of_q, q))?)?)?;
    let of_first = adjoint(&divide(&square, false, false, adjoint(&(of_q + mul(q, middle))?))?)?;
    gradients![b => Array::concat([of_first, mul(q, of_rest)?], -1)]
}

pub fn svd(b: &Backward) -> Result<Gradients> {
    if !b.get::<bool>("compute_uv")? {
        let [_, u, v] = call!("Svd", b.input(0)).outputs()?;
        return gradients![b => mul_h(u * b.grad()?.expand_dims(-2), v)];
    }
    let (s, zero, rank) = (b.output(0), constant(0)?, b.output(0).dynamic_dim(-1)?);
    // The columns of a full basis past the singular values are taken to turn only as they must to stay orthogonal.
    let thin = |index| -> Result<_> {
        let (all, of_all) = (b.output(index), b.grad_of(index)?);
        if !b.get::<bool>("full_matrices")? {
            return Ok((all.clone(), of_all));
        }
        let basis = columns(all, &zero, Some(&rank))?;
        let turn = mul(columns(all, &rank, None), h_mul(columns(&of_all, &rank, None), &basis));
        Ok((basis, (columns(&of_all, &zero, Some(&rank))? - turn)?))
    };
    let ((u, of_u), (v, of_v)) = (thin(1)?, thin(2)?);
    let (turn_u, turn_v) = (h_mul(&u, &of_u)?, h_mul(&v, &of_v)?);
    let (gaps, over_s) = (reciprocal_gaps(&s.square()?)?, safe_reciprocal(s)?.expand_dims(-2)?);
    let mut core = (hermitian((&gaps * &turn_u)?)? * s.expand_dims(-2))?;
    core = ((core + (hermitian((&gaps * &turn_v)?)? * s.expand_dims(-1)))? + diagonal(b.grad_of(0)))?;
    if s.dtype().is_complex() {
        let phases = |turn: &Array| band(turn - adjoint(turn), 0, 0);
        core = (core + (((phases(&turn_u)? - phases(&turn_v))? * 0.25)? * &over_s))?;
    }
    let outside = |basis: &Array, gradient: Array, turn: Array| (gradient - mul(basis, turn))? * &over_s;
    gradients![b => mul_h(mul(&u, core)? + outside(&u, of_u, turn_u), &v)? + mul_h(&u, outside(&v, of_v, turn_v))]
}

pub fn self_adjoint_eigen(b: &Backward) -> Result<Gradients> {
    let mut middle = diagonal(b.grad_of(0))?;
    let v = if b.get("compute_v")? {
        middle = (middle + (reciprocal_gaps(b.output(0))? * h_mul(b.output(1), b.grad_of(1))))?;
        b.output(1).clone()
    } else {
        call!("SelfAdjointEigV2", b.input(0)).all()?.remove(1)
    };
    gradients![b => half_lower(&hermitian(mul(&v, mul_h(middle, &v))?)?)]
}

pub fn eigen(b: &Backward) -> Result<Gradients> {
    let mut middle = diagonal(b.grad_of(0))?;
    let v = if b.get("compute_v")? {
        let (v, turn) = (b.output(1), h_mul(b.output(1), b.grad_of(1))?);
        let stretch = (hermitian(band(&turn, 0, 0)?)? * 0.5)?;
        middle = (middle + (reciprocal_gaps(b.output(0))?.conj()? * (turn - mul(h_mul(v, v), stretch))))?;
        v.clone()
    } else {
        call!("Eig", b.input(0)).attr("Tout", b.output(0).dtype()).all()?.remove(1)
    };
    gradients![b => call!("MatrixSolve", &v, mul_h(middle, &v)).attr("adjoint", true).output()?.cast(b.input(0).dtype())]
}

/// Moves the items along an axis toward its start by `step`, which is 1, 0 or -1, with a zero in the gap.
fn shifted(a: &Array, axis: i32, step: i32) -> Result<Array> {
    let size = a.dynamic_dim(axis)?;
    let sources = (call!("Range", 0, &size, 1).output()? + step)?;
    let exists = (sources.ge(0)? & sources.lt(size))?;
    let exists = if axis == -1 { exists } else { exists.expand_dims(-1)? };
    exists.select(call!("Roll", a, -step, axis).output(), 0)
}

/// The gradients of the diagonals, from the top, of a matrix whose product with `x` has this gradient.
fn of_diagonals(gradient: &Array, x: &Array) -> Result<Vec<Array>> {
    [1, 0, -1].into_iter().map(|step| (gradient * shifted(x, -2, step)?.conj())?.sum(-1)?.expand_dims(-2)).collect()
}

/// The diagonals of the adjoint.
fn adjoint_diagonals([above, main, below]: [&Array; 3]) -> Result<[Array; 3]> {
    Ok([shifted(below, -1, 1)?.conj()?, main.conj()?, shifted(above, -1, -1)?.conj()?])
}

pub fn tridiagonal_product(b: &Backward) -> Result<Gradients> {
    let diagonals = of_diagonals(&b.grad()?, b.input(3))?;
    let [above, main, below] = adjoint_diagonals([b.input(0), b.input(1), b.input(2)])?;
    gradients![b => &diagonals[0], &diagonals[1], &diagonals[2], call!("TridiagonalMatMul", above, main, below, b.grad())]
}

pub fn tridiagonal_solve(b: &Backward) -> Result<Gradients> {
    let row = |index: i32| b.input(0).gather([index], -2);
    let adjoint = Array::concat(adjoint_diagonals([&row(0)?, &row(1)?, &row(2)?])?, -2);
    let of_rhs = b.call("TridiagonalSolve").input(adjoint).input(b.grad()).output()?;
    gradients![b => -Array::concat(of_diagonals(&of_rhs, b.output(0))?, -2)?, &of_rhs]
}
