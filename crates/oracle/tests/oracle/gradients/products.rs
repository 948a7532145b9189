use tenrill_oracle::prelude::*;

use super::{Cases, KINDS};

pub fn cases(all: &mut Cases) {
    for (left, right) in [(false, false), (false, true), (true, false), (true, true)] {
        let operand = |batch: &[usize], [rows, columns]: [usize; 2], is_flipped| {
            f64s(&[batch, &if is_flipped { [columns, rows] } else { [rows, columns] }].concat())
        };
        let product = |op: &str, x, y| case(op).input(operand(x, [2, 3], left)).input(operand(y, [3, 4], right));
        let batched = |op, x, y| product(op, x, y).attr("adj_x", left).attr("adj_y", right);
        all.add(
            product("MatMul", &[], &[]).attr("transpose_a", left).attr("transpose_b", right).sweep_over("T", KINDS),
        );
        all.add(batched("BatchMatMul", &[2], &[2]));
        all.add(batched("BatchMatMulV2", &[2, 1], &[2]).sweep_over("T", KINDS));
        all.add(batched("BatchMatMulV2", &[2, 2], &[]));
        all.add(batched("BatchMatMulV3", &[], &[2]).attr("Tout", F64));
    }
    all.add(case("MatMul").input(f64s(&[2, 0])).input(f64s(&[0, 3])));
    all.add(case("BatchMatMulV2").input(f64s(&[0, 2, 3])).input(f64s(&[3, 2])));
    einsums(all);
}

fn einsums(all: &mut Cases) {
    let einsum = |equation: &str, shapes: &[&[usize]]| {
        case("Einsum").inputs(shapes.iter().map(|shape| f64s(shape))).attr("equation", equation)
    };
    all.add(einsum("abc,cd->bda", &[&[2, 3, 2], &[2, 3]]).sweep_over("T", KINDS));
    let equations: [(&str, &[&[usize]]); 12] = [
        ("ab->ba", &[&[2, 3]]),
        ("abc->b", &[&[2, 3, 2]]),
        ("aab->b", &[&[3, 3, 2]]),
        ("a->aa", &[&[3]]),
        ("...ab->a...", &[&[2, 3, 2]]),
        ("a,b->", &[&[2], &[3]]),
        (",a->a", &[&[], &[3]]),
        ("aab,bc->ac", &[&[2, 2, 3], &[3, 2]]),
        ("...a,ab->...b", &[&[2, 2, 3], &[3, 2]]),
        ("...ab,...bc->...ac", &[&[2, 1, 2, 3], &[2, 3, 2]]),
        ("a...b,bc...->...ca", &[&[2, 1, 3], &[3, 2, 2, 2]]),
        ("ab...,cd->a...c", &[&[2, 3, 2], &[2, 2]]),
    ];
    for (equation, shapes) in equations {
        all.add(einsum(equation, shapes));
    }
}
