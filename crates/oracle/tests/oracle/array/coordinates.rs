use super::*;

#[test]
fn data_formats() {
    for (from, to) in [("NHWC", "NCHW"), ("NCHW", "WHCN"), ("NDHWC", "NCWDH")] {
        let between = |op| case(op).attr("src_format", from).attr("dst_format", to);
        between("DataFormatDimMap").input([[-4, -1, 0], [1, 2, 3]]).sweep("T").check();
        for shape in [&[from.len()][..], &[from.len(), 2], &[from.len() - 2], &[from.len() - 2, 2]] {
            between("DataFormatVecPermute").input(iota(shape)).sweep("T").check();
        }
    }
    case("DataFormatDimMap").input(1).attr("dst_format", "NHWW").fails();
    case("DataFormatDimMap").input(4).expect_code(Code::InvalidArgument);
    case("DataFormatVecPermute").input([1, 2, 3]).fails();
}

#[test]
fn unravel_index() {
    case("UnravelIndex").input([0, 23, 7]).input([2, 3, 4]).sweep("Tidx").check();
    case("UnravelIndex").input(5).input([2, 3]).check();
    case("UnravelIndex").input(none()).input([2, 3]).expect([i32s(&[2, 0])]);
    case("UnravelIndex").input(-1).input([2, 3]).fails();
    case("UnravelIndex").input(6).input([2, 3]).fails();
    case("UnravelIndex").input(0).input([2, 0]).fails();
    case("UnravelIndex").input([[1]]).input([2]).fails();
}
