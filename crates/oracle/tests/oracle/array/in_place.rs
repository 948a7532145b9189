use super::*;

#[test]
fn rows_by_index() {
    for op in ["InplaceUpdate", "InplaceAdd", "InplaceSub"] {
        let edit = |rows: &[i32], shape: &[usize]| case(op).input(f32s(&[4, 3])).input(rows).input(f32s(shape));
        // TensorFlow writes into its input, so that must not be the tensor that is fed.
        for dtype in [F32, F16, I64] {
            let g = graph();
            let x = g.placeholder(dtype);
            let edited = g.op(op).input(g.apply("Neg", &[x])).input([-1, 5, 1]).input(random(dtype, &[3, 3])).output();
            g.sessions().run().feed(x, random(dtype, &[4, 3])).fetch(edited).check();
        }
        edit(&[], &[0, 3]).check();
        edit(&[0], &[2, 3]).fails();
        edit(&[0], &[1, 2]).fails();
    }
}

#[test]
fn empty() {
    case("Empty").input([2, 3]).attr("init", true).sweep_over("dtype", &[F32, I64, DType::String]).check();
    case("Empty").input([2, 0]).attr("dtype", F32).check();
    case("Empty").input([-2]).attr("dtype", F32).fails();
}

#[test]
fn parallel_concat() {
    let join = |rows| case("ParallelConcat").inputs(vec![f32s(&[rows, 3]); 2]).attr("shape", shape(&[2, 3]));
    join(1).declare_shapes().sweep_over("T", &[F32, I64]).check();
    join(2).declare_shapes().fails();
}
