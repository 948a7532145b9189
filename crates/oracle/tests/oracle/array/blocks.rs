use super::*;

#[test]
fn space_to_batch() {
    let split = |shape: &[usize], block: &[i32], paddings: Input| {
        case("SpaceToBatchND").input(f32s(shape)).input(block).input(paddings).declare_shapes()
    };
    split(&[2, 3, 4, 2], &[2, 3], [[1, 0], [1, 1]].into()).sweep_over("T", SIZES).check();
    split(&[2, 6], &[3], [[0, 0]].into()).check();
    split(&[1, 2, 3, 4, 2, 2], &[1, 3, 2], [[0, 1], [0, 0], [2, 0]].into()).check();
    split(&[0, 4, 1], &[2], [[0, 0]].into()).check();
    split(&[1, 5, 1], &[2], [[0, 0]].into()).fails();
    split(&[1, 4, 1], &[0], [[0, 0]].into()).fails();
    split(&[1, 4, 1], &[2], [[-1, 1]].into()).fails();
    split(&[1, 4], &[2, 2], [[0, 0], [0, 0]].into()).fails();
    split(&[1, 4, 4], &[2, 2], [[0, 0]].into()).fails();
}

#[test]
fn batch_to_space() {
    let merge = |shape: &[usize], block: &[i32], crops: Input| {
        case("BatchToSpaceND").input(f32s(shape)).input(block).input(crops).declare_shapes()
    };
    merge(&[12, 2, 2, 2], &[2, 3], [[1, 0], [1, 2]].into()).sweep_over("T", SIZES).check();
    merge(&[3, 2], &[3], [[0, 0]].into()).check();
    merge(&[2, 2, 3], &[2], [[3, 1]].into()).check();
    merge(&[3, 2, 1], &[2], [[0, 0]].into()).fails();
    merge(&[2, 2, 1], &[2], [[3, 2]].into()).fails();
    merge(&[2, 2, 1], &[2], [[-1, 0]].into()).fails();
    merge(&[2, 2, 1], &[0], [[0, 0]].into()).fails();
}

#[test]
fn depth_and_space() {
    for (op, shape, block) in [("SpaceToDepth", [2, 6, 9, 2], 3), ("DepthToSpace", [2, 3, 5, 12], 2)] {
        let shuffle = |input: Input| case(op).input(input).attr("block_size", block);
        shuffle(f32s(&shape)).sweep_over("T", SIZES).check();
        shuffle(f32s(&[0, 6, 6, 4])).check();
        shuffle(f32s(&[1, 4, 3, 6])).fails();
        shuffle(f32s(&[6, 6, 4])).fails();
        shuffle(f32s(&[1, 4, 6, 6, 4])).attr("data_format", "NCHW_VECT_C").fails();

        let channels_first = |input: Input| case("Transpose").input(input).input([0, 3, 1, 2]).reference().remove(0);
        let expected = channels_first(shuffle(iota(&shape)).reference().remove(0).into());
        shuffle(channels_first(iota(&shape)).into()).attr("data_format", "NCHW").expect([expected]);
    }
    let shuffle = case("DepthToSpace").input(filled(&[1, 4, 2, 2], 1.0)).attr("block_size", 2);
    shuffle.attr("data_format", "NCHW").expect([filled(&[1, 1, 4, 4], 1.0)]);
}

#[test]
fn extract_image_patches() {
    let patches = |shape: &[usize], [sizes, strides, rates]: [[i32; 2]; 3], padding: &str| {
        let attrs = [("ksizes", sizes), ("strides", strides), ("rates", rates)];
        let case = case("ExtractImagePatches").input(f32s(shape)).attr("padding", padding);
        attrs.into_iter().fold(case, |case, (name, [height, width])| case.attr(name, [1, height, width, 1]))
    };
    for padding in ["SAME", "VALID"] {
        patches(&[2, 7, 8, 3], [[3, 2], [2, 3], [1, 1]], padding)
            .sweep_over("T", SIZES.split_last().unwrap().1)
            .check();
        patches(&[1, 9, 8, 1], [[2, 3], [1, 2], [3, 2]], padding).check();
        patches(&[1, 4, 4, 2], [[2, 2], [2, 2], [1, 1]], padding).check();
        patches(&[0, 4, 4, 2], [[2, 2], [1, 1], [1, 1]], padding).check();
        for size in 3..8 {
            patches(&[1, 2, 2, 1], [[size, 1], [2, 1], [1, 1]], padding).agrees();
        }
    }
    patches(&[4, 4, 1], [[2, 2], [1, 1], [1, 1]], "SAME").fails();
    patches(&[1, 4, 4, 1], [[2, 2], [1, 1], [1, 1]], "SAME").attr("ksizes", [2, 2, 2, 1]).fails();
}

#[test]
fn square_blocks() {
    let moved = |op, shape: &[usize]| case(op).input(f32s(shape)).input([[1, 0], [0, 2]]).attr("block_size", 2);
    moved("SpaceToBatch", &[2, 3, 4, 2]).check();
    moved("BatchToSpace", &[8, 2, 3, 2]).check();
    moved("SpaceToBatch", &[2, 3, 4]).fails();
    moved("BatchToSpace", &[3, 2, 3, 2]).fails();
}

#[test]
fn volume_patches() {
    let patches = |shape: &[usize], padding: &str| {
        let windows = case("ExtractVolumePatches").attr("ksizes", [1, 2, 3, 2, 1]).attr("strides", [1, 1, 2, 3, 1]);
        windows.input(f32s(shape)).attr("padding", padding)
    };
    patches(&[2, 3, 6, 5, 2], "SAME").sweep("T").check();
    patches(&[2, 3, 6, 5, 2], "VALID").check();
    patches(&[0, 3, 6, 5, 2], "VALID").check();
    patches(&[3, 6, 5, 2], "VALID").fails();
}
