//! The `tickmesh` command line. Nothing outside this module prints or exits.

mod completions;
mod import;
mod input;
mod list;
mod output;
mod run;
mod schema;
mod show;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::Result;
use crate::report::text::printable;

const EXAMPLES: &str = "\
Examples:
  tickmesh run qwen3-decode -p layers=2 -o lanes.png
  tickmesh run dfx_outputs/ -o lanes.png
  tickmesh list

Exit status: 0 fine; 1 the simulated system hung, failed, raced or regressed; 2 bad input or usage; 3 no such device.";

/// Predicts how an orchestration graph runs on accelerator cores, without the chip.
#[derive(Parser)]
#[command(name = "tickmesh", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Show(show::Args),
    Import(import::Args),
    List(list::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// How a command ended, unless its input was bad.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Fine = 0,
    /// The simulated system hung, failed, raced or regressed.
    Failed = 1,
}

impl Status {
    fn failed_if(failed: bool) -> Status {
        if failed { Status::Failed } else { Status::Fine }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match dispatch(Cli::parse().command) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            // With standard error gone too, the exit code is all that is left to say.
            let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: Command) -> Result<Status> {
    match command {
        Command::Run(args) => args.run(),
        Command::Show(args) => args.run(),
        Command::Import(args) => args.run(),
        Command::List(args) => args.run(),
        Command::Schema(args) => args.run(),
        Command::Completions(args) => args.run(),
    }
}
