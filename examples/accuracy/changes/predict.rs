//! What tickmesh predicts for one row of a published change.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use serde_json::Value;

use super::published::{Change, Row, Span};
use crate::command::tickmesh;

pub const SEEDS: &str = "10";

/// a2a3 deals its clusters to three threads in turn.
const THREADS: u64 = 3;

/// Makes one run with these arguments, and returns a span of it in nanoseconds.
type Measure = fn(&[&str]) -> Result<f64, Box<dyn Error>>;

pub struct Predicted {
    pub micros: [f64; 2],
    pub percent: f64,
    /// None for a span that `compare` does not judge.
    pub robust: Option<bool>,
    pub rests_on: BTreeSet<String>,
}

pub fn predict(change: &Change, row: &Row) -> Result<Predicted, Box<dyn Error>> {
    let each: Vec<_> = row
        .workloads
        .iter()
        .map(|workload| one_workload(change, workload, row.span))
        .collect::<Result<_, _>>()?;
    let mean = |figure: fn(&Predicted) -> f64| each.iter().map(figure).sum::<f64>() / each.len() as f64;
    Ok(Predicted {
        micros: [mean(|one| one.micros[0]), mean(|one| one.micros[1])],
        percent: mean(|one| one.percent),
        robust: each.iter().map(|one| one.robust).reduce(|all, one| Some(all? && one?)).flatten(),
        rests_on: each.iter().flat_map(|one| one.rests_on.clone()).collect(),
    })
}

/// The flags that give these settings to both sides.
fn common_flags(settings: &str) -> impl Iterator<Item = &str> {
    settings.split_whitespace().flat_map(|setting| match setting.split_once('=') {
        Some(("model", name)) => ["--model", name],
        Some(("policy", name)) => ["--policy", name],
        _ => ["--set", setting],
    })
}

fn number(value: &Value) -> Result<f64, Box<dyn Error>> {
    Ok(value.as_f64().ok_or("a published change's workload fails")?)
}

fn one_workload(change: &Change, workload: &str, span: Span) -> Result<Predicted, Box<dyn Error>> {
    let common = change.common.iter().flat_map(|settings| common_flags(settings));
    let shared: Vec<_> = workload.split(' ').chain(common).collect();
    let of_each_run = |measure: Measure| {
        let side = |settings| {
            measure(
                &["run", "--runs", "1"]
                    .into_iter()
                    .chain(shared.clone())
                    .chain(common_flags(settings))
                    .collect::<Vec<_>>(),
            )
        };
        let micros = [side(change.before)? / 1e3, side(change.after)? / 1e3];
        Ok(Predicted {
            micros,
            percent: 100.0 * (micros[1] / micros[0] - 1.0),
            robust: None,
            rests_on: BTreeSet::new(),
        })
    };
    match span {
        Span::Boot => return of_each_run(boot),
        Span::FirstWave => return of_each_run(first_wave),
        _ => {}
    }
    let mut arguments = vec!["compare", "--runs", SEEDS, "--metric", span.name()];
    arguments.extend(&shared);
    for (flag, settings) in [("-a", change.before), ("-b", change.after)] {
        arguments.extend(settings.split_whitespace().flat_map(|setting| [flag, setting]));
    }
    let case = &tickmesh(&arguments)?["cases"][0];
    Ok(Predicted {
        micros: [number(&case["before_ns"])? / 1e3, number(&case["after_ns"])? / 1e3],
        percent: number(&case["change_percent"])?,
        robust: case["robust"].as_bool(),
        rests_on: serde_json::from_value(case["rests_on"].clone()).unwrap_or_default(),
    })
}

fn boot(run: &[&str]) -> Result<f64, Box<dyn Error>> {
    let result = tickmesh(run)?;
    Ok(number(&result["latency_ns"])?
        - number(&result["makespan_ns"])?
        - number(&result["orchestration_ns"])?)
}

/// The median over the threads of the time between their cores' first starts of `out_proj`.
fn first_wave(run: &[&str]) -> Result<f64, Box<dyn Error>> {
    #[derive(serde::Deserialize)]
    struct Block {
        kernel: String,
        /// A dummy's row has neither.
        core: Option<u64>,
        start_ns: Option<f64>,
    }
    let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
    tickmesh(&[run, &["-o", &file.path().to_string_lossy()]].concat())?;
    let mut first_starts = BTreeMap::new();
    for block in csv::Reader::from_path(file.path())?.deserialize() {
        if let Block { kernel, core: Some(core), start_ns: Some(start_ns) } = block?
            && kernel == "out_proj"
        {
            first_starts
                .entry(core)
                .and_modify(|first: &mut f64| *first = first.min(start_ns))
                .or_insert(start_ns);
        }
    }
    let span = |thread| {
        let starts =
            first_starts.iter().filter(|(core, _)| *core % THREADS == thread).map(|(_, start)| *start);
        starts.clone().fold(f64::MIN, f64::max) - starts.fold(f64::MAX, f64::min)
    };
    let mut spans: Vec<_> = (0..THREADS).map(span).collect();
    spans.sort_by(f64::total_cmp);
    Ok(spans[spans.len() / 2])
}

impl Span {
    pub fn name(self) -> &'static str {
        ["orchestration", "makespan", "latency", "boot", "first wave"][self as usize]
    }
}
