//! Saying why a run failed or stopped, under the runtime's own error names.

use super::Runtime;
use super::orchestrator::{Stage, Turn};
use super::task::{State, Task};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::io::Place;
use crate::scenario::{Arg, TaskId};
use crate::sim::world::Env;
use crate::trace::{Diagnostic, TaskKind};

impl Runtime<'_> {
    /// ``r1t7 (`matmul`)``.
    pub(super) fn name(&self, id: TaskId, env: &Env) -> String {
        match self.tasks.get(id) {
            Some(task) => format!("{id} (`{}`)", env.program.kernels[task.kernel as usize].name),
            None => id.to_string(),
        }
    }

    pub(super) fn error(&self, kind: &'static str, cause: &str, place: Place, env: &Env) -> Diagnostic {
        let lead = if env.program.ranks > 1 { format!("rank {}: ", self.rank) } else { String::new() };
        Diagnostic::error(kind, format!("{lead}{cause}"))
            .with("place", env.program.places.describe(place))
            .with("rank", self.rank)
            .with("at_ns", env.now.ns())
    }

    /// Fails the run.
    #[cold]
    pub(super) fn refuse(&self, kind: &'static str, cause: &str, place: Place, env: &mut Env) -> Turn {
        let diagnostic = self.error(kind, cause, place, env);
        env.halt(diagnostic);
        Turn::Stop
    }

    #[cold]
    pub(super) fn blame_policy(&self, cause: &str, env: &mut Env) {
        let name = env.model.runtime.policy.as_str();
        env.halt(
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
        match (task.state, running, self.waits.unmet(id)) {
            (State::Completed, ..) => {
                format!("is held by {}", counted(task.holds().into(), "unfinished consumer"))
            }
            (State::Waiting, ..) => match self.unfinished_producer(id) {
                Some(producer) => format!("waits for {}", self.name(producer, env)),
                None => "waits for the graph to be uploaded".to_owned(),
            },
            (_, Some((core, _)), _) => format!("is running on {}", self.layout.core_name(core)),
            (_, _, Some(unmet)) => {
                format!("has returned, and waits for {}", counted(unmet.into(), "deferred condition"))
            }
            _ if self.paused => "is ready, but the schedulers wait for orchestration to end".to_owned(),
            _ => "is ready, and has not been dispatched".to_owned(),
        }
    }

    /// The first block that is not dispatched of the rank's task number `order`, and why, to follow "it".
    pub fn undispatched(&self, id: TaskId, order: u32, env: &Env) -> Option<(u32, String)> {
        match self.tasks.get(id) {
            Some(task) if task.state == State::Waiting => Some((0, self.standing(id, task, env))),
            Some(task) => (task.state == State::Ready)
                .then(|| (task.next_block, "is ready, and has no free core".to_owned())),
            None => (order >= self.orchestrator.submitted).then(|| (0, "has not been submitted".to_owned())),
        }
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
        let fix = "--set runtime.control_before_drain=true, or drop `early` from the dummy";
        Some(
            self.error("sync_start_livelock", &cause, task.place, env)
                .with("cycle", cycle.to_vec())
                .with("fix", fix),
        )
    }
}
