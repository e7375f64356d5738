//! `tickmesh check`

use std::path::Path;

use serde_json::json;

use super::activity::Activity;
use super::input::Setup;
use super::{Status, output};
use crate::analysis;
use crate::engine::units::counted;
use crate::error::Result;
use crate::formats::waitcnt::Schedule;
use crate::report::terminal;
use crate::runtime::simpler::policy::Policies;
use crate::sim::{self, Options};
use crate::trace::Diagnostic;

const EXAMPLES: &str = "\
Examples:
  tickmesh check faults/write-after-read
  tickmesh check graph.json -p layers=2 --json
  tickmesh check tensilelite-schedule.json";

const SCENARIO_LIMITS: [&str; 6] = [
    "that a kernel with a `time` keeps to its declared regions, and its blocks out of each other's way",
    "reads of memory that nothing has written",
    "in a body, what a wait with a `timeout` would have done on another schedule",
    "in a body, whether plain writes are visible to a role that follows them only through a copy",
    "hangs that need other kernel times, ring sizes or parameters",
    "races between ranks, in a run that hangs or stops",
];
/// Without this, a replayed capture would seem to have been found free of races.
const NO_REGIONS: &str = "races between tasks, since none names a region (a capture records none)";
const SCHEDULE_LIMITS: [&str; 2] =
    ["loads that overwrite LDS too early", "pack instructions, LRA3 and LRB3, and reordered MFMAs"];

/// Find races and hangs in a scenario, or unsafe reads in a wait-count schedule, whatever the timing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, a capture, or a TensileLite schedule
    file: String,
    #[command(flatten)]
    setup: Setup,
    /// Prints one JSON object in place of the report
    #[arg(long)]
    json: bool,
}

struct Checked {
    name: String,
    /// What was looked at, in words.
    extent: String,
    diagnostics: Vec<Diagnostic>,
    limits: Vec<&'static str>,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        let Checked { name, extent, diagnostics, limits } = match Schedule::open(Path::new(&self.file))? {
            Some(schedule) => Checked {
                name: schedule.name().to_owned(),
                extent: format!("{} in the main, NGL and NLL loops", schedule.checked()),
                diagnostics: schedule.check(),
                limits: SCHEDULE_LIMITS.to_vec(),
            },
            None => self.scenario(policies)?,
        };
        let errors = diagnostics.iter().filter(|found| found.is_error()).count() as u64;
        if self.json {
            let verdict = if errors == 0 { "valid" } else { "invalid" };
            output::print_json(
                &json!({ "name": name, "verdict": verdict, "diagnostics": diagnostics, "checked": extent, "not_checked": limits }),
            )?;
        } else {
            let found = if errors == 0 { "no errors".to_owned() } else { counted(errors, "error") };
            let limits: String = limits.iter().map(|limit| format!("  {limit}\n")).collect();
            let name = crate::report::text::printable(&name);
            output::print(&format!(
                "{name}: {found} in {extent}\n{}\nNot checked:\n{limits}",
                terminal::diagnostics(&diagnostics)
            ))?;
        }
        Ok(Status::failed_if(errors > 0))
    }

    fn scenario(&self, policies: &Policies) -> Result<Checked> {
        let activity = Activity::new("reading the workload");
        let workload = self.setup.experiment(&self.file, policies)?.prepare()?;
        let options = Options { check: true, progress: activity.progress(), ..workload.options(None) };
        activity.now("simulating");
        let (hazards, outcome) = rayon::join(
            || analysis::hazards(&workload.program),
            || {
                let outcome = sim::run(&workload.program, &workload.model, &options);
                activity.now("looking for races");
                outcome
            },
        );
        let (mut hazards, outcome) = (hazards?, outcome?);
        if let Some(causes) = &outcome.causes {
            hazards.diagnostics.extend(analysis::races_between_ranks(&workload.program, causes)?);
        }
        // The search reports every such use, and as an error.
        let simulated =
            outcome.diagnostics.into_iter().filter(|found| found.kind() != "tensor_outlives_scope");
        let mut diagnostics: Vec<_> = simulated.chain(hazards.diagnostics).collect();
        diagnostics.sort_by_key(|found| !found.is_error());
        let extent =
            format!("{} with {}", counted(hazards.tasks, "task"), counted(hazards.accesses, "region"));
        let limits =
            (hazards.accesses == 0).then_some(NO_REGIONS).into_iter().chain(SCENARIO_LIMITS).collect();
        Ok(Checked { name: workload.program.name.clone(), extent, diagnostics, limits })
    }
}
