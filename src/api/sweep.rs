//! Running a workload over a grid of settings, on one machine or in shards.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::answer::{Answer, impl_output, wrote};
use super::setup::{Setup, check_count};
use super::workload::Workload;
use crate::analysis::study::sweep::{
    self as study, Axis, Grid, Journal, Leader, Plan, Point, Results, Shard,
};
use crate::analysis::study::{Seeds, Setting};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::report::{self, Page};

/// What [`sweep`] varies, and where its results go.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SweepOptions {
    /// The model and the changes that all points share.
    pub setup: Setup,
    /// The axes of the grid. A plot has the first one across.
    pub vary: Vec<Axis>,
    /// Adds the model's noise, drawn from this seed. By default there is no noise.
    pub seed: Option<u64>,
    /// Runs this many seeds at each point, and reports medians. The default is one run.
    pub runs: Option<u32>,
    /// Runs only this share of the points. It then writes no output, but only the journal
    /// `OUTPUT.I-of-N.shard` for [`merge`].
    pub shard: Option<Shard>,
    /// The files to write, as [`Sweep::write`] does. A journal beside the first one keeps each finished
    /// point, so that a sweep which is cancelled or killed resumes when it is run again.
    pub outputs: Vec<PathBuf>,
}

/// Where the results of [`merge`] go.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// The files to write, as [`Sweep::write`] does.
    pub outputs: Vec<PathBuf>,
}

/// What [`sweep`] or [`merge`] found. A point that fails is a result, so a sweep itself never fails.
#[derive(Clone, Debug)]
pub struct Sweep {
    answer: Answer,
    results: Results,
}

/// One point of a [`Sweep`]. Its times are medians over the seeds, and a point that failed has none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SweepPoint {
    /// The value of each axis.
    pub settings: Vec<Setting>,
    /// `ok`, the kind of the diagnostic that it failed with, or `bad_input` if its settings were refused.
    pub status: String,
    /// Why it failed, or why the real chip would not run it as it was simulated.
    pub message: Option<String>,
    /// How many tasks were submitted.
    pub tasks: Option<u64>,
    /// From the start of orchestration to the last completion.
    pub latency_ns: Option<f64>,
    /// The least latency of any seed.
    pub latency_min_ns: Option<f64>,
    /// The greatest latency of any seed.
    pub latency_max_ns: Option<f64>,
    /// From the first kernel's start to the last one's end.
    pub makespan_ns: Option<f64>,
    /// From the start of orchestration to its end.
    pub orchestration_ns: Option<f64>,
    /// How long the orchestrator waited for room in its rings.
    pub ring_stall_ns: Option<f64>,
}

impl_output!(Sweep);

impl Sweep {
    /// The workload's name.
    pub fn name(&self) -> &str {
        &self.results.plan.workload
    }

    /// How many points failed.
    pub fn failed(&self) -> usize {
        failed_points(&self.results)
    }

    /// The points in the order of the grid, whose last axis varies fastest.
    pub fn points(&self) -> impl ExactSizeIterator<Item = SweepPoint> {
        let grid = &self.results.plan.grid;
        self.results.points.iter().map(|(&index, point)| SweepPoint::of(grid.point(index), point))
    }

    /// Writes the points as a table (`.csv`) or as a plot (`.svg`, `.png`).
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        report::sweep::check_path(path.as_ref())?;
        report::sweep::write(path.as_ref(), &self.results)
    }

    /// Describes the results, after whatever `page` already says.
    fn new(results: Results, leader: Option<Leader>, mut page: Page) -> Sweep {
        let (name, failed) = (&results.plan.workload, failed_points(&results));
        page.heading(format!("{name}: {}, {failed} failed", counted(results.points.len() as u64, "point")));
        page.sweep(&results);
        if let Some(leader) = leader {
            page.leader(&results, &leader);
        }
        let json = json!({ "name": name, "failed": failed, "points": report::sweep::json(&results) });
        Sweep { answer: Answer::new(page.terminal(), json, Vec::new()), results }
    }

    fn write_outputs(&mut self, outputs: &[PathBuf]) -> Result<()> {
        for path in outputs {
            self.write(path)?;
            self.answer.add_paragraph(&wrote(path));
        }
        Ok(())
    }
}

fn failed_points(results: &Results) -> usize {
    results.points.values().filter(|point| point.totals().is_none()).count()
}

impl SweepPoint {
    fn of(settings: Vec<Setting>, point: &Point) -> SweepPoint {
        let (status, message) = match point {
            Point::Finished(totals) => ("ok".to_owned(), totals.caveat.clone()),
            Point::Failed { kind, message } => (kind.clone(), Some(message.clone())),
        };
        let totals = point.totals();
        SweepPoint {
            settings,
            status,
            message,
            tasks: totals.map(|totals| totals.tasks),
            latency_ns: totals.map(|totals| totals.latency.ns()),
            latency_min_ns: totals.map(|totals| totals.range[0].ns()),
            latency_max_ns: totals.map(|totals| totals.range[1].ns()),
            makespan_ns: totals.map(|totals| totals.makespan.ns()),
            orchestration_ns: totals.map(|totals| totals.orchestration.ns()),
            ring_stall_ns: totals.map(|totals| totals.ring_stall.ns()),
        }
    }
}

/// Runs a workload at every point of a grid, as `tickmesh sweep` does.
pub fn sweep(workload: &Workload, options: &SweepOptions) -> Result<Sweep> {
    let (runs, control) = (options.runs.unwrap_or(1), &options.setup.runner.control);
    check_count("runs", runs.into(), 1..=100_000)?;
    options.outputs.iter().try_for_each(|path| report::sweep::check_path(path))?;
    let experiment = workload.experiment(&options.setup)?;
    let grid = Grid::new(options.vary.clone())?;
    let seeds = options.seed.or((runs > 1).then_some(0)).map(|first| Seeds { first, count: runs });
    let plan = Plan::new(&experiment, grid, seeds)?;
    control.check()?;

    let (journal, mut points) = match options.journal_path() {
        Some(path) => Journal::open(&path, &plan).map(|(journal, points)| (Some(journal), points))?,
        None => Default::default(),
    };
    let mut page = Page::default();
    if !points.is_empty() {
        page.text(format!("Resumed with {} done.", counted(points.len() as u64, "point")));
    }
    let share = options.shard.unwrap_or(Shard::WHOLE).points(&plan.grid);
    let todo: Vec<_> = share.filter(|index| !points.contains_key(index)).collect();
    control.begin("simulating the points", Some(todo.len() as u64))?;
    points.extend(plan.run(&experiment, &todo, journal.as_ref())?);
    let results = Results { plan, points };

    // A shard has not seen the other points, so it names no leader. Its journal is its output.
    if options.shard.is_some() {
        let mut sweep = Sweep::new(results, None, page);
        if let Some(journal) = journal {
            sweep.answer.add_paragraph(&wrote(journal.path()));
        }
        return Ok(sweep);
    }
    control.begin("judging the fastest point", None)?;
    let leader = Leader::find(&results, Some(&experiment))?;
    let notes = results.plan.notes(&experiment);
    let mut sweep = Sweep::new(results, leader, page);
    notes.iter().for_each(|note| sweep.answer.add_paragraph(&format!("note: {note}")));
    sweep.answer.json["notes"] = json!(notes);
    sweep.write_outputs(&options.outputs)?;
    journal.map_or(Ok(()), Journal::remove)?;
    Ok(sweep)
}

impl SweepOptions {
    fn journal_path(&self) -> Option<PathBuf> {
        let suffix = self
            .shard
            .map_or("partial".to_owned(), |shard| format!("{}-of-{}.shard", shard.index, shard.count));
        Some(self.outputs.first()?.with_added_extension(suffix))
    }
}

/// Joins the journals that all the shards of one sweep wrote, as `tickmesh sweep --merge` does.
pub fn merge(shards: &[PathBuf], options: &MergeOptions) -> Result<Sweep> {
    options.outputs.iter().try_for_each(|path| report::sweep::check_path(path))?;
    let (first, others) =
        shards.split_first().ok_or_else(|| Error::new("shards", "there is none; give every shard's file"))?;
    let results = study::merge(first, others)?;
    let leader = Leader::find(&results, None)?;
    let mut sweep = Sweep::new(results, leader, Page::default());
    sweep.write_outputs(&options.outputs)?;
    Ok(sweep)
}
