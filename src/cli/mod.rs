//! The `tickmesh` command line. Nothing outside this module prints or exits.

mod activity;
mod bench;
mod calibrate;
mod caret;
mod check;
mod compare;
mod completions;
mod dump;
mod guard;
mod import;
mod input;
mod list;
mod measure;
mod output;
mod refusal;
mod run;
mod schedule;
mod schema;
mod show;
mod size_rings;
mod study;
mod sweep;
mod validate;
mod what_if;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::Result;
use crate::runtime::simpler::policy::Policies;

const EXAMPLES: &str = "\
Examples:
  tickmesh run qwen3-decode -p layers=2 -o lanes.png
  tickmesh run dfx_outputs/ -o lanes.png
  tickmesh list

A workload of `-` is a scenario on standard input.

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
    Check(check::Args),
    Show(show::Args),
    Compare(compare::Args),
    WhatIf(what_if::Args),
    Bench(bench::Args),
    Sweep(sweep::Args),
    SizeRings(size_rings::Args),
    Calibrate(calibrate::Args),
    Validate(validate::Args),
    Import(import::Args),
    Measure(measure::Args),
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
    NoDevice = 3,
}

impl Status {
    fn failed_if(failed: bool) -> Status {
        if failed { Status::Failed } else { Status::Fine }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    main_with(&Policies::default())
}

/// As [`main`], with these policies for `--policy` to choose from.
pub fn main_with(policies: &Policies) -> ExitCode {
    let parsed =
        Cli::command().try_get_matches().and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (Cli { command }, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(usage) => return refusal::of_usage(&usage),
    };
    let arguments = matches.subcommand().map_or(&matches, |(_, arguments)| arguments);
    caret::warn(arguments);
    let spared = guard::spare_inputs(arguments);
    match spared.and_then(|()| guard::with_clean_interrupts(|| dispatch(command, policies))) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => refusal::of_input(&error),
    }
}

fn dispatch(command: Command, policies: &Policies) -> Result<Status> {
    match command {
        Command::Run(args) => args.run(policies),
        Command::Check(args) => args.run(policies),
        Command::Compare(args) => args.run(policies),
        Command::WhatIf(args) => args.run(policies),
        Command::Bench(args) => args.run(policies),
        Command::Sweep(args) => args.run(policies),
        Command::SizeRings(args) => args.run(policies),
        Command::Show(args) => args.run(),
        Command::Calibrate(args) => args.run(),
        Command::Validate(args) => args.run(),
        Command::Import(args) => args.run(),
        Command::Measure(args) => args.run(),
        Command::List(args) => args.run(policies),
        Command::Schema(args) => args.run(),
        Command::Completions(args) => args.run(),
    }
}
