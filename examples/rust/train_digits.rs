//! Trains a small convolutional network to read noisy pictures of digits, and saves it for TensorFlow.
//!
//!     cargo run --release -p tenrill --example train_digits -- trained
//!     python examples/run_trained.py trained/model

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use tenrill::{Array, DType, Export, Function, Optimizer, Result, SummaryWriter, Variable};
use tenrill::{array, ops, random_normal, zeros};

const SIZE: usize = 12;
const STEPS: u64 = 600;
/// Each digit is seven rows of five pixels.
const FONT: [[u8; 7]; 10] = [
    [0b01110, 0b10001, 0b10011, 0b10101, 0b11001, 0b10001, 0b01110],
    [0b00100, 0b01100, 0b00100, 0b00100, 0b00100, 0b00100, 0b01110],
    [0b01110, 0b10001, 0b00001, 0b00010, 0b00100, 0b01000, 0b11111],
    [0b11110, 0b00001, 0b00001, 0b01110, 0b00001, 0b00001, 0b11110],
    [0b00010, 0b00110, 0b01010, 0b10010, 0b11111, 0b00010, 0b00010],
    [0b11111, 0b10000, 0b11110, 0b00001, 0b00001, 0b10001, 0b01110],
    [0b00110, 0b01000, 0b10000, 0b11110, 0b10001, 0b10001, 0b01110],
    [0b11111, 0b00001, 0b00010, 0b00100, 0b01000, 0b01000, 0b01000],
    [0b01110, 0b10001, 0b10001, 0b01110, 0b10001, 0b10001, 0b01110],
    [0b01110, 0b10001, 0b10001, 0b01111, 0b00001, 0b00010, 0b01100],
];

/// Pictures of digits at random places on a noisy background, and which digits they are.
fn draw(count: usize, random: &mut fastrand::Rng) -> Result<[Array; 2]> {
    let digits: Vec<_> = (0..count).map(|_| random.usize(..FONT.len())).collect();
    let mut images = vec![[[[0f32]; SIZE]; SIZE]; count];
    for (image, &digit) in images.iter_mut().zip(&digits) {
        let (top, left) = (random.usize(..=SIZE - 7), random.usize(..=SIZE - 5));
        for (row, bits) in image[top..].iter_mut().zip(FONT[digit]) {
            (0..5).for_each(|column| row[left + column] = [f32::from(bits >> (4 - column) & 1)]);
        }
    }
    let noise = random_normal([count, SIZE, SIZE, 1], random.i64(..))? * 0.2;
    Ok([(array(images)? + noise)?, array(digits)?])
}

struct Layer {
    weights: Variable,
    bias: Variable,
}

impl Layer {
    fn new(name: &str, shape: &[usize], seed: i64) -> Result<Self> {
        let (inputs, outputs) = shape.split_at(shape.len() - 1);
        let scale = (2.0 / inputs.iter().product::<usize>() as f64).sqrt();
        Ok(Self {
            weights: Variable::new(&format!("{name}/weights"), random_normal(shape, seed)? * scale)?,
            bias: Variable::new(&format!("{name}/bias"), zeros(DType::F32, outputs))?,
        })
    }

    fn convolve(&self, x: &Array) -> Result<Array> {
        (ops::conv2d(x, &self.weights, &[1; 4], "VALID")? + &self.bias)?.relu()
    }
}

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or("trained".into()));
    let first = Layer::new("first", &[3, 3, 1, 16], 1)?;
    let second = Layer::new("second", &[3, 3, 16, 32], 2)?;
    let last = Layer::new("last", &[32, FONT.len()], 3)?;
    let logits =
        |images: &Array| second.convolve(&first.convolve(images)?)?.max([1, 2])?.matmul(&last.weights)? + &last.bias;

    let variables = [&first, &second, &last].into_iter().flat_map(|layer| [&layer.weights, &layer.bias]);
    let optimizer = Optimizer::adam(variables, 0.01)?;
    let train = Function::new(|[images, digits]: [Array; 2]| {
        optimizer.minimize(|| ops::sparse_softmax_cross_entropy_with_logits(logits(&images), &digits)?[0].mean_all())
    });

    let (log, mut random) = (SummaryWriter::new(folder.join("log"))?, fastrand::Rng::with_seed(0));
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}").expect("the template is valid");
    let progress = ProgressBar::new(STEPS).with_style(style);
    for _ in 0..STEPS {
        let loss = train.call(draw(64, &mut random)?)?;
        log.scalar("loss", optimizer.steps(), &loss)?;
        progress.set_message(format!("loss {:.3}", loss.to_scalar::<f32>()?));
        progress.inc(1);
    }
    progress.finish();

    let [images, digits] = draw(1000, &mut random)?;
    let is_right = logits(&images)?.argmax(1)?.eq(digits.cast(DType::I64))?;
    println!(
        "{:.1}% of new pictures are read right",
        is_right.cast(DType::F32)?.mean_all()?.to_scalar::<f32>()? * 100.0
    );

    let images = ("images", DType::F32, &[-1, SIZE as i64, SIZE as i64, 1][..]);
    let export = Export::new().signature("serving_default", [images], |[images]| {
        let probabilities = logits(&images)?.softmax()?;
        Ok([("digit", probabilities.argmax(1)?), ("confidence", probabilities.max(1)?)])
    })?;
    export.save(folder.join("model"))?;
    println!("the model and a log for TensorBoard are in {}", folder.display());
    Ok(())
}
