//! `tickmesh compare`

use std::path::PathBuf;

use super::input::{Session, SetupFlags};
use super::output::Reply;
use super::study::{self, Runs, Uncertainty};
use crate::{CompareOptions, Metric, Result, Setting};

const EXAMPLES: &str = "\
A setting is model=MODEL, policy=POLICY, a model key, an edit or a parameter, with its value.

Examples:
  tickmesh compare qwen3-decode -p layers=2 -b policy=critical-path -o both.png
  tickmesh compare bgemm layered-dag -a model=a2a3 -b model=a5
  tickmesh compare dfx_outputs/ -b runtime.schedulers=2 -b runtime.pending_slot=false
  tickmesh compare dfx_outputs/ -b 'kernels.up_proj*.scale=0.8'
  tickmesh compare old.json new.json
  tickmesh compare before.trace after.trace";

/// Tell whether a change is faster, across paired seeds, or compare two recorded runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Workloads to run on both sides; or, with no settings, the two sides. Two traces or captures are compared as recorded
    #[arg(required = true, value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// A setting for the first side alone
    #[arg(short = 'a', long, value_name = "KEY=VALUE")]
    before: Vec<Setting>,
    /// A setting for the second side alone
    #[arg(short = 'b', long, value_name = "KEY=VALUE")]
    after: Vec<Setting>,
    #[command(flatten)]
    setup: SetupFlags,
    #[command(flatten)]
    runs: Runs,
    /// Gives the second side other seeds than the first, as separate runs on a chip would have
    #[arg(long)]
    unpaired: bool,
    /// What to compare
    #[arg(long, value_enum, default_value = "latency")]
    metric: MetricName,
    /// The smallest change that is called faster or slower
    #[arg(long, value_name = "PERCENT", default_value = "0.5", value_parser = study::percent)]
    threshold: f64,
    #[command(flatten)]
    uncertainty: Uncertainty,
    /// Writes the tables (.md, .json), or one workload's two swimlanes on one axis (.svg, .png, .html)
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MetricName {
    /// From the start of orchestration to the last completion.
    Latency,
    /// From the first kernel's start to the last one's end.
    Makespan,
    /// From the start of orchestration to its end.
    Orchestration,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options = CompareOptions {
            setup: self.setup.resolve(session),
            before: self.before,
            after: self.after,
            runs: self.runs.runs,
            seed: self.runs.seed,
            unpaired: self.unpaired,
            metric: match self.metric {
                MetricName::Latency => Metric::Latency,
                MetricName::Makespan => Metric::Makespan,
                MetricName::Orchestration => Metric::Orchestration,
            },
            threshold_percent: self.threshold,
            vary_costs: self.uncertainty.vary_costs(),
            trace: false,
            outputs: self.outputs,
        };
        let comparison = crate::compare(&self.setup.load_all(&self.workloads)?, &options)?;
        Ok(Reply::of(&comparison, self.json).failed_if(comparison.failed()))
    }
}
