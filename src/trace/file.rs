//! Our own trace file: JSON with a version, gzipped if its name ends in `.gz`.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Diagnostic, Source, Trace};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::io::{parse_json, read_text, write_whole};

const VERSION: u64 = 1;

/// The record of one run. Times are whole picoseconds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "tickmesh trace")]
struct TraceFile<'a> {
    /// The format's version: 1.
    version: u64,
    trace: Cow<'a, Trace>,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

impl Trace {
    /// Whether a file's name ends in `.trace` or `.trace.gz`.
    pub fn is_file_name(path: &Path) -> bool {
        path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".trace")
    }

    /// Reads a trace, and checks that every index in it leads somewhere.
    pub fn read(path: &Path) -> Result<Trace> {
        let text = read_text(path)?;
        let parsed = parse_json::<TraceFile>(path, &text);
        // A newer file's keys are not mistakes, so its version is the thing to report.
        let version = parsed.as_ref().map(|file| file.version);
        let version = version.or_else(|_| parse_json(path, &text).map(|header: Header| header.version));
        if let Some(other) = version.ok().filter(|&version| version != VERSION) {
            let cause =
                format!("this tickmesh reads trace files up to version {VERSION}, and this one says {other}");
            return Err(Error::new(format!("{} (version)", path.display()), cause));
        }
        let mut trace = parsed?.trace.into_owned();
        trace
            .check()
            .map_err(|(place, cause)| Error::new(format!("{} (trace.{place})", path.display()), cause))?;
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
        serde_json::to_writer(&mut out, &TraceFile { version: VERSION, trace: Cow::Borrowed(self) })?;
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

    fn file() -> Value {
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
            ("tasks", "kernel rank parts"),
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
                let mut file = file();
                file["trace"][list][0][key] = 9.into();
                let message = read(&file).unwrap_err().to_string();
                assert!(message.contains(&format!("a.trace (trace.{list}[0])")), "{key}: {message}");
            }
        }
    }

    #[test]
    fn a_misspelt_key_gets_a_suggestion_unless_the_file_is_newer() {
        let mut file = file();
        file["trace"]["rows"][0]["finnish"] = 3.into();
        assert!(read(&file).unwrap_err().to_string().ends_with("did you mean `finish`?"));
        file["version"] = 2.into();
        assert!(read(&file).unwrap_err().to_string().ends_with("up to version 1, and this one says 2"));
    }
}
