//! Saying why a ring, a pool or the tensor map can never have room for a submit.

use super::scopes::{OpenScope, Scopes};
use crate::context::Env;
use crate::engine::units::{self, counted};
use crate::model::Capacity;
use crate::runtime::simpler::build::GraphBuild;
use crate::runtime::simpler::failure::Shortage;
use crate::runtime::simpler::shared::Shared;
use crate::runtime::simpler::stall::Resource;
use crate::runtime::simpler::standing;
use crate::runtime::simpler::task::Task;
use crate::trace::Diagnostic;
use crate::workload::Submit;

/// What keeps a resource full.
struct Blame<'a> {
    kind: &'static str,
    /// The oldest task that has some of the resource.
    head: Option<&'a Task>,
    /// The scope that holds that task, or else the innermost one.
    holder: &'a OpenScope,
    why: String,
    /// A change to the program that would need less.
    rewrite: Option<&'static str>,
}

/// Whether the innermost scope's own tasks fill its ring's window, so that it would wait for itself.
pub(super) fn scope_fills_window(scopes: &Scopes, shared: &Shared) -> bool {
    let scope = scopes.innermost();
    scope.taken.tasks >= shared.rings[scope.ring].window - 1
}

/// The error of a submit that needs more of `resource` than can ever come free.
#[cold]
pub(super) fn diagnose(
    resource: Resource,
    submit: &Submit,
    scopes: &Scopes,
    shared: &Shared,
    build: &dyn GraphBuild,
    env: &Env,
) -> Diagnostic {
    let (kind, capacity) = match resource {
        Resource::Window => ("flow_control_deadlock", Capacity::TaskWindow),
        Resource::Heap => ("heap_ring_deadlock", Capacity::Heap),
        Resource::DepPool => ("dep_pool_overflow", Capacity::DepPool),
        Resource::SpillPool => ("dep_pool_overflow", Capacity::SpillPool),
        Resource::TensorMap => ("tensormap_overflow", Capacity::TensorMap),
    };
    let Blame { kind, head, holder, why, rewrite } = match build.why_nothing_is_reclaimed() {
        Some(why) => {
            let head = oldest_task(shared);
            let why = head.map_or_else(|| task_is_too_large(submit), |_| why.to_owned());
            Blame { kind, head, holder: scopes.innermost(), why, rewrite: None }
        }
        None => blame_head(kind, resource, submit, scopes, shared, env),
    };
    let ring = scopes.ring();
    let size = env.model.sizes(capacity)[ring];
    let owner = if capacity.is_per_ring() { format!("ring {ring}'s") } else { "the".to_owned() };
    let mut cause = format!(
        "{owner} {} of {} has no room for `{}`: {why}",
        capacity.noun(),
        capacity.amount(size),
        env.program.kernels[submit.kernel as usize].name
    );
    // While tasks retire, two resources can run out though they seem to have room.
    if !shared.queues.is_paused {
        if resource == Resource::Heap && holder.taken.heap + submit.heap <= size {
            cause += ". A block cannot wrap round the heap's end, so not all of the heap can be used";
        } else if resource == Resource::DepPool && shared.rings[ring].watermark() > 0 {
            cause +=
                ". Retired tasks' entries come back only every 64 tasks, and not just after an allocation";
        }
    }
    let shortage = Shortage { kind, capacity, ring, cause, place: submit.place, rewrite };
    let diagnostic = shared.failures.advise(shortage, env);
    diagnostic
        .with("ring", ring)
        .with("resource", capacity.name())
        .with("size", size)
        .with("scope", env.program.scope_name(holder.index))
        .with("scope_tasks", holder.taken.tasks)
        .with("head", head.map(|task| task.id.to_string()))
}

/// Rings are reclaimed in order, so the oldest task keeps all the others.
fn blame_head<'a>(
    kind: &'static str,
    resource: Resource,
    submit: &Submit,
    scopes: &'a Scopes,
    shared: &'a Shared,
    env: &Env,
) -> Blame<'a> {
    let is_scope_too_long = resource == Resource::Window && scope_fills_window(scopes, shared);
    let kind = if is_scope_too_long { "scope_deadlock" } else { kind };
    let head = match resource {
        Resource::TensorMap => oldest_task(shared),
        _ => shared.tasks.head(scopes.ring()),
    };
    let holder = head.and_then(|task| scopes.holder_of(task.id)).unwrap_or(scopes.innermost());
    let why = match head {
        None => task_is_too_large(submit),
        Some(task) if task.in_open_scope => format!(
            "its oldest task, {}, can never retire, because scope `{}` is still open with {}",
            shared.tasks.name(task.id, env),
            env.program.scope_name(holder.index),
            counted(holder.taken.tasks.into(), "task")
        ),
        Some(task) => format!(
            "its oldest task, {}, can never retire: it {}",
            shared.tasks.name(task.id, env),
            standing::describe(task, shared, env)
        ),
    };
    let rewrite = match head {
        // While the schedulers wait for orchestration to end, nothing retires however the scopes lie.
        _ if shared.queues.is_paused => None,
        None => Some("allocate less in one task"),
        Some(_) => Some("split the scope into smaller ones"),
    };
    Blame { kind, head, holder, why, rewrite }
}

fn oldest_task(shared: &Shared) -> Option<&Task> {
    shared.tasks.iter().min_by_key(|task| task.order)
}

fn task_is_too_large(submit: &Submit) -> String {
    format!("the task needs {}", units::size(submit.heap))
}
