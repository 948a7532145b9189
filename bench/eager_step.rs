//! Times an eager, taped training step of a small MLP. `bench/run eager` compares it with `eager_step.py`.

use std::time::Instant;

use tenrill::{DType, Optimizer, Result, Variable, ops, random_normal, zeros};

const BATCH: usize = 32;
const WIDTHS: [usize; 4] = [64, 64, 64, 10];
/// The loss of this step is held against TensorFlow's.
const CHECKED_STEPS: usize = 20;
const ROUNDS: usize = 10;
const ROUND_STEPS: usize = 1000;

fn resident_mb() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kb =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok());
    Ok(kb.expect("Linux reports the resident size") / 1024.0)
}

fn main() -> Result<()> {
    let mut layers = Vec::new();
    for (seed, shape) in (1..).zip(WIDTHS.windows(2)) {
        let kernel = Variable::new("kernel", random_normal(shape, seed)? * 0.1)?;
        layers.push([kernel, Variable::new("bias", zeros(DType::F32, &shape[1..]))?]);
    }
    let inputs = random_normal([BATCH, WIDTHS[0]], 0)?;
    let labels = ops::range(0, BATCH, 1)?.floor_mod(WIDTHS[3])?;
    let optimizer = Optimizer::adam(layers.iter().flatten(), 0.001)?;
    let loss = || {
        let mut x = inputs.clone();
        for (index, [kernel, bias]) in layers.iter().enumerate() {
            x = (if index == 0 { x } else { x.relu()? }.matmul(kernel)? + bias)?;
        }
        ops::sparse_softmax_cross_entropy_with_logits(x, &labels)?[0].mean_all()
    };
    let train = |steps| (0..steps).try_fold(0.0, |_, _| optimizer.minimize(loss)?.to_scalar::<f32>());

    let checked = train(CHECKED_STEPS)?;
    let (memory, mut run_ms) = (resident_mb()?, f64::INFINITY);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        train(ROUND_STEPS)?;
        run_ms = run_ms.min(start.elapsed().as_secs_f64() * 1e3 / ROUND_STEPS as f64);
    }
    println!(r#"{{"loss": {checked}, "run_ms": {run_ms}, "growth_mb": {}}}"#, resident_mb()? - memory);
    Ok(())
}
