//! Published nccl-tests sweeps, and the two Ascend all-reduces that have a published time.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;
use tickmesh::{Model, Scenario, Simulation};

const METHOD: &str = "\
## Collectives

Each point is the makespan of the built-in scenario on `h100`, against nccl-tests' out-of-place time.
A sweep's error is the geometric mean of the larger time over the smaller, less one. \"Links only\" is
the same run with every cost of the library at zero.
";

const NOTES: &str = "
- The all-to-all sweep has three points, at 2, 16 and 32 KiB, that are twice as slow as their neighbours.
- Where one thread drives all GPUs, the host cannot launch more often than every 23 us. tickmesh does not
  model that, so those sweeps are also given from 4 MiB, where the GPUs set the pace. No cost was fitted to
  them, but they were seen while the mechanisms were chosen, and `collectives.in_switch_ranks` rests on one.
- `h100`'s network is that of AWS p5. Its one fitted cost is the latency of the smallest messages.
  A3 Mega has another network, which no shipped model describes.
";

/// From here up, a single launching thread keeps ahead of the GPUs.
const LARGE: u64 = 4 << 20;

#[derive(Deserialize)]
struct Point {
    system: String,
    collective: String,
    ranks: u32,
    algorithm_if_known: String,
    bytes: u64,
    time_us: f64,
    source_url: String,
}

fn predict(
    scenario: &str,
    model: &str,
    ranks: u32,
    bytes: u64,
    keys: &[(String, &str)],
) -> Result<f64, Box<dyn Error>> {
    let scenario =
        Scenario::load(scenario)?.param("ranks", &ranks.to_string()).param("bytes", &bytes.to_string());
    let model = keys.iter().try_fold(Model::load(model)?, |model, (key, value)| model.set(key, value))?;
    let prediction = Simulation::new(&scenario, &model)?.run()?;
    match prediction.diagnostics().first() {
        Some(diagnostic) => Err(diagnostic.message().into()),
        None => Ok(prediction.makespan().us()),
    }
}

/// The logarithm of predicted over measured, for each point.
fn errors(points: &[Point], keys: &[(String, &str)]) -> Result<Vec<f64>, Box<dyn Error>> {
    let error = |point: &Point| {
        let scenario = point.collective.replace("alltoall", "all_to_all").replace('_', "-");
        let (algorithm, mut keys) = (point.algorithm_if_known.to_lowercase(), keys.to_vec());
        keys.extend(
            (!algorithm.is_empty()).then(|| ("collectives.algorithm".to_owned(), algorithm.as_str())),
        );
        Ok((predict(&scenario, "h100", point.ranks, point.bytes, &keys)? / point.time_us).ln())
    };
    points.iter().map(error).collect()
}

fn row(name: &str, role: &str, points: &[Point]) -> Result<String, Box<dyn Error>> {
    let mut free = vec![("collectives.launch".to_owned(), "0"), ("collectives.peer".to_owned(), "0")];
    for protocol in ["ll", "ll128", "simple", "in_switch"] {
        let keys = [("setup", "0"), ("step", "0"), ("payload", "100"), ("channel_bandwidth", "10000TB/s")];
        free.extend(keys.map(|(key, value)| (format!("{protocol}.{key}"), value)));
    }
    let mean = |errors: &[f64]| {
        100.0 * (errors.iter().map(|error| error.abs()).sum::<f64>() / errors.len() as f64).exp_m1()
    };
    let found = errors(points, &[])?;
    let worst = 100.0 * found.iter().fold(0.0_f64, |a, &b| if b.abs() > a.abs() { b } else { a }).exp_m1();
    let Point { collective, ranks, algorithm_if_known: algorithm, source_url, .. } = &points[0];
    let source = source_url.split('/').skip(3).take(2).collect::<Vec<_>>().join("/");
    let (count, error, plain) = (points.len(), mean(&found), mean(&errors(points, &free)?));
    let collective = format!("{collective} {algorithm}");
    Ok(format!(
        "| {name} | {} | {ranks} | {count} | {role} | {error:.1}% | {worst:+.0}% | {plain:.0}% | {source} |\n",
        collective.trim_end()
    ))
}

pub fn section(data: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let path = data.ok_or("this section needs collectives.csv")?.join("collectives.csv");
    let mut reader = csv::Reader::from_path(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let points = reader.deserialize().collect::<Result<Vec<Point>, _>>()?;
    let sweep = |point: &Point| {
        (point.system.clone(), point.collective.clone(), point.ranks, point.algorithm_if_known.clone())
    };
    let (mut fits, mut predictions, mut uncovered) = (String::new(), String::new(), 0);
    for points in points.chunk_by(|a, b| sweep(a) == sweep(b)) {
        let is = |part| points[0].system.contains(part);
        if !is("H100") {
            uncovered += 1;
        } else if is("thread per GPU") {
            fits += &row("A thread per GPU", "fit", points)?;
        } else if is("AWS p5") {
            fits += &row("Two nodes, AWS p5", "latency fitted", points)?;
        } else if is("one thread") {
            let large = &points[points.partition_point(|point| point.bytes < LARGE)..];
            predictions += &row("One thread, from 4 MiB", "prediction", large)?;
            if large.len() < points.len() {
                predictions += &row("One thread, all sizes", "prediction", points)?;
            }
        } else {
            predictions += &row("Two nodes, A3 Mega", "prediction", points)?;
        }
    }
    let mut text = format!(
        "{METHOD}\n| System | Collective | Ranks | Points | Kind | Error | Worst point | Links only | Source on github.com |\n\
         |---|---|--:|--:|---|--:|--:|--:|---|\n{fits}{predictions}{NOTES}\
         - {uncovered} sweeps are of A100s, for which there is no model.\n\n\
         On Ascend, only the all-reduce of 5,416 x 1,408 halves in pto-isa's `gemm_ar` has a published time.\n\n\
         | Model | Ranks | Kind | Measured, us | Predicted, us | Error | `ideal` |\n|---|--:|---|--:|--:|--:|--:|\n"
    );
    for (model, ranks, kind, measured) in [("a2a3", 8, "fit", 437.3), ("a5", 2, "prediction", 530.8)] {
        let time = |model| predict("all-reduce", model, ranks, 5416 * 1408 * 2, &[]);
        let (predicted, ideal) = (time(model)?, time("ideal")?);
        let [error, ideal] = [predicted, ideal].map(|time| 100.0 * (time / measured - 1.0));
        writeln!(
            text,
            "| `{model}` | {ranks} | {kind} | {measured} | {predicted:.1} | {error:+.1}% | {ideal:+.1}% |"
        )?;
    }
    Ok(text)
}
