//! Segment reductions, counting, and distinct elements.

use tenrill_oracle::prelude::*;

const IDS: [i32; 5] = [1, 1, 1, 3, 4];

#[test]
fn sorted() {
    for op in ["SegmentSum", "SegmentMean", "SegmentProd", "SegmentMax", "SegmentMin"] {
        case(op).input(f32s(&[5, 2, 3]).range(0, 5)).input(IDS).sweep("T").check();
        case(op).input([1.0, f32::NAN, 2.0, -f32::INFINITY, 3.0]).input(IDS).sweep("Tindices").check();
        case(op).input(f32s(&[0, 2])).input(i32s(&[0])).check();
        for ids in [&[0, 1][..], &[1, 0, 2], &[-1, 0, 0]] {
            case(op).input(f32s(&[3])).input(ids).fails();
        }
    }
}

#[test]
fn unsorted() {
    for op in ["UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin"] {
        case(op).input(f32s(&[2, 3, 4]).range(0, 5)).input([[3, 0, -1], [0, 3, 1]]).input(5).sweep("T").check();
        case(op).input([1.0, f32::NAN, 2.0]).input([1, 1, 0]).input(2i64).sweep("Tindices").check();
        case(op).input(f32s(&[3])).input(1).input(2).check();
        case(op).input(f32s(&[0, 2])).input(i32s(&[0])).input(2).check();
        case(op).input(f32s(&[5])).input(IDS).input(4).fails();
        case(op).input(f32s(&[4])).input(IDS).input(5).fails();
        case(op).input(f32s(&[5])).input(IDS).input(-1).fails();
    }
}

#[test]
fn sparse() {
    for op in ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"] {
        let rows = [6, 0, 6, 2, 3];
        case(op).input(f32s(&[7, 2, 3]).range(1, 4)).input(rows).input(IDS).sweep("T").check();
        case(op).input(f32s(&[7])).input(rows).input(IDS).sweep("Tidx").sweep("Tsegmentids").check();
        for width in [0, 3, 4, 15, 16, 17, 48, 70, 150] {
            case(op).input(f32s(&[7, width])).input(rows).input(IDS).check();
        }
        let ids: Vec<_> = (0..3000).map(|at| at / 7 * 2).collect();
        case(op).input(f32s(&[50, 64])).input(i32s(&[3000]).range(0, 50)).input(ids).check();
        case(op).input(f32s(&[7, 2])).input(i32s(&[0])).input(i32s(&[0])).check();
        case(op).input(f32s(&[6, 2])).input(rows).input(IDS).fails();
        case(op).input(f32s(&[7, 2])).input(rows).input(rows).fails();
        case(op).input(f32s(&[7, 2])).input([0]).input(IDS).fails();

        let counted = || case(&format!("{op}WithNumSegments")).input(f32s(&[7, 2]));
        counted().input(rows).input(IDS).input(8).sweep("Tnumsegments").check();
        counted().input(i32s(&[0])).input(i32s(&[0])).input(3).check();
        counted().input(rows).input(IDS).input(4).fails();
    }
}

#[test]
fn bincounts() {
    let (indices, shape, splits) = ([[0i64, 1], [0, 3], [2, 0], [2, 1], [2, 2]], [4i64, 4], [0i64, 2, 2, 5]);
    for weights in [f32s(&[0]), f32s(&[5])] {
        case("Bincount").input(IDS).input(4).input(&weights).sweep("T").check();
        for binary in [false, true] {
            let dense = case("DenseBincount").input(IDS);
            let sparse = case("SparseBincount").input(indices).input(IDS).input(shape);
            let ragged = case("RaggedBincount").input(splits).input(IDS);
            for count in [dense, sparse, ragged] {
                count.input(4).input(&weights).attr("binary_output", binary).sweep("Tidx").check();
            }
            let dense = case("DenseCountSparseOutput").input(IDS);
            let sparse = case("SparseCountSparseOutput").input(indices).input(IDS).input(shape);
            let ragged = case("RaggedCountSparseOutput").input(splits).input(IDS);
            for count in [dense, sparse, ragged].map(|count| count.input(&weights).attr("binary_output", binary)) {
                count.clone().attr("minlength", 9).check();
                count.attr("maxlength", 4).check();
            }
        }
    }
    case("DenseBincount").input(i32s(&[3, 9]).range(0, 7)).input(5).input(f32s(&[3, 9])).check();
    case("DenseBincount").input(i32s(&[3, 0])).input(5).input(f32s(&[0])).check();
    case("Bincount").input(i32s(&[3, 9]).range(0, 7)).input(0).input(f32s(&[0])).check();
    case("Bincount").input([1, -1]).input(4).input(f32s(&[0])).fails();
    case("Bincount").input(IDS).input(-1).input(f32s(&[0])).fails();
    case("DenseBincount").input(IDS).input(4).input(f32s(&[2])).fails();
    case("RaggedBincount").input([0i64, 4]).input(IDS).input(4).input(f32s(&[0])).fails();
    case("SparseBincount").input(indices).input(IDS).input([2i64, 4]).input(4).input(f32s(&[0])).fails();
}

#[test]
fn bucketize() {
    case("Bucketize").input(iota(&[2, 4])).attr("boundaries", [0.0, 1.5, 3.0, 3.0, 6.0]).sweep("T").check();
    case("Bucketize").input([f32::NAN, -f32::INFINITY]).attr("boundaries", [0.0]).check();
    case("Bucketize").input(1.0).attr("boundaries", [1.0, 0.0]).fails();
}

#[test]
fn unique() {
    for op in ["Unique", "UniqueWithCounts"] {
        case(op).input(values(&[6], &[3.0, 1.0, 3.0, 0.0, 1.0, 3.0])).sweep("T").sweep("out_idx").check();
        case(op).input([0.0, -0.0, f32::NAN, f32::NAN]).check();
        case(op).input(i64s(&[0])).check();
        case(op).input(i64s(&[2, 2])).fails();
    }
    for op in ["UniqueV2", "UniqueWithCountsV2"] {
        for axis in [0, 1, -1] {
            case(op).input(i32s(&[2, 40, 2]).range(0, 2)).input([axis]).sweep("Taxis").check();
        }
        case(op).input(IDS).input(i32s(&[0])).check();
        case(op).input(IDS).input([1]).fails();
    }
}

#[test]
fn list_diff() {
    let diff = |x, y| case("ListDiff").input(x).input(y);
    diff(i32s(&[30]).range(0, 9), i32s(&[5]).range(0, 9)).sweep("T").sweep("out_idx").check();
    diff(values(&[4], &[0.0, f64::NAN, 1.0, 1.0]), values(&[2], &[-0.0, f64::NAN])).check();
    diff(i32s(&[0]), i32s(&[2])).check();
    diff(i32s(&[2]), i32s(&[0])).check();
    diff(i32s(&[2, 2]), i32s(&[2])).fails();
}
