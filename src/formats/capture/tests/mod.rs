//! Small invented captures of every form.

mod doubts;
mod forms;
mod ranks;
mod replay;
mod structure;

use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::engine::Time;
use crate::trace::Trace;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &Value)]) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        files.iter().for_each(|(name, value)| folder.write(name, &value.to_string()));
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::File::create(&path).unwrap();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            flate2::write::GzEncoder::new(file, flate2::Compression::fast())
                .write_all(text.as_bytes())
                .unwrap();
        } else {
            file.write_all(text.as_bytes()).unwrap();
        }
    }

    fn traces(&self) -> Vec<Trace> {
        let traces = super::load(self.0.path()).unwrap();
        assert!(traces.iter().all(|trace| trace.check().is_ok()));
        traces.into_iter().map(|trace| Trace { name: "capture".into(), ..trace }).collect()
    }

    fn trace(&self) -> Trace {
        let [trace] = self.traces().try_into().unwrap();
        trace
    }

    #[track_caller]
    fn refuses(&self, parts: &[&str]) {
        let message = super::load(self.0.path()).unwrap_err().to_string();
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

const RECORDS: &str = "chip_swimlane_records.json";

fn capture(records: &Value, deps: &Value) -> Folder {
    Folder::with(&[(RECORDS, records), ("deps.json", deps)])
}

fn id(ring: u64, local: u64) -> u64 {
    ring << 32 | local
}

fn us(microseconds: u64) -> Time {
    Time::from_us(microseconds)
}

/// Form B on a counter of 1 MHz, so that a cycle is a microsecond.
fn records(clusters: usize, rows: Value, scheduled: Value) -> Value {
    let mut records = json!({
        "chip_swimlane_level": 2,
        "metadata": {"clock_freq_hz": 1_000_000, "num_cores": 3 * clusters},
    });
    records["metadata"]["core_types"] = [vec!["aic"; clusters], vec!["aiv"; 2 * clusters]].concat().into();
    records["aicore_tasks"] = rows;
    records["aicpu_tasks"] = scheduled;
    records
}

fn listed(id: u64, kernels: [i32; 3]) -> Value {
    json!({"task_id": id.to_string(), "scope": "auto", "kernel_ids": kernels, "args": []})
}

fn edge(pred: u64, succ: u64) -> Value {
    json!({"pred": pred.to_string(), "succ": succ.to_string(), "arg": -1, "source": "explicit"})
}

fn labels(trace: &Trace) -> Vec<String> {
    trace.tasks.iter().map(|task| format!("{}({})", trace.kernel_name(task), task.label())).collect()
}

fn edges(trace: &Trace) -> Vec<(u32, u32)> {
    trace.edges.iter().map(|edge| (edge.from, edge.to)).collect()
}

fn has_note(trace: &Trace, part: &str) -> bool {
    trace.notes.iter().any(|note| note.contains(part))
}
