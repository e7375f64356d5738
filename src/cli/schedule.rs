//! `tickmesh run` on a wait-count schedule.

use serde_json::{Value, json};

use super::Status;
use super::input::Setup;
use super::output::Files;
use super::study::Answer;
use crate::error::{Error, Result};
use crate::formats::waitcnt::{Iteration, Schedule};
use crate::model::Model;
use crate::report::{Page, Panel};

pub(super) fn run(
    schedule: &Schedule,
    setup: &Setup,
    seed: Option<u64>,
    files: &Files,
    json: bool,
) -> Result<Status> {
    if let Some((name, value)) = setup.params.first() {
        return Err(Error::new(format!("-p {name}={value}"), "a wait-count schedule has no parameters"));
    }
    let model = Model::load(setup.model.as_deref().unwrap_or("mi300x"))?.set_all(setup.overrides())?;
    let (timing, diagnostics) = (schedule.time(&model, seed)?, schedule.check());
    let (name, steady, makespan) =
        (schedule.name(), &timing.steady, timing.trace.makespan().unwrap_or_default().length());
    let mut page = Page::default();
    page.heading(format!(
        "{name} on {}: {} cycles per iteration, {} of them stalled",
        model.name(),
        steady.cycles,
        steady.stalled()
    ));
    let row = |iteration: &Iteration| {
        let cycles = [iteration.cycles].into_iter().chain(iteration.stalls);
        [iteration.name.clone()].into_iter().chain(cycles.map(|cycles| cycles.to_string())).collect()
    };
    page.table(
        &["loop", ">cycles", ">dscnt stall", ">vlcnt stall", ">issue stall"],
        timing.loops.iter().chain([steady]).map(row),
    );
    page.text(format!("The first four loops take {makespan} from a cold start."));
    if !timing.assumed.is_empty() {
        page.text(format!("Assumed costs: {}", timing.assumed.join(", ")));
    }
    page.diagnostics(&diagnostics);
    let failed = diagnostics.iter().any(|found| found.is_error());
    files
        .write(&[Panel { title: "predicted", trace: &timing.trace }], &page.terminal(), failed)?
        .trim()
        .lines()
        .for_each(|line| page.text(line));
    let object = json!({
        "name": name,
        "model": model.name(),
        "cycles_per_iteration": steady.cycles,
        "stall_cycles_per_iteration": steady.stalled(),
        "stalls": steady.json()["stalls"],
        "loops": timing.loops.iter().map(Iteration::json).collect::<Value>(),
        "makespan_ns": makespan.ns(),
        "latency_ns": makespan.ns(),
        "tasks": timing.trace.tasks.len(),
        "digest": format!("{:016x}", timing.digest()),
        "assumed_costs": timing.assumed,
        "diagnostics": diagnostics,
    });
    Answer { page, json: object }.print(json)?;
    Ok(Status::failed_if(failed))
}
