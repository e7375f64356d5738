//! `tickmesh what-if`

use super::input::{Session, SetupFlags};
use super::output::Reply;
use super::study::{Runs, Tables, Uncertainty};
use crate::{Result, WhatIfOptions};

const EXAMPLES: &str = "\
Examples:
  tickmesh what-if qwen3-decode -p layers=2
  tickmesh what-if captures/*/ -o search.md";

/// Rank the policies, settings and kernels that would make a workload faster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Built-in scenarios' names, scenario files, captures, deps.json files, PyTorch or Chakra traces, or .trace files
    #[arg(required = true, value_name = "WORKLOAD")]
    workloads: Vec<String>,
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
        let options = WhatIfOptions {
            setup: self.setup.resolve(session),
            runs: self.runs.runs,
            seed: self.runs.seed,
            vary_costs: self.uncertainty.vary_costs(),
            outputs: self.tables.outputs,
        };
        let found = crate::what_if(&self.setup.load_all(&self.workloads)?, &options)?;
        Ok(Reply::of(&found, self.tables.json).failed_if(found.failed()))
    }
}
