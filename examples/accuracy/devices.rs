//! Real devices: calibrate on the probes, then predict scenarios that the calibration never saw.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use crate::command::tickmesh;

const PROBES: [&str; 7] = ["dispatch", "fan-out", "mbarrier", "copy", "tma", "contention", "arithmetic"];
const RUNS: &str = "21";

/// Each is a scenario with its flags.
const ON_HOST: [&str; 3] =
    ["layered-dag -p tasks=1000", "tiled-matmul", "paged-attention -p bodies=false -p batch=4"];
const ON_CUDA: [&str; 5] = [
    "layered-dag -p tasks=5000",
    "tiled-matmul",
    "paged-attention -p bodies=false -p batch=16",
    "tma-elementwise-add -p m=2048 -p n=2048",
    "tma-pipeline -p sms=16",
];

const METHOD: &str = "\
The model is calibrated on the probes alone, so every row is a prediction. It is made from the scenario, with
no recorded time. A replay takes the measured kernel times, and so tests only the runtime's costs. Each figure is
the median makespan of 21 runs or seeds. The `ideal` column is the device's model before calibration, whose
runtime is free.";

/// The section of the accuracy report. A GPU's table is the one that the `device` example saved.
#[allow(dead_code, reason = "the `device` example shares this file")]
pub fn section(_: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let host = table("host", tempfile::tempdir()?.path())?;
    let saved = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/reports/cuda/accuracy.md"));
    let cuda =
        saved.unwrap_or_else(|_| "`--device cuda` has not run on a GPU, so it has no figures.\n".to_owned());
    Ok(format!("## Real devices\n\n{METHOD}\n\n### `host`\n\n{host}\n### `cuda`\n\n{cuda}"))
}

/// Leaves the traces and the calibrated model in `folder`.
pub fn table(device: &str, folder: &Path) -> Result<String, Box<dyn Error>> {
    let path = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let command = |verb: &str, workload: &str, flags: &[&str]| {
        let words: Vec<&str> =
            [verb].into_iter().chain(workload.split(' ')).chain(flags.iter().copied()).collect();
        let found = tickmesh(&words)?;
        match found["diagnostics"].as_array().into_iter().flatten().find(|found| found["severity"] == "error")
        {
            Some(failure) => {
                Err::<Value, Box<dyn Error>>(format!("{verb} {workload}: {}", failure["message"]).into())
            }
            None => Ok(found),
        }
    };
    let traces = PROBES.map(|probe| path(&format!("probe-{probe}.trace")));
    for (probe, trace) in PROBES.iter().zip(&traces) {
        command("measure", &format!("probes/{probe}"), &["--device", device, "-o", trace])?;
    }
    let model = path(if device == "cuda" { "h100.json" } else { "host.json" });
    tickmesh(&[&["calibrate", "-o", &model], &traces.each_ref().map(String::as_str)[..]].concat())?;

    let mut rows = String::from(
        "| Scenario | Tasks | Values checked | Measured, us | Predicted, us | Error | Replay | `ideal` |\n\
         |---|--:|--:|--:|--:|--:|--:|--:|\n",
    );
    let mut machine = Value::Null;
    for (number, workload) in (1..).zip(if device == "cuda" { &ON_CUDA[..] } else { &ON_HOST }) {
        let trace = path(&format!("{number}-{}.trace", workload.split(' ').next().unwrap_or_default()));
        let mut run = command("measure", workload, &["--device", device, "--runs", RUNS, "-o", &trace])?;
        let predicted = command("run", workload, &["--model", &model, "--runs", RUNS])?;
        let replayed = tickmesh(&["validate", &trace, "--model", &model])?;
        let ideal = tickmesh(&["validate", &trace, "--model", device])?;
        let micros = |ns: &Value| ns.as_f64().unwrap_or(f64::NAN) / 1e3;
        let (measured, predicted) = (micros(&run["makespan_ns"]), micros(&predicted["makespan_ns"]));
        let [replayed, ideal] = [replayed, ideal].map(|found| micros(&found["cases"][0]["predicted_ns"]));
        let errors =
            [predicted, replayed, ideal].map(|time| format!("{:+.1}%", 100.0 * (time / measured - 1.0)));
        let (tasks, values, errors) = (&run["tasks"], &run["verified"], errors.join(" | "));
        writeln!(rows, "| `{workload}` | {tasks} | {values} | {measured:.1} | {predicted:.1} | {errors} |")?;
        machine = run["device"].take();
    }
    Ok(format!("Measured on {}.\n\n{rows}", machine.as_str().unwrap_or_default()))
}
