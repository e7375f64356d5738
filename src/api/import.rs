//! Turning a recording into a scenario file.

use std::fmt;
use std::path::PathBuf;

use super::answer::wrote;
use super::trace::Trace;
use super::workload::Workload;
use crate::engine::units::counted;
use crate::error::Result;
use crate::formats::WorkloadSource;
use crate::io::write_whole;
use crate::report::terminal;

/// Where [`import`] puts its scenario.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The scenario file to write.
    pub output: Option<PathBuf>,
}

/// The scenario that [`import`] made. It prints as that scenario, or as a summary if a file was written.
#[derive(Clone, Debug)]
pub struct Import {
    scenario: String,
    summary: Option<String>,
    trace: Trace,
}

impl Import {
    /// The text of the scenario file, which [`Scenario::parse`](crate::Scenario::parse) reads.
    pub fn scenario(&self) -> &str {
        &self.scenario
    }

    /// The recorded run that the scenario replays.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.summary.as_ref().unwrap_or(&self.scenario))
    }
}

/// Turns one run of a capture or a trace into a scenario that can be edited, as `tickmesh import` does.
pub fn import(recording: &Workload, options: &ImportOptions) -> Result<Import> {
    let run = recording.recorded_run()?;
    let scenario = WorkloadSource::replay(&run)?.text()?;
    let mut summary = None;
    if let Some(path) = &options.output {
        write_whole(path, |out| out.write_all(scenario.as_bytes()))?;
        let (tasks, edges) =
            (counted(run.tasks.len() as u64, "task"), counted(run.edges.len() as u64, "edge"));
        terminal::notes(summary.insert(format!("{}: {tasks}, {edges}\n", wrote(path))), &run.notes);
    }
    Ok(Import { scenario, summary, trace: Trace(run) })
}
