//! What a task is doing or waiting for, in the words of a diagnosis.

use rustc_hash::FxHashMap;

use super::shared::Shared;
use super::task::{State, Task, TaskTable};
use crate::context::Env;
use crate::engine::Time;
use crate::engine::units::counted;
use crate::workload::TaskId;

/// What a task is doing, to follow "it".
pub(super) fn describe(task: &Task, shared: &Shared, env: &Env) -> String {
    match task.state {
        State::Completed => format!("is held by {}", counted(task.holds().into(), "unfinished consumer")),
        State::Waiting => describe_waiting(task.id, shared, env),
        State::Ready => describe_ready(task.id, shared, env),
    }
}

fn describe_waiting(id: TaskId, shared: &Shared, env: &Env) -> String {
    let tasks = &shared.tasks;
    let Some(producer) = unfinished_producer(id, tasks) else {
        return "waits for the graph to be uploaded".to_owned();
    };
    let waits = format!("waits for {}", tasks.name(producer, env));
    let first = first_of_chain(producer, tasks);
    match describe_stuck_block(first, shared, env) {
        Some(stuck) if first == producer => format!("{waits}, which {stuck}"),
        Some(stuck) => format!("{waits}, and so for {}, which {stuck}", tasks.name(first, env)),
        None => waits,
    }
}

fn describe_ready(id: TaskId, shared: &Shared, env: &Env) -> String {
    let core =
        shared.cores.iter().find(|core| core.is_busy() && core.running.is_some_and(|slot| slot.task == id));
    let running = core.map(|core| format!("is running on {}", shared.cores.layout.core_name(core.index)));
    match (running, describe_stuck_block(id, shared, env)) {
        (Some(running), Some(stuck)) => format!("{running}, and {stuck}"),
        (Some(either), None) | (None, Some(either)) => either,
        (None, None) => match shared.queues.wait_list.unmet(id) {
            Some(unmet) => {
                format!("has returned, and waits for {}", counted(unmet.into(), "deferred condition"))
            }
            None if shared.queues.is_paused => {
                "is ready, but the schedulers wait for orchestration to end".to_owned()
            }
            None => "is ready, and has not been dispatched".to_owned(),
        },
    }
}

/// A core on which a block of a task is pending behind a block that does not end, and the latter's task.
pub(super) fn stuck_behind(id: TaskId, shared: &Shared) -> Option<(u32, TaskId)> {
    shared.cores.iter().find_map(|core| {
        let (running, pending) = core.running.zip(core.pending)?;
        (pending.task == id && running.end == Time::NEVER).then_some((core.index, running.task))
    })
}

/// What [`stuck_behind`] finds, in words that follow "it".
pub(super) fn describe_stuck_block(id: TaskId, shared: &Shared, env: &Env) -> Option<String> {
    let (core, ahead) = stuck_behind(id, shared)?;
    let task = &shared.tasks[id];
    let verb = if task.blocks * task.parts.count() == 1 { "is stuck" } else { "has a block stuck" };
    let core = shared.cores.layout.core_name(core);
    let ahead = if ahead == id { "another of its own".to_owned() } else { shared.tasks.name(ahead, env) };
    let gate = if task.is_gated && task.sync_start { ", which keeps its `sync_start` gate shut" } else { "" };
    Some(format!("{verb} in the pending slot of {core}, behind {ahead}{gate}"))
}

/// The task that a waiting one waits for, through any others that wait. A task that does not wait is its own.
pub(super) fn first_of_chain(mut id: TaskId, tasks: &TaskTable) -> TaskId {
    let mut producers = FxHashMap::default();
    for producer in tasks.iter() {
        for &consumer in &producer.consumers {
            producers.entry(consumer).or_insert(producer.id);
        }
    }
    while let Some(&producer) = producers.get(&id) {
        id = producer;
    }
    id
}

pub(super) fn unfinished_producer(id: TaskId, tasks: &TaskTable) -> Option<TaskId> {
    tasks.iter().find(|task| task.consumers.contains(&id)).map(|producer| producer.id)
}
