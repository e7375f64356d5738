//! Saying why the scheduler threads make no progress, and why a block that others wait for has not started.

use super::cores::Core;
use super::shared::Shared;
use super::standing;
use super::task::State;
use crate::context::Env;
use crate::device::Backlog;
use crate::engine::Time;
use crate::engine::units::counted;
use crate::io::SourceSpan;
use crate::trace::{Diagnostic, TaskKind};
use crate::workload::TaskId;

/// How many of the tasks that hold the cores are named.
const MAX_HOLDERS: usize = 3;

/// The error of a drain that waits for staged cores, whose doorbell needs a dummy that the drain holds up.
pub(super) fn livelock(shared: &Shared, env: &Env) -> Option<Diagnostic> {
    let Shared { tasks, cores, .. } = shared;
    let drain = shared.queues.drain.as_ref()?;
    let is_staged = |core: &&Core| core.running.is_some_and(|slot| slot.is_gated());
    let gated = cores.iter().find(is_staged)?.running?.task;
    let dummy =
        standing::unfinished_producer(gated, tasks).filter(|&id| tasks[id].kind == TaskKind::Dummy)?;
    let gang = &tasks[drain.task];
    let room = drain.room(tasks, cores);
    let cycle = [
        format!(
            "gang {} needs room for {} blocks at once and has room for {room}",
            tasks.name(gang.id, env),
            gang.blocks
        ),
        format!("{} are taken", counted(cores.iter().filter(is_staged).count() as u64, "core")),
        format!("gated task {} holds them", tasks.name(gated, env)),
        format!("its doorbell rings when dummy {} completes", tasks.name(dummy, env)),
        "the gang's drain keeps every thread from completing dummies".to_owned(),
    ];
    let cause = format!("the threads poll for ever without progress: {}", cycle.join(" -> "));
    let flag = env.tried_setting("runtime.control_before_drain", "true");
    let fix = flag.map_or(String::new(), |flag| format!("{flag}, or ")) + "drop `early` from the dummy";
    let error = shared.failures.error("sync_start_livelock", &cause, gang.place, env);
    Some(error.with("cycle", cycle.to_vec()).with("fix", fix))
}

/// The runtime's `SCHEDULER_TIMEOUT`, with its class of stall. The orchestrator has come to `place`.
pub(super) fn no_progress(shared: &Shared, place: SourceSpan, env: &Env) -> Diagnostic {
    let unfinished = shared.tasks.iter().filter(|task| task.state != State::Completed);
    let Some(oldest) = unfinished.min_by_key(|task| task.order) else {
        let error =
            shared.failures.error("scheduler_timeout", "the orchestrator has not finished", place, env);
        return error.with("stall", "S5");
    };
    let mut cause = format!(
        "no progress with {}: the oldest, {}, {}",
        counted(shared.tasks.unfinished(), "unfinished task"),
        shared.tasks.name(oldest.id, env),
        standing::describe(oldest, shared, env)
    );
    let ready = shared.queues.ready.lengths.total();
    let class = if shared.cores.iter().any(Core::is_busy) {
        "S1"
    } else if ready > 0 {
        cause += &format!(
            "; policy `{}` holds {} and gives none to the idle cores",
            env.model.runtime.policy,
            counted(ready.into(), "ready task")
        );
        "S3"
    } else {
        "S4"
    };
    let error = shared.failures.error("scheduler_timeout", &cause, oldest.place, env);
    error.with("stall", class).with("task", oldest.id.to_string())
}

impl Backlog for Shared {
    fn unstarted(&self, id: TaskId, order: u32, blocks: u32) -> Vec<(u32, Option<usize>)> {
        let dispatched = match self.tasks.get(id) {
            Some(task) if task.state == State::Ready => task.next_block,
            Some(task) if task.state == State::Waiting => 0,
            None if order >= self.tasks.submitted() => 0,
            _ => return Vec::new(),
        };
        let mut unstarted = Vec::new();
        if dispatched > 0 {
            for core in self.cores.iter() {
                let never_frees = core.running.is_some_and(|running| running.end == Time::NEVER);
                let running = core.running.filter(|slot| slot.is_gated());
                let pending = core.pending.filter(|slot| slot.is_gated() || never_frees);
                let held_back = [running, pending].into_iter().flatten().filter(|slot| slot.task == id);
                unstarted.extend(held_back.map(|slot| (slot.block, Some(core.part))));
            }
        }
        unstarted.extend((dispatched..blocks).map(|block| (block, None)));
        unstarted
    }

    fn why_unstarted(&self, id: TaskId, env: &Env) -> String {
        let Some(task) = self.tasks.get(id) else {
            return "was never dispatched, as it has not been submitted".to_owned();
        };
        if task.state == State::Waiting {
            let lead = if task.is_gated { "is staged behind a gate" } else { "was never dispatched" };
            return format!("{lead}, as it {}", standing::describe(task, self, env));
        }
        if let Some(stuck) = standing::describe_stuck_block(id, self, env) {
            return stuck;
        }
        let mut holders = Vec::new();
        for slot in self.cores.iter().filter_map(|core| core.running) {
            let name =
                self.tasks.name(slot.task, env) + if slot.is_gated() { ", staged behind a gate" } else { "" };
            if holders.len() < MAX_HOLDERS && !holders.contains(&name) {
                holders.push(name);
            }
        }
        let mut why = "was never dispatched, as it is ready, and has no free core".to_owned();
        if !holders.is_empty() {
            why += &format!(": cores are held by {}", holders.join(" and "));
        }
        why
    }

    fn pending_slot_fix(&self, id: TaskId, env: &Env) -> Option<String> {
        let tasks = &self.tasks;
        let stuck = standing::first_of_chain(id, tasks);
        let (_, ahead) = standing::stuck_behind(stuck, self)?;
        if ahead == stuck {
            let name = tasks.name(stuck, env);
            return Some(format!("give {name} `sync_start`, and no more blocks than can run at once"));
        }
        let is_later = tasks.get(id).is_some_and(|task| task.order > tasks[ahead].order);
        let reorder = if is_later { "submit it first, and " } else { "" };
        let owing = tasks.name(id, env);
        let ahead = tasks.name(ahead, env);
        Some(format!("unless {owing} needs {ahead} to run, {reorder}put it in the `after` of {ahead}"))
    }
}
