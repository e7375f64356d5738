//! Blind replays of public captures from Ascend silicon.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use crate::command::tickmesh;

/// A folder's name, its set-up, its chip, and where on github.com it is published.
const CAPTURES: [(&str, &str, &str, &str); 7] = [
    ("qwen3-decode-a2a3", "A", "a2a3", "seetasu/PyPTO3, cb4b369"),
    ("qwen3-layer-a2a3", "B", "a2a3", "yanghaoran29/V200-benchmark, 2ad29f2"),
    ("csa-a2a3", "B", "a2a3", "yanghaoran29/V200-benchmark, 6272635"),
    ("hca-pmu-a2a3", "C", "a2a3", "seetasu/PyPTO3, 4675132"),
    ("swa-a5", "D", "a5", "nalinaly/pypto-lib, 4772c51"),
    ("paged-attention-fork-a5", "a fork", "a5", "yanghaoran29/simpler, e50577b"),
    ("block-table-a2a3", "unknown", "a2a3", "yanghaoran29/simpler, cb0ad17"),
];

const METHOD: &str = "\
## Captures from Ascend silicon

A replay takes the graph, the kernel times and the core layout, and never when or where anything ran.
Each figure is the median makespan of `tickmesh validate`. Costs belong to a set-up, which is a runtime
build and a profiling level: A is June 2026, B September, C October with the PMU on, and D November on
a5 at level 1. The fork has a scheduler of its own, which tickmesh does not model.
";

pub fn section(folder: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let folder = folder.ok_or("this section needs the captures")?;
    let path = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let validate = |name: &str, model: &str| {
        tickmesh(&["validate", &path(name), "--model", model]).map(|mut found| found["cases"][0].take())
    };
    let scratch = tempfile::tempdir()?;
    // From the chip's plain base, which has seen only set-up A, so that a prediction is a true one.
    let calibrate = |names: &[&str], chip: &str| {
        let model = scratch.path().join(names.join("+") + ".json").to_string_lossy().into_owned();
        let (paths, base): (Vec<_>, _) =
            (names.iter().map(|name| path(name)).collect(), format!("base/{chip}"));
        let mut args = vec!["calibrate", "--model", &base, "-o", &model];
        args.extend(paths.iter().map(String::as_str));
        tickmesh(&args)?;
        Ok::<_, Box<dyn Error>>(model)
    };

    let mut fits = String::from(
        "| Capture | Set-up | Measured, us | `ideal` | Shipped model | Calibrated on its set-up (fit) | Source |\n\
         |---|---|--:|--:|--:|--:|---|\n",
    );
    let mut predictions = String::from(
        "| Calibrated on | Predicts | Measured, us | Predicted, us | 90% of seeds, us | Error | `ideal` |\n\
         |---|---|--:|--:|--:|--:|--:|\n",
    );
    for (name, set_up, chip, source) in CAPTURES {
        let peers: Vec<&str> =
            CAPTURES.iter().filter(|other| other.1 == set_up).map(|other| other.0).collect();
        let (ideal, shipped) = (validate(name, "ideal")?, validate(name, chip)?);
        let own = validate(name, &calibrate(&peers, chip)?)?;
        let kind = if shipped["fitted"] == true { "fit" } else { "other set-up" };
        let (measured, ideal) = (micros(&own["measured_ns"]), error(&ideal));
        let (shipped, own) = (error(&shipped), error(&own));
        writeln!(
            fits,
            "| {name} | {set_up} | {measured} | {ideal} | {shipped} ({kind}) | {own} | {source} |"
        )?;
        for other in peers.into_iter().filter(|&other| other != name) {
            let case = validate(name, &calibrate(&[other], chip)?)?;
            let (predicted, range) = (micros(&case["predicted_ns"]), &case["predicted_range_ns"]);
            let range = format!("{} to {}", micros(&range[0]), micros(&range[1]));
            let error = error(&case);
            writeln!(
                predictions,
                "| {other} | {name} | {measured} | {predicted} | {range} | {error} | {ideal} |"
            )?;
        }
    }
    Ok(format!(
        "{METHOD}\n### Fits, and the shipped models\n\n{fits}\n### Predictions\n\n\
         Only set-up B has two captures here, so only it gives a prediction of an unseen workload.\n\n{predictions}"
    ))
}

fn micros(ns: &Value) -> String {
    format!("{:.1}", ns.as_f64().unwrap_or(f64::NAN) / 1e3)
}

fn error(case: &Value) -> String {
    format!("{:+.1}%", 100.0 * case["error"].as_f64().unwrap_or(f64::NAN))
}
