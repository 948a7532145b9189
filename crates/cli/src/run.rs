//! `tenrill run`.

use std::collections::HashSet;
use std::path::PathBuf;

use tenrill::Result;
use tenrill_storage::{FileSystem, Local};
use tenrill_tensor::ResultExt;

use crate::{call, npy};

/// Leaves room for a number and the extension within the 255 bytes that file systems allow.
const MAX_STEM_LEN: usize = 230;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    call: call::Arguments,
    /// Write NAME.npy for each output into this folder, instead of printing it
    #[arg(short, long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments) -> Result<String> {
    let call = arguments.call.load()?;
    let (mut report, mut taken) = (String::new(), HashSet::new());
    for (name, tensor) in call.run()?.iter() {
        report += &format!("{name}: {}{:?}", tensor.dtype(), tensor.shape());
        report += &match &arguments.output_dir {
            None => format!("\n{tensor}\n"),
            Some(folder) => {
                let path = folder.join(file_name(name, &mut taken));
                Local.write(&path, &[&npy::encode(tensor).context(|| format!("output {name}"))?])?;
                format!(" -> {}\n", path.display())
            }
        };
    }
    Ok(report)
}

/// The model chose the name, so it must not lead out of the folder, or onto another output's file.
fn file_name(output: &str, taken: &mut HashSet<String>) -> String {
    let stem = output.replace(|char: char| char.is_control() || matches!(char, '/' | '\\'), "_");
    let stem = &stem[..stem.floor_char_boundary(MAX_STEM_LEN)];
    let mut candidates =
        (1..).map(|number| if number == 1 { format!("{stem}.npy") } else { format!("{stem}_{number}.npy") });
    candidates.find(|name| taken.insert(name.clone())).expect("some number is free")
}
