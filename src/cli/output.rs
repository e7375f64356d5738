//! What the commands share on the way out: the flags for files, and standard output.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;

use crate::{Error, ErrorKind, Result, Selection, Time, View};

/// The flags that ask for pictures and exports.
#[derive(clap::Args)]
pub(super) struct Files {
    /// Writes a file, by extension: .svg, .png, .html, .json (Perfetto), .csv or .trace
    #[arg(short, long = "output", value_name = "FILE")]
    pub outputs: Vec<PathBuf>,
    /// Zooms a picture to a stretch of its time axis, as in 100us..250us
    #[arg(long, value_name = "FROM..TO", value_parser = window)]
    window: Option<Range<Time>>,
    /// The cores that a picture opens into pipes and roles: all, none, or a list such as 0,24-26
    #[arg(long, value_name = "CORES")]
    lanes: Option<Selection>,
    /// The ranks that a picture shows: all, or a list such as 0-3
    #[arg(long, value_name = "RANKS")]
    ranks: Option<Selection>,
}

fn window(text: &str) -> Result<Range<Time>, String> {
    let parts = ["..", ":", ",", "-"].into_iter().find_map(|separator| text.split_once(separator));
    let (start, end) = parts.ok_or("give a start and an end, as in 100us..250us")?;
    let start = if start.is_empty() { Time::ZERO } else { start.parse()? };
    let window = start..end.parse()?;
    if window.is_empty() { Err("the window must end after it starts".to_owned()) } else { Ok(window) }
}

impl Files {
    pub fn view(&self) -> View {
        View { window: self.window.clone(), lanes: self.lanes.clone(), ranks: self.ranks.clone() }
    }
}

/// What a command prints, and whether it exits with status 1.
pub(super) struct Reply {
    pub text: String,
    /// Whether the simulated system hung, failed, raced or regressed.
    pub failed: bool,
}

impl Reply {
    pub fn text(text: String) -> Reply {
        Reply { text, failed: false }
    }

    /// Gives a result's text, or its JSON if the user asked for that.
    pub fn of(result: &(impl Display + Serialize), as_json: bool) -> Reply {
        if !as_json {
            return Reply::text(result.to_string());
        }
        Reply::text(serde_json::to_string_pretty(result).expect("a result holds only JSON values") + "\n")
    }

    pub fn failed_if(self, failed: bool) -> Reply {
        Reply { failed, ..self }
    }
}

/// Writes to standard output. It is no error if the reader has left, as `head` does.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new("standard output", cause).with_kind(ErrorKind::Io))
        }
        _ => Ok(()),
    }
}
