//! What some runs of one experiment measured.

use std::collections::BTreeMap;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::experiment::Prepared;
use super::{Tick, mean};
use crate::analysis::{Cause, explain};
use crate::engine::Time;
use crate::error::Result;
use crate::trace::{Diagnostic, Summary, Trace};

/// Tracing is slower than running, so only about this many tasks are traced for their explanation.
const EXPLAINED_TASKS: u64 = 200_000;

/// Consecutive seeds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seeds {
    pub first: u64,
    pub count: u32,
}

impl Seeds {
    /// Results in order of seed, or the first seed's error, however the threads ran.
    pub fn map<T: Send>(self, run: impl Fn(u64) -> Result<T> + Sync) -> Result<Vec<T>> {
        let results: Vec<_> =
            (0..self.count).into_par_iter().map(|index| run(self.first.wrapping_add(index.into()))).collect();
        results.into_iter().collect()
    }

    /// As many again, none of them the same.
    pub fn next(self) -> Seeds {
        Seeds { first: self.first.wrapping_add(self.count.into()), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Metric {
    /// From the start of orchestration to the last completion.
    #[default]
    Latency,
    /// From the first kernel's start to the last one's end.
    Makespan,
}

/// Times are in picoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sample {
    pub tasks: u64,
    /// One for each run.
    pub latency: Vec<Time>,
    pub makespan: Vec<Time>,
    /// The mean of the time that all cores spent in kernels.
    pub kernel_time: Time,
    /// The mean of each part of the critical path.
    pub components: BTreeMap<String, Time>,
}

impl Sample {
    /// Runs every seed. A run that fails gives its diagnostics, with its seed.
    pub fn take(prepared: &Prepared, seeds: Seeds, tick: Tick) -> Result<Result<Sample, Vec<Diagnostic>>> {
        Ok(Sample::gather(seeds.map(|seed| run(prepared, seed, false, tick))?))
    }

    /// As [`Sample::take`], with the critical path's components.
    pub fn explained(
        prepared: &Prepared,
        seeds: Seeds,
        tick: Tick,
    ) -> Result<Result<Sample, Vec<Diagnostic>>> {
        let first = run(prepared, seeds.first, true, tick)?;
        let explained = first.as_ref().map_or(0, |(summary, _)| EXPLAINED_TASKS / summary.tasks.max(1));
        let others = Seeds { first: seeds.first.wrapping_add(1), count: seeds.count.saturating_sub(1) };
        let others =
            others.map(|seed| run(prepared, seed, seed.wrapping_sub(seeds.first) < explained, tick))?;
        Ok(Sample::gather([first].into_iter().chain(others)))
    }

    fn gather(runs: impl IntoIterator<Item = Run>) -> Result<Sample, Vec<Diagnostic>> {
        let (summaries, parts): (Vec<_>, Vec<_>) = runs.into_iter().collect::<Result<_, _>>()?;
        let mut sample = Sample::of(&summaries);
        sample.average(parts.into_iter().flatten().collect());
        Ok(sample)
    }

    pub fn recorded(traces: &[Trace]) -> Sample {
        let mut sample = Sample::of(&traces.iter().map(Summary::of).collect::<Vec<_>>());
        sample.average(traces.iter().map(components).collect());
        sample
    }

    fn of(summaries: &[Summary]) -> Sample {
        Sample {
            tasks: summaries.first().map_or(0, |summary| summary.tasks),
            latency: summaries.iter().map(|summary| summary.latency).collect(),
            makespan: summaries.iter().map(|summary| summary.makespan).collect(),
            kernel_time: mean(
                &summaries.iter().map(|summary| summary.core_busy.into_iter().sum()).collect::<Vec<_>>(),
            ),
            components: BTreeMap::new(),
        }
    }

    fn average(&mut self, runs: Vec<Components>) {
        for &name in runs.iter().flat_map(BTreeMap::keys) {
            let times =
                || runs.iter().map(|run| run.get(name).copied().unwrap_or_default()).collect::<Vec<_>>();
            self.components.entry(name.to_owned()).or_insert_with(|| mean(&times()));
        }
    }

    pub fn times(&self, metric: Metric) -> &[Time] {
        match metric {
            Metric::Latency => &self.latency,
            Metric::Makespan => &self.makespan,
        }
    }
}

type Components = BTreeMap<&'static str, Time>;
type Run = Result<(Summary, Option<Components>), Vec<Diagnostic>>;

fn run(prepared: &Prepared, seed: u64, is_explained: bool, tick: Tick) -> Result<Run> {
    let outcome = if is_explained { prepared.outline(seed) } else { prepared.run(Some(seed), false) }?;
    tick();
    Ok(match outcome.failed() {
        true => Err(outcome.diagnostics.into_iter().map(|found| found.with("seed", seed)).collect()),
        false => Ok((outcome.summary, outcome.trace.as_ref().map(components))),
    })
}

fn components(trace: &Trace) -> Components {
    let path = explain(trace).latency;
    Cause::ALL.into_iter().map(|cause| (cause.name(), path.get(cause))).collect()
}
