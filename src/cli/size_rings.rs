//! `tickmesh size-rings`

use serde_json::json;

use super::Status;
use super::input::Setup;
use super::study::{self, Answer};
use crate::analysis::study::rings;
use crate::error::Result;
use crate::report::Page;
use crate::runtime::simpler::policy::Policies;

const EXAMPLES: &str = "\
Examples:
  tickmesh size-rings bgemm
  tickmesh size-rings graph.json --model a5 --tolerance 1% --json";

/// Find the smallest task windows, heaps and dependency pools that finish, and that cost no time
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, or a capture or trace to replay
    workload: String,
    #[command(flatten)]
    setup: Setup,
    /// The slowdown that still counts as no cost
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = study::percent)]
    tolerance: f64,
    /// Prints one JSON object in place of the table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        let experiment = self.setup.experiment(&self.workload, policies)?;
        let bar = study::counter();
        let found = rings::size_rings(&experiment, self.tolerance / 100.0, &|| bar.inc(1))?;
        drop(bar);
        let name = experiment.name();
        let mut answer = Answer { page: Page::default(), json: json!({ "name": name, "diagnostics": [] }) };
        match &found {
            Ok(sizes) => {
                let latency = sizes.unlimited.summary.latency;
                answer.page.heading(format!("{name}: {latency} with rings that never fill"));
                answer.page.ring_sizes(sizes);
                answer.json["unlimited_latency_ns"] = json!(latency.ns());
                answer.json["finishes"] = sizes.json(&sizes.finishing);
                answer.json["costs_no_time"] = sizes.json(&sizes.free);
                answer.json["notes"] = json!(sizes.notes);
            }
            Err(diagnostics) => {
                answer
                    .page
                    .heading(format!("{name} fails whatever its task windows, heaps and dependency pools"));
                answer.page.diagnostics(diagnostics);
                answer.json["diagnostics"] = json!(diagnostics);
            }
        }
        answer.print(self.json)?;
        Ok(Status::failed_if(found.is_err()))
    }
}
