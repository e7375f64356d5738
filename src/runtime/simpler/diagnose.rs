//! Saying why a run failed or stopped, under the runtime's own error names.

use rustc_hash::FxHashMap;

use super::SimplerRuntime;
use super::orchestrator::{Stage, Turn};
use super::task::{State, Task};
use crate::context::Env;
use crate::engine::Time;
use crate::engine::units::counted;
use crate::io::SourceSpan;
use crate::trace::{Diagnostic, TaskKind};
use crate::workload::{Arg, TaskId};

/// How many of the tasks that hold the cores are named.
const MAX_HOLDERS: usize = 3;

impl SimplerRuntime<'_> {
    /// ``r1t7 (`matmul`)``.
    pub(super) fn name(&self, id: TaskId, env: &Env) -> String {
        match self.tasks.get(id) {
            Some(task) => format!("{id} (`{}`)", env.program.kernels[task.kernel as usize].name),
            None => id.to_string(),
        }
    }

    pub(super) fn error(&self, kind: &'static str, cause: &str, place: SourceSpan, env: &Env) -> Diagnostic {
        let lead = if env.program.ranks > 1 { format!("rank {}: ", self.rank) } else { String::new() };
        Diagnostic::error(kind, format!("{lead}{cause}"))
            .with("place", env.program.places.describe(place))
            .with("rank", self.rank)
            .with("at_ns", env.clock.now.ns())
    }

    /// Fails the run.
    #[cold]
    pub(super) fn refuse(&self, kind: &'static str, cause: &str, place: SourceSpan, env: &mut Env) -> Turn {
        let diagnostic = self.error(kind, cause, place, env);
        env.diagnostics.halt(diagnostic);
        Turn::Stop
    }

    #[cold]
    pub(super) fn blame_policy(&self, cause: &str, env: &mut Env) {
        let name = env.model.runtime.policy.as_str();
        env.diagnostics.halt(
            Diagnostic::error("illegal_policy_move", format!("policy `{name}` {cause}")).with("policy", name),
        );
    }

    #[cold]
    pub(super) fn warn_outlived(&self, arg: &Arg, env: &mut Env) {
        env.warn_once("tensor_outlives_scope", |env| {
            let message = format!(
                "`{}` is used after its scope has closed, when its heap block may belong to another task",
                env.program.symbol(arg.tensor)
            );
            Diagnostic::warning("tensor_outlives_scope", message)
                .with("place", env.program.places.describe(arg.place))
                .with("fix", "allocate it in a scope that is still open here")
        });
    }

    /// Warns of a wait that did end, but later than the real runtime's timer allows.
    #[inline]
    pub(super) fn check_patience(&self, waited: Time, limit: Time, what: &str, env: &mut Env) {
        if waited > limit {
            env.warn_once("runtime_timeout", |env| {
                let message = format!(
                    "the orchestrator waited {waited} {what}, and the real runtime gives up after {limit}"
                );
                Diagnostic::warning("runtime_timeout", message)
                    .with("place", env.program.places.describe(self.orchestrator.cursor.submit.place))
            });
        }
    }

    /// What a task is doing, to follow "it".
    pub(super) fn standing(&self, id: TaskId, task: &Task, env: &Env) -> String {
        let running = (0..)
            .zip(&self.cores)
            .find(|(_, core)| core.running.is_some_and(|slot| slot.task == id && !slot.is_gated()));
        let running = running.map(|(core, _)| format!("is running on {}", self.layout.core_name(core)));
        match (task.state, running, self.pending_story(id, env), self.waits.unmet(id)) {
            (State::Completed, ..) => {
                format!("is held by {}", counted(task.holds().into(), "unfinished consumer"))
            }
            (State::Waiting, ..) => {
                let Some(producer) = self.unfinished_producer(id) else {
                    return "waits for the graph to be uploaded".to_owned();
                };
                let (first, waits) =
                    (self.first_of_chain(producer), format!("waits for {}", self.name(producer, env)));
                match self.pending_story(first, env) {
                    Some(story) if first == producer => format!("{waits}, which {story}"),
                    Some(story) => format!("{waits}, and so for {}, which {story}", self.name(first, env)),
                    None => waits,
                }
            }
            (_, Some(running), Some(story), _) => format!("{running}, and {story}"),
            (_, Some(story), None, _) | (_, None, Some(story), _) => story,
            (.., Some(unmet)) => {
                format!("has returned, and waits for {}", counted(unmet.into(), "deferred condition"))
            }
            _ if self.paused => "is ready, but the schedulers wait for orchestration to end".to_owned(),
            _ => "is ready, and has not been dispatched".to_owned(),
        }
    }

    /// A core on which a block of a task sits behind one that does not end, and that one's task.
    fn stuck_behind(&self, id: TaskId) -> Option<(u32, TaskId)> {
        (0..).zip(&self.cores).find_map(|(index, core)| {
            let (running, pending) = core.running.zip(core.pending)?;
            (pending.task == id && running.end == Time::NEVER).then_some((index, running.task))
        })
    }

    /// The same in words, to follow "it".
    fn pending_story(&self, id: TaskId, env: &Env) -> Option<String> {
        let ((core, ahead), task) = (self.stuck_behind(id)?, &self.tasks[id]);
        let verb = if task.blocks * task.parts.count() == 1 { "is stuck" } else { "has a block stuck" };
        let ahead = if ahead == id { "another of its own".to_owned() } else { self.name(ahead, env) };
        let gate =
            if task.is_gated && task.sync_start { ", which keeps its `sync_start` gate shut" } else { "" };
        Some(format!("{verb} in the pending slot of {}, behind {ahead}{gate}", self.layout.core_name(core)))
    }

    /// The task that a waiting one waits for, through any others that wait. Otherwise the task itself.
    fn first_of_chain(&self, mut id: TaskId) -> TaskId {
        let mut producers = FxHashMap::default();
        for (producer, task) in self.tasks.iter() {
            for &consumer in &task.consumers {
                producers.entry(consumer).or_insert(producer);
            }
        }
        while let Some(&producer) = producers.get(&id) {
            id = producer;
        }
        id
    }

    /// The blocks that have not started of the rank's task number `order`, which has `blocks`.
    /// One that is dispatched comes with the part whose core holds it back.
    pub fn unstarted(&self, id: TaskId, order: u32, blocks: u32) -> Vec<(u32, Option<usize>)> {
        let first = match self.tasks.get(id) {
            Some(task) if task.state == State::Ready => task.next_block,
            Some(task) if task.state == State::Waiting => 0,
            None if order >= self.orchestrator.submitted => 0,
            _ => return Vec::new(),
        };
        let mut unstarted = Vec::new();
        for (index, core) in (0..).zip(&self.cores).filter(|_| first > 0) {
            let is_taken = core.running.is_some_and(|running| running.end == Time::NEVER);
            let running = core.running.filter(|slot| slot.is_gated());
            let pending = core.pending.filter(|slot| slot.is_gated() || is_taken);
            let held = [running, pending].into_iter().flatten().filter(|slot| slot.task == id);
            unstarted.extend(held.map(|slot| (slot.block, Some(self.layout.part(index)))));
        }
        unstarted.extend((first..blocks).map(|block| (block, None)));
        unstarted
    }

    /// Why a task has [`SimplerRuntime::unstarted`] blocks, to follow its name.
    pub fn why_unstarted(&self, id: TaskId, env: &Env) -> String {
        let Some(task) = self.tasks.get(id) else {
            return "was never dispatched, as it has not been submitted".to_owned();
        };
        if task.state == State::Waiting {
            let lead = if task.is_gated { "is staged behind a gate" } else { "was never dispatched" };
            return format!("{lead}, as it {}", self.standing(id, task, env));
        } else if let Some(story) = self.pending_story(id, env) {
            return story;
        }
        let mut holders = Vec::new();
        for slot in self.cores.iter().filter_map(|core| core.running) {
            let name =
                self.name(slot.task, env) + if slot.is_gated() { ", staged behind a gate" } else { "" };
            if holders.len() < MAX_HOLDERS && !holders.contains(&name) {
                holders.push(name);
            }
        }
        let held = if holders.is_empty() {
            String::new()
        } else {
            format!(": cores are held by {}", holders.join(" and "))
        };
        format!("was never dispatched, as it is ready, and has no free core{held}")
    }

    /// What would keep a task, or the one that it waits for, out of the pending slot where it is stuck.
    pub fn pending_slot_fix(&self, id: TaskId, env: &Env) -> Option<String> {
        let stuck = self.first_of_chain(id);
        let (_, ahead) = self.stuck_behind(stuck)?;
        if ahead == stuck {
            return Some(format!(
                "give {} `sync_start`, and no more blocks than can run at once",
                self.name(stuck, env)
            ));
        }
        let is_later = self.tasks.get(id).is_some_and(|task| task.order > self.tasks[ahead].order);
        let (owing, ahead) = (self.name(id, env), self.name(ahead, env));
        let reorder = if is_later { "submit it first, and " } else { "" };
        Some(format!("unless {owing} needs {ahead} to run, {reorder}put it in the `after` of {ahead}"))
    }

    fn unfinished_producer(&self, id: TaskId) -> Option<TaskId> {
        self.tasks.iter().find(|(_, task)| task.consumers.contains(&id)).map(|(producer, _)| producer)
    }

    /// Why this rank has stopped short of its end, now that no event is left.
    pub fn diagnose_hang(&self, env: &Env) -> Diagnostic {
        let (orchestrator, submit) = (&self.orchestrator, &self.orchestrator.cursor.submit);
        if let Some(diagnostic) = self.diagnose_livelock(env) {
            return diagnostic;
        } else if let Some(resource) = orchestrator.stall.and_then(|stall| stall.on) {
            return self.diagnose_capacity(resource, env);
        } else if let Stage::Access { write } = orchestrator.stage
            && let Some(id) = self.access_blocker(write)
        {
            let why = if self.on_host {
                "cannot run before the host has built the whole graph".to_owned()
            } else {
                self.standing(id, &self.tasks[id], env)
            };
            let cause = format!(
                "the orchestrator waits to access `{}`, but {} {why}",
                env.program.symbol(submit.args[0].tensor),
                self.name(id, env)
            );
            return self.error("tensor_wait_timeout", &cause, submit.place, env).with("task", id.to_string());
        }
        let unfinished = self.tasks.iter().filter(|(_, task)| task.state != State::Completed);
        let Some((id, task)) = unfinished.min_by_key(|(_, task)| task.order) else {
            return self
                .error("scheduler_timeout", "the orchestrator has not finished", submit.place, env)
                .with("stall", "S5");
        };
        let is_running = self.cores.iter().any(|core| core.running.is_some_and(|slot| !slot.is_gated()));
        let class = if is_running {
            "S1"
        } else if !self.ready.is_empty() {
            "S3"
        } else {
            "S4"
        };
        let mut cause = format!(
            "no progress with {}: the oldest, {}, {}",
            counted(self.unfinished, "unfinished task"),
            self.name(id, env),
            self.standing(id, task, env)
        );
        if class == "S3" {
            cause += &format!(
                "; policy `{}` holds {} and gives none to the idle cores",
                env.model.runtime.policy,
                counted(self.ready.total().into(), "ready task")
            );
        }
        self.error("scheduler_timeout", &cause, task.place, env)
            .with("stall", class)
            .with("task", id.to_string())
    }

    /// A drain that waits for cores whose doorbell only the drained threads could ring.
    fn diagnose_livelock(&self, env: &Env) -> Option<Diagnostic> {
        let drain = self.drain.as_ref()?;
        let staged = |core: &&super::Core| core.running.is_some_and(|slot| slot.is_gated());
        let gated = self.cores.iter().find(staged)?.running?.task;
        let cores = self.cores.iter().filter(staged).count() as u64;
        let dummy = self
            .unfinished_producer(gated)
            .filter(|&producer| self.tasks[producer].kind == TaskKind::Dummy)?;
        let (gang, task) = (self.name(drain.task, env), &self.tasks[drain.task]);
        let cycle = [
            format!("gang {gang} needs {} places together and has {}", task.blocks, self.places_for(drain)),
            format!("{} are taken", counted(cores, "core")),
            format!("gated task {} holds them", self.name(gated, env)),
            format!("its doorbell rings when dummy {} completes", self.name(dummy, env)),
            "the gang's drain keeps every thread from completing dummies".to_owned(),
        ];
        let cause = format!("the threads poll for ever without progress: {}", cycle.join(" -> "));
        let flag = env.tried_setting("runtime.control_before_drain", "true");
        let fix = flag.map_or(String::new(), |flag| format!("{flag}, or ")) + "drop `early` from the dummy";
        Some(
            self.error("sync_start_livelock", &cause, task.place, env)
                .with("cycle", cycle.to_vec())
                .with("fix", fix),
        )
    }
}
