//! `tickmesh check`

use super::input::{Session, SetupFlags};
use super::output::Reply;
use crate::{CheckOptions, Result};

const EXAMPLES: &str = "\
Examples:
  tickmesh check faults/write-after-read
  tickmesh check graph.json -p layers=2 --json
  tickmesh check tensilelite-schedule.json";

/// Find races and hangs in a scenario, or unsafe reads in a wait-count schedule, whatever the timing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, a capture, a deps.json, a PyTorch or Chakra trace, or a TensileLite schedule
    file: String,
    #[command(flatten)]
    setup: SetupFlags,
    /// Prints one JSON object in place of the report
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options = CheckOptions { setup: self.setup.resolve(session) };
        let check = crate::check(&self.setup.load(&self.file)?, &options)?;
        Ok(Reply::of(&check, self.json).failed_if(check.failed()))
    }
}
