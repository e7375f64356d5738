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

/// The error of an access that waits for `blocker` for ever.
pub(super) fn diagnose(
    access: &Submit,
    blocker: &Task,
    shared: &Shared,
    build: &dyn GraphBuild,
    env: &Env,
) -> Diagnostic {
    let why = match build.why_nothing_runs_yet() {
        Some(why) => why.to_owned(),
        None => standing::describe(blocker, shared, env),
    };
    let cause = format!(
        "the orchestrator waits to access `{}`, but {} {why}",
        env.program.symbol(access.args[0].tensor),
        shared.tasks.name(blocker.id, env)
    );
    shared
        .failures
        .error("tensor_wait_timeout", &cause, access.place, env)
        .with("task", blocker.id.to_string())
}
