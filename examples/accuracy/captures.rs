//! Blind replays of public captures from Ascend silicon.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use crate::command::tickmesh;

/// A folder's name, its set-up, its chip, and where on github.com it is published.
const CAPTURES: [(&str, &str, &str, &str); 9] = [
    ("qwen3-decode-a2a3", "A", "a2a3", "seetasu/PyPTO3, cb4b369"),
    ("qwen3-layer-a2a3", "B", "a2a3", "yanghaoran29/V200-benchmark, 2ad29f2"),
    ("csa-a2a3", "B", "a2a3", "yanghaoran29/V200-benchmark, 6272635"),
    ("csa-ht20-a2a3", "B", "a2a3", "yanghaoran29/V200-benchmark, e3f2029"),
    ("hca-pmu-a2a3", "C", "a2a3", "seetasu/PyPTO3, 4675132"),
    ("swa-a5", "D", "a5", "nalinaly/pypto-lib, 4772c51"),
    ("moe-2rank-a2a3", "E", "a2a3", "seetasu/PyPTO3, 7765f4b"),
    ("paged-attention-fork-a5", "a fork", "a5", "yanghaoran29/simpler, e50577b"),
    ("block-table-a2a3", "unknown", "a2a3", "yanghaoran29/simpler, cb0ad17"),
];

const METHOD: &str = "\
## Captures from Ascend silicon

A replay takes the graph, the kernel times, the orchestrator's own time and the core layout, and never when or
where anything ran. Each figure is the median makespan of `tickmesh validate`. Costs belong to a set-up: A is the
runtime of June 2026, B of September, C of October with the PMU on, D of November on a5 at level 1, and E of
October on two ranks. The fork has a scheduler of its own, which tickmesh does not model.

A prediction here used no cost from the capture that it predicts. Two captures gave the base models their costs, and
are marked so: a shipped model keeps those costs that its own fit could not measure. The mechanisms were chosen with
all of these captures in view, so expect larger errors on a new one.
";

const PARTS: &str = "\
### The parts

Busy times, after calibration on the capture's set-up, so these are fits. A replay takes the orchestrator's
recorded work, and its error shows only that what is taken out is put back. A scenario pays the model's costs
in its place, and the last column is their error.
";

const LEFT_OUT: &str = "\
### Each capture left out

Only set-up B has several captures. Each is predicted from the others, starting from `base/a2a3`.
In csa-a2a3 a scheduler stalls three times for 9 to 15 us on the critical path, as on a page fault, which is 7% of
the run. It is also the only one that stages many tasks early. csa-ht20-a2a3 is the only long run, and
its steps are quicker than those of the other two.
";

/// Runs `tickmesh` on the captures in a folder.
struct Captures<'a> {
    folder: &'a Path,
    scratch: tempfile::TempDir,
}

impl Captures<'_> {
    fn path(&self, name: &str) -> String {
        self.folder.join(name).to_string_lossy().into_owned()
    }

    fn validate(&self, name: &str, model: &str, flags: &[&str]) -> Result<Value, Box<dyn Error>> {
        let mut found = tickmesh(&[&["validate", &self.path(name), "--model", model], flags].concat())?;
        Ok(found["cases"][0].take())
    }

    /// Returns the path of the model that is fitted to these captures.
    fn calibrate(&self, names: &[&str], chip: &str) -> Result<String, Box<dyn Error>> {
        let file = self.scratch.path().join(names.join("+") + ".json");
        let (model, base) = (file.to_string_lossy().into_owned(), format!("base/{chip}"));
        if !file.exists() {
            let paths: Vec<_> = names.iter().map(|name| self.path(name)).collect();
            let mut args = vec!["calibrate", "--model", &base, "-o", &model];
            args.extend(paths.iter().map(String::as_str));
            tickmesh(&args)?;
        }
        Ok(model)
    }
}

pub fn section(folder: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let captures =
        Captures { folder: folder.ok_or("this section needs the captures")?, scratch: tempfile::tempdir()? };
    let mut fits = String::from(
        "| Capture | Set-up | Measured, us | `ideal` | Shipped model | Calibrated on its set-up (fit) | Source |\n\
         |---|---|--:|--:|--:|--:|---|\n",
    );
    let mut parts = String::from(
        "| Capture | Busy time of | Measured, us | Predicted, us | Error | With the model's costs |\n\
         |---|---|--:|--:|--:|--:|\n",
    );
    let mut left_out = String::from(
        "| Capture | Measured, us | Predicted, us | Error | 90% of seeds, us | Likely range, us |\n\
         |---|--:|--:|--:|--:|--:|\n",
    );
    for (name, set_up, chip, source) in CAPTURES {
        let peers: Vec<&str> =
            CAPTURES.iter().filter(|other| other.1 == set_up).map(|other| other.0).collect();
        let model = captures.calibrate(&peers, chip)?;
        let [ideal, shipped, own] = ["ideal", chip, &model].map(|model| captures.validate(name, model, &[]));
        let (ideal, shipped, own) = (ideal?, shipped?, own?);
        let kind = match (shipped["fitted"] == true, shipped["base_fitted"] == true) {
            (true, _) => "fit",
            (false, true) => "gave the base costs",
            (false, false) => "prediction",
        };
        let measured = micros(&own["measured_ns"]);
        let [ideal, shipped, fitted] = [&ideal, &shipped, &own].map(error);
        writeln!(
            fits,
            "| {name} | {set_up} | {measured} | {ideal} | {shipped} ({kind}) | {fitted} | {source} |"
        )?;

        for part in ["orchestrator", "schedulers"].into_iter().filter(|&part| !own[part].is_null()) {
            let modelled = match part {
                "orchestrator" => {
                    error(&captures.validate(name, &model, &["--set", "orchestrator.recorded=false"])?[part])
                }
                _ => String::new(),
            };
            let [measured, predicted] = ["measured_ns", "predicted_ns"].map(|key| micros(&own[part][key]));
            writeln!(
                parts,
                "| {name} | {part} | {measured} | {predicted} | {} | {modelled} |",
                error(&own[part])
            )?;
        }

        let others: Vec<&str> = peers.into_iter().filter(|&other| other != name).collect();
        if !others.is_empty() {
            let case = captures.validate(name, &captures.calibrate(&others, chip)?, &[])?;
            let [seeds, likely] = ["predicted_range_ns", "likely_range_ns"]
                .map(|key| format!("{} to {}", micros(&case[key][0]), micros(&case[key][1])));
            let predicted = micros(&case["predicted_ns"]);
            writeln!(
                left_out,
                "| {name} | {measured} | {predicted} | {} | {seeds} | {likely} |",
                error(&case)
            )?;
        }
    }
    Ok(format!("{METHOD}\n### Each capture\n\n{fits}\n{PARTS}\n{parts}\n{LEFT_OUT}\n{left_out}"))
}

fn micros(ns: &Value) -> String {
    format!("{:.1}", ns.as_f64().unwrap_or(f64::NAN) / 1e3)
}

fn error(figures: &Value) -> String {
    let [measured, predicted] =
        ["measured_ns", "predicted_ns"].map(|key| figures[key].as_f64().unwrap_or(f64::NAN));
    format!("{:+.1}%", 100.0 * (predicted / measured - 1.0))
}
