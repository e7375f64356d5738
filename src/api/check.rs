//! Finding races and hangs, whatever the timing.

use std::sync::Arc;

use serde_json::json;

use super::answer::{Answer, impl_result, printable};
use super::setup::Setup;
use super::workload::Workload;
use crate::analysis::study::Prepared;
use crate::analysis::{self, Coverage, Regions, Reruns};
use crate::engine::units::counted;
use crate::error::Result;
use crate::model::RuntimeKind;
use crate::report::terminal;
use crate::sim;
use crate::trace::Diagnostic;

/// The search for hangs takes about this many simulated steps, in a number of runs within the bounds below.
const SEARCH_STEPS: u64 = 20_000_000;
const SEARCH_RUNS: (u64, u64) = (4, 256);

/// How [`check`] checks a workload.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The model, and the changes to it.
    pub setup: Setup,
}

/// What [`check`] found. The workload is valid unless the check has [failed](Check::failed).
#[derive(Clone, Debug)]
pub struct Check {
    answer: Answer,
    name: String,
    checked: String,
    not_checked: Vec<&'static str>,
}

impl_result!(Check);

impl Check {
    /// The workload's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What was looked at, in words.
    pub fn checked(&self) -> &str {
        &self.checked
    }

    /// The kinds of fault that this check cannot find, in words.
    pub fn not_checked(&self) -> &[&str] {
        &self.not_checked
    }

    fn with_notes(mut self, notes: &[String]) -> Check {
        notes.iter().for_each(|note| self.answer.add_paragraph(&format!("note: {note}")));
        self.answer.json["notes"] = json!(notes);
        self
    }

    fn new(
        name: &str,
        checked: String,
        diagnostics: Vec<Diagnostic>,
        not_checked: Vec<&'static str>,
    ) -> Check {
        let errors = diagnostics.iter().filter(|found| found.is_error()).count() as u64;
        let json = json!({
            "name": name,
            "verdict": if errors == 0 { "valid" } else { "invalid" },
            "diagnostics": diagnostics,
            "checked": checked,
            "not_checked": not_checked,
        });
        let found = if errors == 0 { "no errors".to_owned() } else { counted(errors, "error") };
        let limits: String = not_checked.iter().map(|limit| format!("  {limit}\n")).collect();
        let heading = if limits.is_empty() { "" } else { "\nNot checked:\n" };
        let details = terminal::diagnostics(&diagnostics);
        let text = format!("{}: {found} in {checked}\n{details}{heading}{limits}", printable(name));
        Check { answer: Answer::new(text, json, diagnostics), name: name.to_owned(), checked, not_checked }
    }
}

/// Finds races and hangs in a workload, or unsafe reads in a wait-count schedule, as `tickmesh check` does.
pub fn check(workload: &Workload, options: &CheckOptions) -> Result<Check> {
    options.setup.runner.control.begin("preparing the workload", None)?;
    let Some(schedule) = workload.schedule() else {
        let experiment = workload.experiment(&options.setup)?;
        let regions = if experiment.replay.is_some() { Regions::Recorded } else { Regions::Declared };
        return check_program(&experiment.prepare()?, regions);
    };
    let check = Check::new(schedule.name(), schedule.checked(), schedule.check(), schedule.not_checked());
    Ok(check.with_notes(&schedule.notes()))
}

/// Searches the graph for hazards, while a simulation looks for hangs and for races within kernels.
fn check_program(prepared: &Prepared, regions: Regions) -> Result<Check> {
    let (program, control) = (&prepared.program, prepared.control());
    control.begin("simulating", None)?;
    let simulate = || -> Result<sim::Outcome> {
        let outcome =
            sim::run(program, &prepared.model, &sim::Options { check: true, ..prepared.options(None) })?;
        control.begin("looking for races", None)?;
        Ok(outcome)
    };
    let (hazards, outcome) =
        rayon::join(|| analysis::hazards(program, regions, &|| control.check()), simulate);
    let (mut hazards, outcome) = (hazards?, outcome?);
    if hazards.accesses > 0 && prepared.model.runtime.kind == RuntimeKind::Streams {
        let cause = "checking regions is not possible on the stream runtime, as the search for races does not know \
                     the order that a stream gives; `tickmesh run` still finds a hang";
        return Err(prepared.model.error("runtime.kind", cause));
    }
    let mut coverage = if program.communicates() { Coverage::Stopped } else { Coverage::Whole };
    if let Some(causes) = &outcome.causes {
        let run = |steering| {
            let options = sim::Options {
                steering: Some(Arc::new(steering)),
                skip_advice: true,
                ..prepared.options(None)
            };
            Ok(sim::run(program, &prepared.model, &options)?.diagnostics)
        };
        let limit = (SEARCH_STEPS / outcome.steps.max(1)).clamp(SEARCH_RUNS.0, SEARCH_RUNS.1) as usize;
        let found;
        (found, coverage) =
            analysis::between_ranks(program, &prepared.model, causes, &Reruns { run: &run, limit }, &|| {
                control.check()
            })?;
        hazards.diagnostics.extend(found);
    }
    let not_checked = analysis::not_checked(program, &prepared.model, &hazards, regions, coverage);
    control.check()?;
    // The search reports each use of a tensor after its scope as an error, so the run's warning is dropped.
    let simulated = outcome.diagnostics.into_iter().filter(|found| found.kind() != "tensor_outlives_scope");
    let mut diagnostics: Vec<_> = simulated.chain(hazards.diagnostics).collect();
    diagnostics.sort_by_key(|found| !found.is_error());
    let checked = format!("{} with {}", counted(hazards.tasks, "task"), counted(hazards.accesses, "region"));
    Ok(Check::new(&program.name, checked, diagnostics, not_checked).with_notes(&prepared.notes))
}
