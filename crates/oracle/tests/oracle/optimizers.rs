use tenrill_oracle::prelude::*;

/// One optimizer op on variables of its own.
struct Training {
    sessions: Sessions,
    step: Value,
    reads: Vec<Value>,
    gradient: Value,
    indices: Value,
}

/// Variables of both kinds, with the node that sets each and the tensor that reads it.
pub fn variable(g: &Builder, is_ref: bool, name: &str, value: Input) -> [Value; 3] {
    let dtype = value.dtype();
    let op = g.op(if is_ref { "VariableV2" } else { "VarHandleOp" });
    let handle = op.attr("dtype", dtype).attr("shape", unknown_shape()).attr("shared_name", name).output();
    if is_ref {
        return [handle, g.op("Assign").input(handle).input(value).attr("validate_shape", false).node(), handle];
    }
    let read = g.op("ReadVariableOp").input(handle).attr("dtype", dtype).output();
    [handle, g.op("AssignVariableOp").input(handle).input(value).node(), read]
}

fn training(op: &str, dtype: DType, shape: &[usize], flag: Option<(&str, bool)>, power: f64) -> Training {
    let g = graph();
    let (gradient, indices) = (g.placeholder(dtype), g.placeholder(I64));
    let (mut node, mut setup, mut reads) = (g.op(op), Vec::new(), Vec::new());
    for argument in &tenrill_ops::registry().get(op).unwrap().1.input_arg {
        let number = |number: f64| filled(&[], number).of(dtype);
        node = match argument.name.as_str() {
            "grad" | "delta" => node.input(gradient),
            "indices" => node.input(indices),
            name if argument.is_ref || argument.type_attr.is_empty() => {
                let (low, high) = if matches!(name, "var" | "linear" | "mg") { (-0.3, 0.3) } else { (0.5, 1.0) };
                let [handle, assign, read] =
                    variable(&g, argument.is_ref, name, f32s(shape).range(low, high).of(dtype));
                setup.push(assign);
                reads.push(read);
                node.input(handle)
            }
            "lr_power" => node.input(number(power)),
            "rho" | "beta1" | "momentum" => node.input(number(0.875)),
            "beta2" | "beta2_power" => node.input(number(0.75)),
            "lr" | "alpha" | "beta1_power" => node.input(number(0.25)),
            "l1" => node.input(number(0.125)),
            _ => node.input(number(0.0625)),
        };
    }
    let step = flag.into_iter().fold(node, |node, (name, value)| node.attr(name, value)).node();
    let mut sessions = g.sessions();
    setup.into_iter().fold(sessions.run(), Run::target).check();
    Training { sessions, step, reads, gradient, indices }
}

impl Training {
    fn step(&mut self, gradient: Input, rows: &[i64]) -> Run<'_> {
        self.sessions.run().feed(self.gradient, gradient).feed(self.indices, vector(rows)).target(self.step)
    }

    fn read(&mut self) -> Run<'_> {
        self.sessions.run().fetch_all(&self.reads)
    }
}

fn optimizers() -> impl Iterator<Item = &'static str> {
    let is_optimizer =
        |name: &&str| name.trim_start_matches("Resource").trim_start_matches("Sparse").starts_with("Apply");
    tenrill_ops::registry().names().filter(is_optimizer)
}

#[test]
fn every_form_follows_tensorflow() {
    assert_eq!(optimizers().count(), 41);
    for op in optimizers() {
        let attrs = &tenrill_ops::registry().get(op).unwrap().1.attr;
        let own = attrs.iter().find(|attr| attr.r#type == "bool" && attr.name != "use_locking");
        for (dtype, flag, power) in [(F32, false, -0.5), (F64, true, -0.75)] {
            let mut training = training(op, dtype, &[4, 19], own.map(|attr| (attr.name.as_str(), flag)), power);
            let rows = if op.contains("Sparse") { &[3, 0, 1][..] } else { &[0; 4] };
            for _ in 0..2 {
                training.step(random(dtype, &[rows.len(), 19]), rows).check();
            }
            training.read().check();
        }
    }
}

#[test]
fn other_dtypes_and_sizes() {
    for (dtype, shape) in [(F16, &[300][..]), (BF16, &[3]), (F32, &[50_001]), (F32, &[]), (F32, &[0, 2])] {
        let mut training = training("ResourceApplyAdam", dtype, shape, None, 0.0);
        training.step(random(dtype, shape), &[]).check();
        training.read().check();
    }
    for dtype in [DType::Complex64, DType::Complex128] {
        let mut training = training("ResourceApplyMomentum", dtype, &[5], None, 0.0);
        training.step(random(dtype, &[5]), &[]).check();
        training.read().check();
    }
    let mut training = training("ResourceSparseApplyMomentum", F32, &[3], None, 0.0);
    training.step(f32s(&[4]), &[2, 0, 2, 2]).check();
    training.step(f32s(&[0]), &[]).check();
    training.read().check();
}

#[test]
fn a_failed_step_changes_nothing() {
    for (op, shape, rows, power) in [
        ("ResourceApplyAdam", &[3, 3][..], &[][..], 0.0),
        ("ResourceSparseApplyAdagrad", &[2, 2], &[0, 3], 0.0),
        ("SparseApplyMomentum", &[2, 2], &[0, -1], 0.0),
        ("ResourceSparseApplyRMSProp", &[2, 2], &[0], 0.0),
        ("ResourceSparseApplyAdadelta", &[1, 3], &[0], 0.0),
        ("SparseApplyFtrl", &[1, 2], &[0], 0.5),
    ] {
        let mut training = training(op, F32, &[3, 2], None, power);
        let before = training.read().check();
        training.step(f32s(shape), rows).fails();
        training.read().expect(before);
    }
}

#[test]
fn variables_must_be_set_distinct_and_alike() {
    let g = graph();
    let [[a, set_a, _], [b, set_b, _]] =
        [("a", 2), ("b", 3)].map(|(name, len)| variable(&g, false, name, f32s(&[len])));
    let step = |slot| g.op("ResourceApplyAdagrad").input(a).input(slot).input(0.5f32).input(f32s(&[2])).node();
    let (unlike, twice) = (step(b), step(a));
    let mut sessions = g.sessions();
    sessions.run().target(unlike).expect_code(Code::FailedPrecondition);
    sessions.run().target(set_a).target(set_b).check();
    sessions.run().target(unlike).fails();
    sessions.run().target(twice).expect_code(Code::InvalidArgument);
}
