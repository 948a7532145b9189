use tenrill_oracle::prelude::*;

fn variable(g: &Builder, name: &str, dtype: DType, dims: &[i64]) -> Value {
    g.op("VarHandleOp").attr("dtype", dtype).attr("shape", shape(dims)).attr("shared_name", name).output()
}

fn read(g: &Builder, handle: Value, dtype: DType) -> Value {
    g.op("ReadVariableOp").input(handle).attr("dtype", dtype).output()
}

#[test]
fn resource_variables_are_assigned_updated_and_gathered() {
    for dtype in [F32, F64, F16, I32, I64, U8, DType::Complex64] {
        let g = graph();
        let (handle, x) = (variable(&g, "v", dtype, &[3, 2]), g.placeholder(dtype));
        let writes = ["AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"];
        let [assign, add, subtract] = writes.map(|op| g.op(op).input(handle).input(x).node());
        let gather = || g.op("ResourceGather").input(handle).attr("dtype", dtype);
        let reads = [
            read(&g, variable(&g, "v", dtype, &[3, 2]), dtype),
            gather().input([2, 0]).output(),
            gather().input(tensor(&[3, 1], &[1, 0, 1])).attr("batch_dims", 1).output(),
            g.apply("VariableShape", &[handle]),
        ];
        let (outside, is_set) = (gather().input([3]).output(), g.apply("VarIsInitializedOp", &[handle]));
        let mut sessions = g.sessions();
        sessions.run().fetch(is_set).check();
        sessions.run().fetch(reads[0]).fails();
        for write in [assign, add, add, subtract] {
            sessions.run().feed(x, random(dtype, &[3, 2])).target(write).check();
            sessions.run().fetch_all(reads).fetch(is_set).check();
        }
        sessions.run().fetch(outside).fails();
        sessions.run().feed(x, random(dtype, &[2])).target(add).fails();
        sessions.run().fetch(reads[0]).check();
    }
}

#[test]
fn a_read_keeps_its_value_when_the_variable_changes() {
    let g = graph();
    let handle = variable(&g, "v", F32, &[2]);
    let assign = g.op("AssignVariableOp").input(handle).input(f32s(&[2])).node();
    let before = read(&g, handle, F32);
    let add = g.op("AssignAddVariableOp").input(handle).input(before).node();
    let after = g.op("ReadVariableOp").input(handle).attr("dtype", F32).after(add).output();
    let mut sessions = g.sessions();
    sessions.run().target(assign).check();
    for _ in 0..3 {
        sessions.run().fetch(after).fetch(before).check();
    }
}

#[test]
fn a_packed_variable_reads_back_exactly_and_can_change_shape() {
    let g = graph();
    let handle = g.op("VarHandleOp").attr("dtype", F32).attr("shape", unknown_shape()).output();
    let (x, value) = (g.placeholder(F32), read(&g, handle, F32));
    let assign = g.op("AssignVariableOp").input(handle).input(x).node();
    let products = [false, true].map(|flip| g.op("MatMul").input(x).input(value).attr("transpose_b", flip).output());
    let mut sessions = g.sessions();
    for size in [70, 33, 5, 70] {
        sessions.run().feed(x, f32s(&[size, size])).target(assign).check();
        for product in products {
            sessions.run().feed(x, f32s(&[2, size])).fetch(product).tolerance(1e-5).check();
            sessions.run().fetch(value).exact().check();
        }
    }
}

#[test]
fn reference_variables_check_shapes_and_initialization() {
    let g = graph();
    let reference = g.op("VariableV2").attr("dtype", F32).attr("shape", shape(&[2])).output();
    let x = g.placeholder(F32);
    let [assign, add, subtract] = ["Assign", "AssignAdd", "AssignSub"].map(|op| g.apply(op, &[reference, x]));
    let resize = g.op("Assign").input(reference).input(x).attr("validate_shape", false).output();
    let (doubled, is_set) = (g.apply("AddV2", &[reference, reference]), g.apply("IsVariableInitialized", &[reference]));
    let mut sessions = g.sessions();
    sessions.run().fetch(is_set).check();
    sessions.run().fetch(doubled).fails();
    sessions.run().feed(x, f32s(&[2])).fetch(add).fails();
    sessions.run().feed(x, f32s(&[3])).fetch(assign).fails();
    for write in [assign, add, add, subtract] {
        sessions.run().feed(x, f32s(&[2])).fetch(write).check();
        sessions.run().fetch(doubled).fetch(is_set).check();
    }
    sessions.run().feed(x, f32s(&[3])).fetch(resize).check();
    sessions.run().fetch(doubled).check();
    sessions.run().feed(reference, f32s(&[5])).fetch(doubled).check();
}
