//! Our own trace file: JSON with a version, gzipped if its name ends in `.gz`.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::version1::{self, OldFile};
use super::{
    ContentionWaits, Diagnostic, Layout, Phase, RingLevel, RingSample, Round, Scope, SimplerSection, Source,
    Trace,
};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::io::{parse_json, read_text, write_whole};

const VERSION: u64 = 2;

/// The record of one run. Times are whole picoseconds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "tickmesh trace")]
struct TraceFile<'a> {
    /// The format's version: 2.
    version: u64,
    trace: Cow<'a, Trace>,
    /// Absent unless the simpler runtime ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    simpler: Option<SavedSimpler<'a>>,
}

/// The simpler runtime's scheduler threads, and what they and its orchestrator did.
#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SavedSimpler<'a> {
    /// Threads that own clusters, on each rank; 0 where a capture does not say.
    schedulers: u16,
    /// Whether one more thread resolves dependencies.
    resolver: bool,
    /// Whether one more thread wires tasks and retires them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wiring_thread: bool,
    /// Each cluster's thread; empty where a capture does not say.
    owners: Cow<'a, [u16]>,
    phases: Cow<'a, [Phase]>,
    scopes: Cow<'a, [Scope]>,
    /// In time order. Empty for a single round whose tasks could run as they were submitted.
    rounds: Cow<'a, [Round]>,
    /// In time order within a rank.
    ring_samples: Cow<'a, [RingSample]>,
    /// Each ring's capacities; empty where they were not recorded.
    ring_limits: Cow<'a, [RingLevel]>,
    /// How long the threads waited for one another. Only a simulation knows.
    #[serde(skip_serializing_if = "ContentionWaits::is_empty")]
    contention: ContentionWaits,
    /// When the last orchestrator had closed its last scope. Only a simulation knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    orchestrated: Option<Time>,
}

impl TraceFile<'_> {
    fn of(trace: &Trace) -> TraceFile<'_> {
        let (layout, section) = (&trace.layout, &trace.simpler);
        let simpler = SavedSimpler {
            schedulers: layout.schedulers,
            resolver: layout.resolver,
            wiring_thread: layout.wiring_thread,
            owners: Cow::from(&layout.owners),
            phases: Cow::from(&section.phases),
            scopes: Cow::from(&section.scopes),
            rounds: Cow::from(&section.rounds),
            ring_samples: Cow::from(&section.ring_samples),
            ring_limits: Cow::from(&section.ring_limits),
            contention: section.contention.clone(),
            orchestrated: section.orchestrated,
        };
        let simpler = (simpler != SavedSimpler::default()).then_some(simpler);
        TraceFile { version: VERSION, trace: Cow::Borrowed(trace), simpler }
    }

    fn into_trace(self) -> Trace {
        let (trace, saved) = (self.trace.into_owned(), self.simpler.unwrap_or_default());
        let SavedSimpler { schedulers, resolver, wiring_thread, .. } = saved;
        Trace {
            layout: Layout {
                schedulers,
                resolver,
                wiring_thread,
                owners: saved.owners.into_owned(),
                ..trace.layout
            },
            simpler: SimplerSection {
                phases: saved.phases.into_owned(),
                scopes: saved.scopes.into_owned(),
                rounds: saved.rounds.into_owned(),
                ring_samples: saved.ring_samples.into_owned(),
                ring_limits: saved.ring_limits.into_owned(),
                contention: saved.contention,
                orchestrated: saved.orchestrated,
            },
            ..trace
        }
    }
}

/// The key in a file of what [`Trace::check`] calls `position`.
fn key_of(position: &str) -> String {
    if position.starts_with("simpler") { position.to_owned() } else { format!("trace.{position}") }
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

/// The trace in a file's text, and the file's version.
fn parse(path: &Path, text: &str) -> Result<(Trace, u64)> {
    // A file may be large, so the version is read in a pass of its own only if this one fails.
    let parsed = parse_json::<TraceFile>(path, text);
    let version = match &parsed {
        Ok(file) => file.version,
        Err(error) => parse_json::<Header>(path, text).map_err(|_| error.clone())?.version,
    };
    match version {
        VERSION => Ok((parsed?.into_trace(), version)),
        1 => parse_json::<OldFile>(path, text).map(|file| (file.migrate(), version)),
        // A newer file's keys are not mistakes, so its version is the thing to report.
        _ => {
            let cause = format!(
                "this tickmesh reads trace files up to version {VERSION}, and this one says {version}"
            );
            Err(Error::new(format!("{} (version)", path.display()), cause))
        }
    }
}

impl Trace {
    /// Whether a file's name ends in `.trace` or `.trace.gz`.
    pub fn is_file_name(path: &Path) -> bool {
        path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".trace")
    }

    /// Reads a trace, and checks that every index in it leads somewhere.
    pub fn read(path: &Path) -> Result<Trace> {
        let (mut trace, version) = parse(path, &read_text(path)?)?;
        if let Err((position, cause)) = trace.check() {
            let key = if version == VERSION { key_of(&position) } else { version1::key_of(&position) };
            return Err(Error::new(format!("{} ({key})", path.display()), cause));
        }
        if !trace.failed() {
            trace.diagnostics.extend(trace.unsaved_failure());
        }
        Ok(trace)
    }

    /// A file need not hold diagnostics, but the simulator completes every task that it submits in a
    /// run that finishes. A capture may just have lost the record.
    fn unsaved_failure(&self) -> Option<Diagnostic> {
        if self.origin.source != Source::Simulated {
            return None;
        }
        let mut unfinished =
            self.tasks.iter().filter(|task| task.submit.is_some() && task.completed.is_none());
        let first = unfinished.next()?;
        let tasks = 1 + unfinished.count() as u64;
        let message = format!(
            "the run did not finish: {} never completed, starting with {} (`{}`) on rank {}. The cause was not \
             saved in this trace",
            counted(tasks, "task"),
            first.label(),
            self.kernel_name(first),
            first.rank
        );
        let fix = "run the workload again to see the cause";
        Some(Diagnostic::error("unfinished_run", message).with("tasks", tasks).with("fix", fix))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, |out| {
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
                return self.write_json(out);
            }
            let mut zipped = GzEncoder::new(out, Compression::fast());
            self.write_json(&mut zipped)?;
            zipped.try_finish()
        })
    }

    fn write_json(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, &TraceFile::of(self))?;
        out.write_all(b"\n")?;
        out.flush()
    }
}

/// The JSON Schema of a trace file.
pub(crate) fn schema() -> Value {
    schemars::schema_for!(TraceFile).to_value()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn old_file() -> Value {
        json!({"version": 1, "trace": {
            "layout": {"ranks": 1, "clusters": 1, "schedulers": 1, "owners": [0]},
            "kernels": ["work"],
            "labels": ["copy"],
            "tasks": [{"id": u64::MAX, "kernel": 0, "rank": 0, "parts": 1, "blocks": 1}, {"kind": "dummy"}],
            "edges": [{"from": 0, "to": 1}],
            "rows": [{"task": 0, "block": 0, "core": 0, "start": 1, "end": 2}],
            "phases": [{"rank": 0, "thread": 0, "kind": "dispatch", "start": 0, "end": 1, "count": 1}],
            "scopes": [{"rank": 0, "ring": 0}],
            "rounds": [{"rank": 0, "orchestrated": 1, "submitted": 2, "serial": true}],
            "ring_samples": [{"at": 0, "rank": 0, "ring": 0, "level": {}}],
            "tracks": [{"rank": 0, "core": 0, "name": "pipe"}],
            "spans": [{"track": 0, "label": 0, "kind": "copy", "task": 0, "start": 1, "end": 2}],
            "transfers": [{"label": 0, "task": 0, "from_rank": 0, "to_rank": 0, "bytes": 8, "start": 1, "end": 2}],
        }})
    }

    fn file() -> Value {
        serde_json::to_value(TraceFile::of(&read(&old_file()).unwrap())).unwrap()
    }

    fn read(file: &Value) -> Result<Trace> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.trace"), file.to_string()).unwrap();
        Trace::read(&folder.path().join("a.trace"))
    }

    #[test]
    fn a_trace_reads_back_plain_or_gzipped() {
        let (trace, folder) = (read(&file()).unwrap(), tempfile::tempdir().unwrap());
        for path in ["a.trace", "a.trace.gz"].map(|name| folder.path().join(name)) {
            trace.write(&path).unwrap();
            assert!(Trace::is_file_name(&path));
            assert_eq!(Trace::read(&path).unwrap(), trace);
        }
    }

    #[test]
    fn diagnostics_read_back_with_every_detail() {
        let (mut trace, folder) = (read(&file()).unwrap(), tempfile::tempdir().unwrap());
        trace.diagnostics.push(Diagnostic::warning("odd", "a warning"));
        assert!(!trace.failed());
        let hang = Diagnostic::error("hang", "it hangs").with("ranks", [1, 2]).with("seed", u64::MAX);
        trace.diagnostics.push(hang.with("waits", json!({"for": "flag", "share": 0.25})));
        let path = folder.path().join("a.trace");
        trace.write(&path).unwrap();
        assert_eq!(Trace::read(&path).unwrap(), trace);
        assert!(trace.failed());
    }

    #[test]
    fn a_simulated_task_that_was_submitted_and_never_completed_proves_a_failure() {
        let mut file = file();
        assert!(!read(&file).unwrap().failed(), "no runtime submitted these tasks");
        file["trace"]["tasks"][1]["submit"] = json!({"start": 0, "end": 1});
        let hung = read(&file).unwrap();
        assert!(hung.failed());
        assert!(hung.diagnostics[0].message().contains("1 task never completed"));
        file["trace"]["origin"] = json!({"source": "captured"});
        assert!(!read(&file).unwrap().failed());
    }

    #[test]
    fn every_index_is_checked() {
        let indices = [
            ("tasks", "kernel rank parts track"),
            ("edges", "from to"),
            ("rows", "task block core start"),
            ("phases", "rank thread start"),
            ("scopes", "rank ring"),
            ("rounds", "rank submitted"),
            ("ring_samples", "rank ring"),
            ("tracks", "rank core"),
            ("spans", "track label task start"),
            ("transfers", "label task from_rank to_rank start"),
        ];
        for (list, keys) in indices {
            for key in keys.split(' ') {
                for mut file in [old_file(), file()] {
                    let section = if file["trace"].get(list).is_some() { "trace" } else { "simpler" };
                    file[section][list][0][key] = 9.into();
                    let message = read(&file).unwrap_err().to_string();
                    assert!(message.contains(&format!("a.trace ({section}.{list}[0])")), "{key}: {message}");
                }
            }
        }
    }

    #[test]
    fn a_misspelt_key_gets_a_suggestion_unless_the_file_is_newer() {
        let mut file = file();
        file["trace"]["rows"][0]["finnish"] = 3.into();
        assert!(read(&file).unwrap_err().to_string().ends_with("did you mean `finish`?"));
        file["version"] = 3.into();
        assert!(read(&file).unwrap_err().to_string().ends_with("up to version 2, and this one says 3"));
    }
}
