//! What the commands share on the way out: files, standard output and progress.

use std::io::{self, Write};
use std::path::PathBuf;

use indicatif::ProgressBar;
use serde_json::Value;

use crate::engine::units;
use crate::error::{Error, Result};
use crate::report::{self, Panel, Selection, View};
use crate::trace::{Interval, Trace};

/// The flags that ask for pictures and exports.
#[derive(clap::Args)]
pub(super) struct Files {
    /// Writes a file, by extension: .svg, .png, .html, .json (Perfetto), .csv or .trace
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Zooms a picture to a stretch of its time axis, as in 100us..250us
    #[arg(long, value_name = "FROM..TO", value_parser = window)]
    window: Option<Interval>,
    /// The cores that a picture opens into pipes and roles: all, none, or a list such as 0,24-26
    #[arg(long, value_name = "CORES")]
    lanes: Option<Selection>,
    /// The ranks that a picture shows: all, or a list such as 0-3
    #[arg(long, value_name = "RANKS")]
    ranks: Option<Selection>,
}

fn window(text: &str) -> Result<Interval, String> {
    let parts = ["..", ":", ",", "-"].into_iter().find_map(|separator| text.split_once(separator));
    let (start, end) = parts.ok_or("give a start and an end, as in 100us..250us")?;
    let window =
        Interval { start: units::time(if start.is_empty() { "0" } else { start })?, end: units::time(end)? };
    if window.start < window.end { Ok(window) } else { Err("the window must end after it starts".to_owned()) }
}

impl Files {
    pub fn any(&self) -> bool {
        !self.outputs.is_empty()
    }

    pub fn has_trace(&self) -> bool {
        self.outputs.iter().any(|path| Trace::is_file_name(path))
    }

    /// Refuses a bad path before any time is spent.
    pub fn check(&self) -> Result<()> {
        self.outputs.iter().try_for_each(|path| report::check_path(path))
    }

    /// Writes every file, and returns a line about each. An HTML report repeats `summary`.
    pub fn write(&self, panels: &[Panel], summary: &str, failed: bool) -> Result<String> {
        let view = View {
            window: self.window,
            open: self.lanes.clone(),
            ranks: self.ranks.clone(),
            summary: summary.to_owned(),
            failed,
            compared: false,
        };
        let mut text = String::new();
        for path in &self.outputs {
            report::write(path, panels, &view)?;
            text += &format!("{}wrote {}\n", if text.is_empty() { "\n" } else { "" }, path.display());
        }
        Ok(text)
    }
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::new("standard output", cause)),
        _ => Ok(()),
    }
}

pub(super) fn print_json(value: &Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

/// A bar on standard error, which shows only on a terminal and clears itself.
pub(super) fn progress(steps: u64) -> ProgressBar {
    ProgressBar::new(steps).with_finish(indicatif::ProgressFinish::AndClear)
}
