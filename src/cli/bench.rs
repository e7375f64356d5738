//! `tickmesh bench`

use std::path::PathBuf;

use super::input::{Session, SetupFlags};
use super::output::Reply;
use super::study::{self, Runs, Tables, Uncertainty};
use crate::{BenchOptions, Result};

const EXAMPLES: &str = "\
Examples:
  tickmesh bench --save baseline.json
  tickmesh bench --baseline baseline.json --policy stealing
  tickmesh bench suite.json --baseline baseline.json --threshold 1 -o summary.md";

/// Run a suite of workloads, and fail if any is slower than a saved baseline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A suite file, or a PyTorch or Chakra trace as the only case [default: the built-in suite]
    suite: Option<PathBuf>,
    /// Compares with this baseline, on its seeds
    #[arg(long, value_name = "FILE", conflicts_with_all = ["runs", "seed"])]
    baseline: Option<PathBuf>,
    /// Saves the results as a baseline, unless a case fails or regresses
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// The slowdown above which a case has regressed
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = study::percent)]
    threshold: f64,
    #[command(flatten)]
    setup: SetupFlags,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    uncertainty: Uncertainty,
    #[command(flatten)]
    tables: Tables,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options = BenchOptions {
            setup: self.setup.resolve(session),
            epoch: self.setup.epoch.epoch,
            baseline: self.baseline,
            save: self.save,
            threshold_percent: self.threshold,
            runs: self.runs.runs,
            seed: self.runs.seed,
            vary_costs: self.uncertainty.vary_costs(),
            outputs: self.tables.outputs,
        };
        let bench = crate::bench(self.suite.as_deref(), &options)?;
        Ok(Reply::of(&bench, self.tables.json).failed_if(bench.failed()))
    }
}
