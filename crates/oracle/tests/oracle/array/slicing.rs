use fastrand::Rng;

use super::*;

#[test]
fn slice() {
    let slice =
        |shape: &[usize], begin: &[i32], size: &[i32]| case("Slice").input(f32s(shape)).input(begin).input(size);
    slice(&[3, 4, 5], &[1, 0, 2], &[2, -1, 2]).sweep_over("T", SIZES).sweep("Index").check();
    slice(&[5], &[1], &[3]).sweep_over("T", &[I32]).check();
    slice(&[3, 4], &[0, 0], &[-1, 4]).check();
    slice(&[3, 4], &[3, 1], &[0, 2]).check();
    slice(&[0, 4], &[0, 1], &[-1, 2]).check();
    slice(&[], &[], &[]).check();
    for (begin, size) in [(-1, 1), (4, 0), (4, -1), (2, 2), (0, -2)] {
        slice(&[3], &[begin], &[size]).fails();
    }
    slice(&[3, 4], &[0], &[1]).fails();
    slice(&[3], &[0], &[1, 1]).fails();
}

fn strided(input: Input, [begin, end, strides]: [&[i64]; 3]) -> Case {
    case("StridedSlice").input(input).input(begin).input(end).input(strides)
}

#[test]
fn strided_slice() {
    let bounds: [&[i64]; 3] = [&[1, -1, 0], &[3, 0, 9], &[1, -2, 2]];
    strided(f32s(&[3, 4, 5]), bounds).sweep_over("T", SIZES).sweep("Index").check();
    strided(f32s(&[4]), [&[i64::MAX], &[i64::MIN], &[-1]]).check();
    strided(f32s(&[4]), [&[i64::MIN], &[i64::MAX], &[i64::MAX]]).check();
    strided(f32s(&[]), [&[0], &[0], &[1]]).attr("new_axis_mask", 1).check();
    strided(f32s(&[2]), [&[], &[], &[]]).check();
    strided(f32s(&[4]), [&[0], &[4], &[0]]).fails();
    strided(f32s(&[4]), [&[0], &[4, 4], &[1]]).fails();
    strided(f32s(&[4, 4]), [&[0, 0], &[4, 4], &[1, 1]]).attr("ellipsis_mask", 3).fails();
    case("StridedSlice").input(f32s(&[4])).input(0).input(1).input(1).fails();
}

#[test]
fn random_strided_slices() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..200 {
        let shape: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.choice([0, 1, 2, 3, 4, 5, 5]).unwrap()).collect();
        let entries = rng.usize(..shape.len() + 2);
        let mut draw = |choices: &[i64]| (0..entries).map(|_| *rng.choice(choices).unwrap()).collect::<Vec<_>>();
        let bounds =
            [draw(&[0, 0, 0, 1, 2, -1, -2, -6, 5]), draw(&[0, 1, 3, 5, 9, -1, -7]), draw(&[1, 1, 1, 2, -1, -3])];
        let mut case = strided(i32s(&shape), [&bounds[0], &bounds[1], &bounds[2]]);
        for (mask, rarity) in [("begin", 3), ("end", 3), ("ellipsis", 7), ("new_axis", 5), ("shrink_axis", 5)] {
            let bits: i32 = (0..entries).filter(|_| rng.u8(..rarity) == 0).map(|bit| 1 << bit).sum();
            case = case.attr(&format!("{mask}_mask"), bits);
        }
        case.agrees();
    }
}

#[test]
fn split() {
    let split =
        |axis: i32, shape: &[usize], count: i32| case("Split").input(axis).input(f32s(shape)).attr("num_split", count);
    split(1, &[2, 6, 2], 3).sweep_over("T", SIZES).check();
    split(-2, &[4, 3], 2).sweep_over("T", &[I32]).check();
    split(0, &[3], 1).check();
    split(1, &[2, 0], 2).check();
    split(1, &[1, 4, 0], 2).check();
    split(0, &[5], 2).fails();
    split(1, &[4], 2).fails();
    split(0, &[], 1).fails();
}

#[test]
fn split_v() {
    let split = |sizes: &[i32], axis: i32| {
        case("SplitV").input(i32s(&[2, 6])).input(sizes).input(axis).attr("num_split", sizes.len() as i32)
    };
    split(&[1, 0, -1, 2], 1).sweep_over("T", SIZES).check();
    split(&[1, 1], -2).sweep("Tlen").check();
    split(&[2], 0).check();
    split(&[-1], 0).expect([i32s(&[2, 6])]);
    split(&[6, -1], 1).check();
    for bad in [&[1, 2][..], &[7, -1], &[-1, -1], &[8, -2], &[5]] {
        split(bad, 1).fails();
    }
    split(&[1, 1], 2).fails();
    split(&[1, 1], 0).attr("num_split", 3).fails();
}

#[test]
fn unpack() {
    let unpack = |shape: &[usize], count: i32, axis: i32| {
        case("Unpack").input(i32s(shape)).attr("num", count).attr("axis", axis)
    };
    unpack(&[2, 3, 4], 3, 1).sweep_over("T", SIZES).check();
    unpack(&[3], 3, 0).check();
    unpack(&[2, 1], 1, -1).check();
    unpack(&[0, 2], 2, 1).check();
    unpack(&[2, 3], 3, 0).fails();
    unpack(&[2, 3], 2, 2).fails();
}
