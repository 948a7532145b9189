//! The `tenrill` command.
#![forbid(unsafe_code)]

mod bench;
mod call;
mod inspect;
mod npy;
mod profile;
mod run;
mod samples;
mod text;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;
use tenrill::Result;

/// Runs TensorFlow models, without TensorFlow.
#[derive(Parser)]
#[command(name = "tenrill", version)]
enum Command {
    /// Print a model's signatures, and any op that is not supported
    Inspect(inspect::Arguments),
    /// Run a model once, and print or save its outputs
    Run(run::Arguments),
    /// Measure a model's latency, throughput and memory
    Bench(bench::Arguments),
    /// Time each step of a model's compiled plan
    Profile(profile::Arguments),
}

impl Command {
    /// Gives the text to print.
    fn execute(&self) -> Result<String> {
        match self {
            Self::Inspect(arguments) => inspect::execute(arguments),
            Self::Run(arguments) => run::execute(arguments),
            Self::Bench(arguments) => bench::execute(arguments),
            Self::Profile(arguments) => profile::execute(arguments),
        }
    }
}

fn print(report: String) -> Result<()> {
    match io::stdout().write_all(text::printable(&report).as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let Err(error) = Command::parse().execute().and_then(print) else { return ExitCode::SUCCESS };
    eprintln!("error: {}", text::printable(error.message()));
    ExitCode::FAILURE
}
