use super::*;

#[test]
fn transpose() {
    let transpose = |shape: &[usize], order: &[i32]| case("Transpose").input(f32s(shape)).input(order).exact();
    transpose(&[17, 2, 19], &[2, 1, 0]).sweep("T").check();
    transpose(&[2, 3, 4], &[1, 2, 0]).sweep("Tperm").check();
    transpose(&[2, 3], &[1, 0]).sweep_over("T", &[I32]).check();
    transpose(&[2, 1, 3], &[1, 0, 2]).check();
    transpose(&[2, 0, 3], &[2, 0, 1]).check();
    transpose(&[], &[]).check();
    transpose(&[2, 3, 2, 1, 2, 3, 2, 2, 3], &[8, 1, 6, 3, 0, 5, 2, 7, 4]).check();
    transpose(&[2, 3], &[-1, 0]).check();
    for bad in [&[0, 0][..], &[0, 2], &[0], &[0, 1, 2], &[-3, 1]] {
        transpose(&[2, 3], bad).fails();
    }
    case("Transpose").input(f32s(&[2])).input(0).fails();
    for order in [[1, 0], [0, 1]] {
        let dtypes = [F32, DType::Complex64, DType::Complex128];
        case("ConjugateTranspose").input(f32s(&[2, 3])).input(order).sweep_over("T", &dtypes).check();
    }
}

#[test]
fn invert_permutation() {
    case("InvertPermutation").input([3, 4, 0, 2, 1]).sweep("T").check();
    case("InvertPermutation").input(none()).check();
    for bad in [[0, 0], [1, 2], [-1, 0]] {
        case("InvertPermutation").input(bad).fails();
    }
    case("InvertPermutation").input([[0]]).fails();
}

#[test]
fn concat() {
    let concat = |shapes: &[&[usize]], axis: i32| case("ConcatV2").inputs(shapes.iter().copied().map(f32s)).input(axis);
    concat(&[&[2, 3], &[2, 1], &[2, 0], &[2, 5]], 1).sweep_over("T", SIZES).sweep("Tidx").check();
    concat(&[&[2, 3], &[1, 3]], -2).sweep_over("T", SIZES).check();
    concat(&[&[2, 2], &[2, 1]], 1).sweep_over("T", &[I32]).check();
    concat(&[&[0, 3], &[2, 3]], 0).check();
    concat(&[&[0, 3], &[0, 2]], 1).check();
    concat(&[&[9000], &[7]], 0).check();
    concat(&[&[2, 3], &[3, 3]], 1).fails();
    concat(&[&[2, 3], &[3]], 0).fails();
    concat(&[&[2], &[3]], 1).fails();
    concat(&[&[], &[]], 0).agrees();
    case("Concat").input(1).inputs([i32s(&[2, 3]), i32s(&[2, 2])]).check();
    case("ConcatV2").inputs([[1], [2]]).input([0, 0]).fails();
}

#[test]
fn pack() {
    for axis in -4..4 {
        case("Pack").inputs(vec![i32s(&[2, 3]); 2]).attr("axis", axis).agrees();
    }
    case("Pack").inputs(vec![f32s(&[4, 5]); 3]).attr("axis", 2).sweep_over("T", SIZES).check();
    case("Pack").inputs([1, 2, 3]).check();
    case("Pack").inputs([f32s(&[2])]).attr("axis", 1).check();
    case("Pack").inputs(vec![f32s(&[0, 2]); 2]).attr("axis", 1).check();
    case("Pack").inputs([f32s(&[2]), f32s(&[3])]).fails();
}

#[test]
fn pad() {
    case("Pad").input(f32s(&[2, 3])).input([[1, 2], [0, 3]]).sweep_over("T", SIZES).sweep("Tpaddings").check();
    case("Pad").input(f32s(&[2, 30, 30, 3])).input([[0, 1], [2, 0], [1, 1], [1, 2]]).check();
    case("Pad").input(f32s(&[2, 3])).input([[0, 0], [0, 0]]).check();
    case("Pad").input(f32s(&[0, 3])).input([[1, 1], [0, 0]]).check();
    case("Pad").input(f32s(&[])).input(i32s(&[0, 2])).check();
    case("PadV2").input(f32s(&[2, 3])).input([[1, 0], [2, 1]]).input(f32s(&[])).sweep_over("T", SIZES).check();
    case("PadV2").input(f32s(&[2])).input([[1, 0]]).input([1f32]).fails();
    case("Pad").input(f32s(&[2])).input([[1, -1]]).fails();
    case("Pad").input(f32s(&[2])).input([1, 1]).fails();
    case("Pad").input(f32s(&[2, 2])).input([[1, 1]]).fails();
    case("Pad").input(f32s(&[2])).input([[i64::MAX, 1]]).expect_code(Code::InvalidArgument);
}

#[test]
fn pad_works_at_rank_seven() {
    let mut expected = [0.0; 128];
    expected[0] = 1.0;
    case("Pad").input(filled(&[1; 7], 1.0)).input([[0, 1]; 7]).expect([values(&[2; 7], &expected)]);
}

#[test]
fn mirror_pad() {
    for mode in ["REFLECT", "SYMMETRIC"] {
        let mirror =
            |shape: &[usize], paddings: Input| case("MirrorPad").input(f32s(shape)).input(paddings).attr("mode", mode);
        mirror(&[3, 4], [[1, 2], [3, 1]].into()).sweep_over("T", SIZES).check();
        mirror(&[2, 3, 1, 4], [[1, 0], [0, 2], [0, 0], [1, 1]].into()).sweep("Tpaddings").check();
        mirror(&[0, 3], [[0, 0], [1, 2]].into()).expect([f32s(&[0, 6])]);
        for width in -1..5 {
            mirror(&[3], [[width, 1]].into()).agrees();
        }
    }
}

#[test]
fn tile() {
    let tile = |shape: &[usize], multiples: &[i32]| case("Tile").input(f32s(shape)).input(multiples);
    tile(&[2, 1, 3], &[2, 9, 3]).sweep_over("T", SIZES).sweep("Tmultiples").check();
    tile(&[2], &[3]).sweep_over("T", &[I32]).check();
    tile(&[2, 3], &[1, 1]).check();
    tile(&[2, 3], &[0, 2]).check();
    tile(&[], &[]).check();
    tile(&[1, 2, 1, 2, 1, 2, 1, 2], &[2, 1, 2, 2, 1, 1, 3, 2]).check();
    tile(&[2, 3], &[2]).fails();
    tile(&[2], &[-1]).fails();
    case("Tile").input(f32s(&[4])).input([i64::MAX]).fails();
}

#[test]
fn broadcast_to() {
    let broadcast = |from: &[usize], to: &[i32]| case("BroadcastTo").input(f32s(from)).input(to);
    broadcast(&[3, 1], &[2, 3, 9]).sweep_over("T", SIZES).sweep("Tidx").check();
    broadcast(&[1], &[3]).sweep_over("T", &[I32]).check();
    broadcast(&[], &[]).check();
    broadcast(&[3], &[1, 3]).check();
    broadcast(&[1, 3], &[0, 3]).check();
    broadcast(&[2], &[3]).fails();
    broadcast(&[1, 2], &[2]).fails();
    broadcast(&[1], &[-1]).fails();
}

#[test]
fn reverse() {
    let reverse = |shape: &[usize], axes: &[i32]| case("ReverseV2").input(f32s(shape)).input(axes);
    reverse(&[2, 3, 20], &[0, -1]).sweep_over("T", SIZES).sweep("Tidx").check();
    reverse(&[4], &[0]).sweep_over("T", &[I32]).check();
    for axes in [&[][..], &[0], &[1], &[1, -1], &[2]] {
        reverse(&[1, 3], axes).agrees();
    }
    reverse(&[0, 3], &[0, 1]).check();
    reverse(&[], &[]).check();
    case("Reverse").input(f32s(&[2, 3, 4])).input([true, false, true]).check();
    case("Reverse").input(f32s(&[2, 3])).input([true]).fails();
}

#[test]
fn reverse_sequence() {
    let reverse = |lengths: &[i64], sequence: i32, batch: i32| {
        case("ReverseSequence")
            .input(f32s(&[3, 4, 3]))
            .input(lengths)
            .attr("seq_dim", sequence)
            .attr("batch_dim", batch)
    };
    reverse(&[4, 0, 2], 1, 0).sweep_over("T", SIZES).sweep("Tlen").check();
    reverse(&[1, 3, 2], 0, 2).check();
    reverse(&[1, 3, 2, 3], 2, 1).check();
    reverse(&[5, 0, 2], 1, 0).fails();
    reverse(&[-1, 0, 2], 1, 0).fails();
    reverse(&[1, 1], 1, 0).fails();
    for (sequence, batch) in [(0, 0), (3, 0), (-1, 0)] {
        reverse(&[1, 1, 1], sequence, batch).fails();
    }
}

#[test]
fn roll() {
    let roll = |shifts: Input, axes: Input| case("Roll").input(f32s(&[3, 4, 5])).input(shifts).input(axes);
    roll([1, -6, 7].into(), [0, -1, 1].into()).sweep_over("T", SIZES).check();
    roll([3, 2].into(), [1, 1].into()).sweep("Tshift").sweep("Taxis").check();
    roll(4.into(), 1.into()).check();
    roll(1.into(), 3.into()).fails();
    roll([1, 2].into(), [0].into()).fails();
    case("Roll").input(f32s(&[0, 2])).input([1, 1]).input([0, 1]).check();
    case("Roll").input(f32s(&[])).input(1).input(0).fails();
}
