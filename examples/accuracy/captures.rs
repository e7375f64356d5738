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

A prediction here used no cost from the capture that it predicts. But the mechanisms were chosen with all of
these captures in view, so expect larger errors on a new one.
";

const ACROSS: &str = "\
### One capture from another

Only set-up B has two captures. A cost that the first cannot determine keeps its base's value. The default
base, `a2a3`, was fitted on both, so its rows are not wholly blind. `base/a2a3` has no cost from csa-a2a3,
and csa-a2a3 overrides the one that it has from qwen3-layer-a2a3, so its rows are true predictions.
qwen3-layer-a2a3 records no submits, never waits for its orchestrator and stages one row early, while
csa-a2a3 is bound by both. So alone it says too little about csa-a2a3.
";

pub fn section(folder: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let folder = folder.ok_or("this section needs the captures")?;
    let path = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let validate = |name: &str, model: &str| {
        tickmesh(&["validate", &path(name), "--model", model]).map(|mut found| found["cases"][0].take())
    };
    let scratch = tempfile::tempdir()?;
    let calibrate = |names: &[&str], base: &str| {
        let model = scratch.path().join(names.join("+") + ".json").to_string_lossy().into_owned();
        let paths: Vec<_> = names.iter().map(|name| path(name)).collect();
        let mut args = vec!["calibrate", "--model", base, "-o", &model];
        args.extend(paths.iter().map(String::as_str));
        tickmesh(&args)?;
        Ok::<_, Box<dyn Error>>(model)
    };

    let mut fits = String::from(
        "| Capture | Set-up | Measured, us | `ideal` | Shipped model | Calibrated on its set-up (fit) | Source |\n\
         |---|---|--:|--:|--:|--:|---|\n",
    );
    let mut predictions = String::from(
        "| Calibrated on | From base | Predicts | Measured, us | Predicted, us | 90% of seeds, us | Error | `ideal` |\n\
         |---|---|---|--:|--:|--:|--:|--:|\n",
    );
    for (name, set_up, chip, source) in CAPTURES {
        let peers: Vec<&str> =
            CAPTURES.iter().filter(|other| other.1 == set_up).map(|other| other.0).collect();
        let plain = format!("base/{chip}");
        let (ideal, shipped) = (validate(name, "ideal")?, validate(name, chip)?);
        let own = validate(name, &calibrate(&peers, &plain)?)?;
        let kind = if shipped["fitted"] == true { "fit" } else { "prediction" };
        let (measured, ideal) = (micros(&own["measured_ns"]), error(&ideal));
        let (shipped, own) = (error(&shipped), error(&own));
        writeln!(
            fits,
            "| {name} | {set_up} | {measured} | {ideal} | {shipped} ({kind}) | {own} | {source} |"
        )?;
        let others = peers.into_iter().filter(|&other| other != name);
        for (other, base) in others.flat_map(|other| [(other, chip), (other, &plain)]) {
            let case = validate(name, &calibrate(&[other], base)?)?;
            let (predicted, range) = (micros(&case["predicted_ns"]), &case["predicted_range_ns"]);
            let range = format!("{} to {}", micros(&range[0]), micros(&range[1]));
            let error = error(&case);
            writeln!(
                predictions,
                "| {other} | `{base}` | {name} | {measured} | {predicted} | {range} | {error} | {ideal} |"
            )?;
        }
    }
    Ok(format!("{METHOD}\n### Each capture\n\n{fits}\n{ACROSS}\n{predictions}"))
}

fn micros(ns: &Value) -> String {
    format!("{:.1}", ns.as_f64().unwrap_or(f64::NAN) / 1e3)
}

fn error(case: &Value) -> String {
    format!("{:+.1}%", 100.0 * case["error"].as_f64().unwrap_or(f64::NAN))
}
