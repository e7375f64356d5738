//! The `tickmesh` command line. It holds flags, progress, signals and printing, and does all else
//! through the public API. Nothing outside this module prints or exits.

mod activity;
mod bench;
mod calibrate;
mod caret;
mod check;
mod compare;
mod completions;
mod guard;
mod import;
mod input;
mod list;
mod measure;
mod output;
mod probe;
mod refusal;
mod run;
mod schema;
mod show;
mod size_rings;
mod study;
mod sweep;
mod validate;
mod what_if;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{Control, Policies, Result};
use input::Session;
use output::Reply;

const EXAMPLES: &str = "\
Examples:
  tickmesh run qwen3-decode -p layers=2 -o lanes.png
  tickmesh run dfx_outputs/ -o lanes.png
  tickmesh list

A workload of `-` is a scenario on standard input.

Exit status: 0 fine; 1 the simulated system hung, failed, raced or regressed; 2 bad input or usage; 3 no such device.";

/// Predicts how a task graph, a kernel or a profiled job runs on accelerators, without the chip.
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
    Probe(probe::Args),
    List(list::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    main_with(&Policies::default())
}

/// As [`main`], with these policies for `--policy` to choose from.
pub fn main_with(policies: &Policies) -> ExitCode {
    main_from(&std::env::args_os().collect::<Vec<_>>(), policies)
}

/// As [`main_with`], with these words in place of the process's arguments. The first is the program's name.
pub fn main_from(words: &[OsString], policies: &Policies) -> ExitCode {
    // The words are searched, since a usage error leaves nothing parsed.
    let wants_json = words.iter().skip(1).take_while(|&word| word != "--").any(|word| word == "--json");
    let matches = Cli::command().try_get_matches_from(words);
    let parsed = matches.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (Cli { command }, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(usage) => return refusal::of_usage(&usage, wants_json),
    };
    let arguments = matches.subcommand().map_or(&matches, |(_, arguments)| arguments);
    caret::warn(arguments);
    let session = Session { policies: policies.clone(), control: Control::default() };
    let execute = || {
        let reply = activity::showing_progress(&session.control, || dispatch(command, &session))?;
        output::print(&reply.text)?;
        Ok(ExitCode::from(u8::from(reply.failed)))
    };
    let ended = guard::spare_inputs(arguments).and_then(|()| guard::with_clean_interrupts(execute));
    ended.unwrap_or_else(|error| refusal::of_error(&error, wants_json))
}

fn dispatch(command: Command, session: &Session) -> Result<Reply> {
    match command {
        Command::Run(args) => args.run(session),
        Command::Check(args) => args.run(session),
        Command::Compare(args) => args.run(session),
        Command::WhatIf(args) => args.run(session),
        Command::Bench(args) => args.run(session),
        Command::Sweep(args) => args.run(session),
        Command::SizeRings(args) => args.run(session),
        Command::Show(args) => args.run(),
        Command::Calibrate(args) => args.run(session),
        Command::Validate(args) => args.run(session),
        Command::Import(args) => args.run(),
        Command::Measure(args) => args.run(session),
        Command::Probe(args) => args.run(session),
        Command::List(args) => args.run(session),
        Command::Schema(args) => Ok(args.run()),
        Command::Completions(args) => Ok(args.run(Cli::command())),
    }
}
