//! The orchestrator's read or write of one value of a tensor, which waits for the tensor's producers.

use crate::context::Env;
use crate::runtime::simpler::build::GraphBuild;
use crate::runtime::simpler::shared::Shared;
use crate::runtime::simpler::standing;
use crate::runtime::simpler::task::{State, Task, TaskTable};
use crate::trace::Diagnostic;
use crate::workload::Submit;

/// The first task that keeps an access waiting. A write also waits for the consumers that hold it.
pub(super) fn blocker<'a>(access: &Submit, write: bool, tasks: &'a TaskTable) -> Option<&'a Task> {
    let mut producers = access.deps.iter().filter_map(|dep| tasks.get(dep.producer));
    producers.find(|task| task.state != State::Completed || (write && task.holds() > 0))
}

/// The task whose result a submit still waits for.
pub(super) fn awaited<'a>(submit: &Submit, tasks: &'a TaskTable) -> Option<&'a Task> {
    tasks.get(submit.awaited?).filter(|task| task.state != State::Completed)
}

/// The error of a step that waits for `blocker` for ever. `purpose` follows the word "waits".
pub(super) fn diagnose(
    access: &Submit,
    purpose: &str,
    blocker: &Task,
    shared: &Shared,
    build: &dyn GraphBuild,
    env: &Env,
) -> Diagnostic {
    let why = match build.why_nothing_runs_yet() {
        Some(why) => why.to_owned(),
        None => standing::describe(blocker, shared, env),
    };
    let cause = format!("the orchestrator waits {purpose}, but {} {why}", shared.tasks.name(blocker.id, env));
    shared
        .failures
        .error("tensor_wait_timeout", &cause, access.place, env)
        .with("task", blocker.id.to_string())
}
