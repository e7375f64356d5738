//! Telling the user, and a program that asked for `--json`, why a command was refused.

use std::io::Write;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use serde_json::json;

use super::output;
use crate::error::Error;
use crate::report::text::printable;

/// Reports bad input.
pub(super) fn of_input(error: &Error) -> ExitCode {
    let message = error.to_string();
    // With standard error gone too, the exit code is all that is left to say.
    let _ = writeln!(std::io::stderr(), "error: {}", printable(&message));
    refuse(error.place(), error.cause(), &message)
}

/// Reports a command line that cannot be parsed, or prints the help or the version that it asks for.
pub(super) fn of_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let place = match error.get(ContextKind::InvalidArg) {
        Some(ContextValue::String(flag)) => flag.clone(),
        Some(ContextValue::Strings(flags)) => flags.join(", "),
        _ => "command line".to_owned(),
    };
    let rendered = error.render().to_string();
    let message = rendered.trim_start_matches("error: ").trim_end();
    // Tips and the usage follow the first paragraph.
    let cause: Vec<&str> = message.lines().map(str::trim).take_while(|line| !line.is_empty()).collect();
    refuse(&place, &cause.join(" "), message)
}

/// Every command prints its result last, so this object is the only one on standard output.
fn refuse(place: &str, cause: &str, message: &str) -> ExitCode {
    // The arguments are searched, since a usage error leaves nothing parsed.
    let mut flags = std::env::args_os().skip(1).take_while(|argument| argument != "--");
    if flags.any(|flag| flag == "--json") {
        let _ =
            output::print_json(&json!({ "error": { "place": place, "cause": cause, "message": message } }));
    }
    ExitCode::from(2)
}
