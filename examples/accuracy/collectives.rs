//! Published nccl-tests sweeps, and the two Ascend all-reduces that have a published time.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;
use tickmesh::{Model, Scenario, Simulation};

use crate::sweep::{self, HELD_OUT, Sweep, mean_error, worst_error};

const METHOD: &str = "\
## Collectives

Each point is what `tickmesh validate` predicts on the GPU's shipped model, against nccl-tests' out-of-place time.
A sweep's error is the geometric mean of the larger time over the smaller, less one. \"Links only\" is
the same with every cost of the library at zero.
";

const NOTES: &str = "
- The all-to-all sweep has three points, at 2, 16 and 32 KiB, that are twice as slow as their neighbours.
- Where one thread drives all GPUs, it sets the pace of small calls, and `collectives.enqueue` was fitted to those. No
  other cost was fitted to these sweeps, but they were seen while the mechanisms were chosen, and
  `collectives.in_switch_ranks` rests on one.
- `h100`'s network is that of AWS p5, and `a100`'s that of ALCF Sophia. A3 Mega has another, which no shipped model
  describes: a network has to be calibrated.

Here each sweep across nodes is calibrated on every other size, which tests only interpolation.
";

#[derive(Deserialize)]
struct Point {
    system: String,
    collective: String,
    ranks: u64,
    algorithm_if_known: String,
    bytes: u64,
    time_us: f64,
    source_url: String,
}

impl Point {
    fn is(&self, part: &str) -> bool {
        self.system.contains(part)
    }

    /// A short name for its system.
    fn name(&self) -> &'static str {
        match self {
            _ if self.is("AWS p5") => "H100, two nodes, AWS p5",
            _ if self.is("A3 Mega") => "H100, two nodes, A3 Mega",
            _ if self.is("Sophia") => "A100, two nodes, ALCF Sophia",
            _ if self.is("A100") => "A100, a thread per GPU",
            _ if self.is("thread per GPU") => "H100, a thread per GPU",
            _ => "H100, one thread",
        }
    }
}

fn sweep_of(points: &[Point]) -> Sweep {
    let first = &points[0];
    Sweep {
        model: if first.is("A100") { "a100" } else { "h100" }.to_owned(),
        collective: first.collective.clone(),
        ranks: first.ranks,
        nodes: if first.is("2 nodes") { 2 } else { 1 },
        gpus_per_thread: if first.is("one thread") { first.ranks } else { 1 },
        rows: points.iter().map(|point| (point.bytes, point.time_us)).collect(),
    }
}

/// The settings that leave nothing of a collective but its bytes on the links.
fn links_only(model: &str) -> Vec<String> {
    let library = ["launch", "peer", "enqueue", "enqueue_channel", "enqueue_peer"];
    let mut free = library.map(|key| format!("--set=collectives.{key}=0")).to_vec();
    free.extend(["flush=0", "message=0", "tree_efficiency=100"].map(|key| format!("--set=network.{key}")));
    for protocol in ["ll", "ll128", "simple"].into_iter().chain((model == "h100").then_some("in_switch")) {
        let keys = ["setup=0", "step=0", "payload=100", "channel_bandwidth=10000TB/s"];
        free.extend(keys.map(|key| format!("--set={protocol}.{key}")));
    }
    free
}

/// A row of the table, and whether the shipped model was fitted to its sweep.
fn row(first: &Point, sweep: &Sweep) -> Result<(String, bool), Box<dyn Error>> {
    let Point { collective, ranks, algorithm_if_known: algorithm, source_url, .. } = first;
    let folder = tempfile::tempdir()?;
    let log = [sweep.write(&folder.path().join("sweep.log"))?];
    let forced = format!("--set=collectives.algorithm={}", algorithm.to_lowercase());
    let (mut flags, free) =
        (Vec::from_iter((!algorithm.is_empty()).then_some(&*forced)), links_only(&sweep.model));
    let found = sweep::report("validate", &log, &flags)?;
    flags.extend(free.iter().map(String::as_str));
    let plain = mean_error(&sweep::report("validate", &log, &flags)?);
    let source = source_url.split('/').skip(3).take(2).collect::<Vec<_>>().join("/");
    let is_fit = found["cases"][0]["fitted"] == true;
    let role = match found["cases"][0]["base_fitted"] == true {
        _ if is_fit => "fit",
        true => "launches fitted",
        false => "prediction",
    };
    let (name, count, error, worst) =
        (first.name(), sweep.rows.len(), mean_error(&found), worst_error(&found));
    let collective = format!("{collective} {algorithm}");
    let row = format!(
        "| {name} | {} | {ranks} | {count} | {role} | {error:.1}% | {worst:+.0}% | {plain:.0}% | {source} |\n",
        collective.trim_end()
    );
    Ok((row, is_fit))
}

/// The makespan of the built-in all-reduce, in microseconds.
fn all_reduce(model: &str, ranks: u32, bytes: u64) -> Result<f64, Box<dyn Error>> {
    let scenario =
        Scenario::load("all-reduce")?.param("ranks", &ranks.to_string()).param("bytes", &bytes.to_string());
    let prediction = Simulation::new(&scenario, &Model::load(model)?)?.run()?;
    match prediction.diagnostics().first() {
        Some(diagnostic) => Err(diagnostic.message().into()),
        None => Ok(prediction.makespan().us()),
    }
}

pub fn section(data: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let path = data.ok_or("this section needs collectives.csv")?.join("collectives.csv");
    let mut reader = csv::Reader::from_path(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let points = reader.deserialize().collect::<Result<Vec<Point>, _>>()?;
    let key = |point: &Point| {
        (point.system.clone(), point.collective.clone(), point.ranks, point.algorithm_if_known.clone())
    };
    let (mut fits, mut predictions, mut halves) = (String::new(), String::new(), String::new());
    for points in points.chunk_by(|a, b| key(a) == key(b)) {
        let (name, sweep) = (points[0].name(), sweep_of(points));
        let (row, is_fit) = row(&points[0], &sweep)?;
        let rows = if is_fit { &mut fits } else { &mut predictions };
        *rows += &row;
        if sweep.nodes > 1 {
            writeln!(halves, "| {name} | {} | {} |", sweep.collective, sweep::by_halves(&sweep)?)?;
        }
    }
    let mut text = format!(
        "{METHOD}\n| System | Collective | Ranks | Points | Kind | Error | Worst point | Links only | Source on github.com |\n\
         |---|---|--:|--:|---|--:|--:|--:|---|\n{fits}{predictions}{NOTES}\n\
         | System | Collective | {HELD_OUT}\n{halves}\n\
         On Ascend, only the all-reduce of 5,416 x 1,408 halves in pto-isa's `gemm_ar` has a published time.\n\n\
         | Model | Ranks | Kind | Measured, us | Predicted, us | Error | `ideal` |\n|---|--:|---|--:|--:|--:|--:|\n"
    );
    for (model, ranks, kind, measured) in [("a2a3", 8, "fit", 437.3), ("a5", 2, "prediction", 530.8)] {
        let time = |model| all_reduce(model, ranks, 5416 * 1408 * 2);
        let (predicted, ideal) = (time(model)?, time("ideal")?);
        let [error, ideal] = [predicted, ideal].map(|time| 100.0 * (time / measured - 1.0));
        writeln!(
            text,
            "| `{model}` | {ranks} | {kind} | {measured} | {predicted:.1} | {error:+.1}% | {ideal:+.1}% |"
        )?;
    }
    Ok(text)
}
