use tenrill_oracle::prelude::*;

fn product(op: &str, left: &[usize], right: &[usize]) -> Case {
    case(op).input(f32s(left)).input(f32s(right))
}

fn einsum(equation: &str, shapes: &[&[usize]]) -> Case {
    case("Einsum").inputs(shapes.iter().map(|shape| f32s(shape))).attr("equation", equation)
}

#[test]
fn matrices_of_every_dtype_either_way_round() {
    for (a, b) in [(false, false), (false, true), (true, false), (true, true)] {
        let (left, right) = (if a { [3, 5] } else { [5, 3] }, if b { [39, 3] } else { [3, 39] });
        let operands = |op| case(op).input(f32s(&left).range(0, 9)).input(f32s(&right).range(0, 9)).sweep("T");
        operands("MatMul").attr("transpose_a", a).attr("transpose_b", b).check();
        operands("BatchMatMulV2").attr("adj_x", a).attr("adj_y", b).check();
    }
    product("MatMul", &[70, 300], &[300, 130]).sweep_over("T", &[F32, F64, I32]).tolerance(1e-4).check();
    let narrow = case("BatchMatMulV3").input(random(I8, &[2, 3, 40])).input(random(U8, &[40, 2]).range(0, 255));
    narrow.attr("Tout", I32).check();
}

#[test]
fn batches_broadcast() {
    let shapes: [[&[usize]; 2]; 6] = [
        [&[2, 3, 4, 5], &[2, 3, 5, 2]],
        [&[2, 1, 4, 5], &[3, 5, 2]],
        [&[4, 5], &[3, 1, 5, 2]],
        [&[2, 3, 4, 5], &[5, 2]],
        [&[4, 5], &[1, 1, 5, 2]],
        [&[40, 30, 20], &[40, 20, 30]],
    ];
    for [left, right] in shapes {
        product("BatchMatMulV2", left, right).sweep_over("T", &[F32, F64]).check();
        product("BatchMatMul", left, right).agrees();
    }
    product("BatchMatMulV2", &[3, 5, 4], &[5, 2]).attr("adj_x", true).check();
}

#[test]
fn empty_and_wrong_operands() {
    for op in ["MatMul", "BatchMatMul", "BatchMatMulV2"] {
        product(op, &[0, 3], &[3, 2]).check();
        product(op, &[2, 0], &[0, 2]).check();
        product(op, &[2, 3], &[3, 0]).check();
        product(op, &[2, 3], &[2, 3]).fails();
        product(op, &[3], &[3, 2]).fails();
        product(op, &[2, 3], &[3]).fails();
    }
    product("MatMul", &[1, 2, 3], &[3, 2]).fails();
    product("BatchMatMulV2", &[0, 2, 3], &[1, 3, 2]).check();
    product("BatchMatMulV2", &[2, 2, 3], &[3, 3, 2]).fails();
}

#[test]
fn einsum_of_random_equations() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..120 {
        let mut labels =
            |from: &[u8]| -> Vec<u8> { (0..rng.usize(..5)).filter_map(|_| rng.choice(from).copied()).collect() };
        let operands = [labels(b"abcde"), labels(b"abcde")];
        let output = labels(&operands.concat());
        let shapes = operands
            .each_ref()
            .map(|labels| labels.iter().map(|&label| usize::from(label - b'a') + 1).collect::<Vec<_>>());
        let equation = [&operands[0][..], b",", &operands[1], b"->", &output].concat();
        einsum(str::from_utf8(&equation).unwrap(), &[&shapes[0], &shapes[1]]).tolerance(1e-4).check();
    }
}

#[test]
fn einsum_of_layers_and_ellipses() {
    einsum("abc,cde->abde", &[&[2, 3, 4], &[4, 5, 6]]).check();
    einsum("abcd,ecd->abe", &[&[2, 3, 4, 5], &[6, 4, 5]]).check();
    einsum("...c,cd->...d", &[&[2, 3, 4], &[4, 5]]).check();
    einsum("i...j,...jk->k...i", &[&[2, 3, 1, 4], &[5, 4, 6]]).check();
    einsum("...,...->...", &[&[2, 1], &[3]]).check();
    einsum("iij->j", &[&[3, 3, 2]]).sweep_over("T", &[F32, F64, I32, I64, DType::Complex64]).check();
    einsum("ij,jk->ik", &[&[2, 0], &[0, 3]]).check();
    einsum("ij,jk,kl->il", &[&[1, 2], &[2, 0], &[0, 1]]).expect([[[0.0]]]);
    let chain = case("Einsum").inputs([iota(&[1, 2]), iota(&[2, 2]), iota(&[2, 1])]);
    chain.attr("equation", "ij,jk,kl->il").expect([[[3.0]]]);
}

#[test]
fn wrong_equations() {
    for equation in ["ij,jk", "ij->i", "ij,kj->ik", "i,jk->k", "i...,jk->k", "i.j,jk->k"] {
        einsum(equation, &[&[2, 3], &[3, 4]]).fails();
    }
    einsum("ij->k", &[&[2, 3]]).expect_code(Code::InvalidArgument);
}
