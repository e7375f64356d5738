//! Closes the loop on a real device: measures the probes, calibrates on them, then measures, predicts
//! and validates other scenarios. The traces, the model and the table stay in reports/DEVICE.
//!
//! `cargo run --release --example device -- cuda`

#[allow(dead_code, reason = "the reports' examples share this file")]
#[path = "accuracy/command.rs"]
mod command;
#[path = "accuracy/devices.rs"]
mod devices;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// Where to run
    #[arg(value_parser = ["cuda", "host"])]
    device: String,
    /// Where to save [default: reports/DEVICE]
    folder: Option<PathBuf>,
}

fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let folder =
        args.folder.unwrap_or(Path::new(env!("CARGO_MANIFEST_DIR")).join("reports").join(&args.device));
    // A run that fails leaves the last one's files as they were.
    let scratch = tempfile::tempdir()?;
    let table = devices::table(&args.device, scratch.path())?;
    fs::write(scratch.path().join("accuracy.md"), &table)?;
    fs::create_dir_all(&folder)?;
    for file in fs::read_dir(scratch.path())? {
        let file = file?;
        fs::copy(file.path(), folder.join(file.file_name()))?;
    }
    println!("{table}\nwrote {}", folder.display());
    Ok(())
}

fn main() -> ExitCode {
    command::main(|| run(Args::parse()))
}
