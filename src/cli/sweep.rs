//! `tickmesh sweep`

use std::path::PathBuf;

use serde_json::json;

use super::input::Setup;
use super::study::Answer;
use super::{Status, output};
use crate::analysis::study::sweep::{self, Axis, Grid, Journal, Leader, Plan, Results, Shard};
use crate::analysis::study::{Experiment, Seeds};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::report::{self, Page};
use crate::runtime::simpler::policy::Policies;

const EXAMPLES: &str = "\
A key is `model`, `policy`, a model key or a parameter. Values are a list, in which each may be a
range with its end included: 1..8, 0..1us+250ns or 4..1024*2.

Examples:
  tickmesh sweep bgemm --vary runtime.schedulers=1..3 --vary policy=fifo,stealing -o out.csv -o out.png
  sbatch --array=0-7 --wrap 'tickmesh sweep bgemm --vary cores.clusters=1..48 --shard -o out.csv'
  tickmesh sweep --merge out.csv.*.shard -o out.csv";

/// Run a workload over a grid of parameters and model keys
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, or a capture or trace to replay
    #[arg(required_unless_present = "merge")]
    workload: Option<String>,
    /// One axis of the grid. A plot has the first one across
    #[arg(long, value_name = "KEY=VALUES", required_unless_present = "merge")]
    vary: Vec<Axis>,
    #[command(flatten)]
    setup: Setup,
    /// Adds the model's noise, drawn from this seed [default: no noise]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Runs this many seeds at each point, and reports medians
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    runs: u32,
    /// Runs only share I of N, from 0, into OUTPUT.I-of-N.shard. With no value, takes both from a Slurm job array
    #[arg(long, value_name = "I/N", num_args = 0..=1, default_missing_value = "slurm", requires = "outputs")]
    shard: Option<String>,
    /// Joins the files that all the shards wrote, in place of running
    #[arg(long, value_name = "SHARD", num_args = 1.., conflicts_with_all = ["workload", "vary", "shard", "seed", "runs", "Setup"])]
    merge: Vec<PathBuf>,
    /// Writes .csv, .svg or .png. An interrupted sweep resumes from a file beside the first
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        self.outputs.iter().try_for_each(|path| report::sweep::check_path(path))?;
        let mut page = Page::default();
        let mut experiment = None;
        let (results, journal) = match self.merge.split_first() {
            Some((first, others)) => (sweep::merge(first, others)?, None),
            None => {
                let workload = self.workload.as_deref().unwrap_or_default();
                self.sweep(experiment.insert(self.setup.experiment(workload, policies)?), &mut page)?
            }
        };
        let failed = results.points.values().filter(|point| point.totals().is_none()).count();
        page.heading(format!(
            "{}: {}, {failed} failed",
            results.plan.workload,
            counted(results.points.len() as u64, "point")
        ));
        page.sweep(&results);
        // A shard has not seen the other points.
        if self.shard.is_none()
            && let Some(leader) = Leader::find(&results, experiment.as_ref())?
        {
            page.leader(&results, &leader);
        }
        match journal {
            Some(journal) if self.shard.is_some() => page.text(format!("wrote {}", journal.path().display())),
            journal => {
                for path in &self.outputs {
                    report::sweep::write(path, &results)?;
                    page.text(format!("wrote {}", path.display()));
                }
                journal.map_or(Ok(()), Journal::remove)?;
            }
        }
        let json = json!({ "name": results.plan.workload, "failed": failed, "points": report::sweep::json(&results) });
        Answer { page, json }.print(self.json)?;
        Ok(Status::Fine)
    }

    fn sweep(&self, experiment: &Experiment, page: &mut Page) -> Result<(Results, Option<Journal>)> {
        let shard = self
            .shard
            .as_deref()
            .map(|text| Shard::parse(text, |name| std::env::var(name).ok()))
            .transpose()?;
        let grid = Grid::try_from(self.vary.clone()).map_err(|cause| Error::new("--vary", cause))?;
        let seeds = self.seed.or((self.runs > 1).then_some(0)).map(|first| Seeds { first, count: self.runs });
        let plan = Plan::new(experiment, grid, seeds)?;
        let suffix =
            shard.map_or("partial".to_owned(), |shard| format!("{}-of-{}.shard", shard.index, shard.count));
        let (journal, mut points) = match self.outputs.first() {
            Some(path) => Journal::open(&path.with_added_extension(suffix), &plan)
                .map(|(journal, points)| (Some(journal), points))?,
            None => Default::default(),
        };
        if !points.is_empty() {
            page.text(format!("Resumed with {} done.", counted(points.len() as u64, "point")));
        }
        let todo: Vec<_> = shard
            .unwrap_or(Shard::WHOLE)
            .points(&plan.grid)
            .filter(|index| !points.contains_key(index))
            .collect();
        let bar = output::progress(todo.len() as u64);
        points.extend(plan.run(experiment, &todo, journal.as_ref(), &|| bar.inc(1))?);
        Ok((Results { plan, points }, journal))
    }
}
