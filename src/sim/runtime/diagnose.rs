//! Saying why a run failed or stopped, under the runtime's own error names.

use super::Runtime;
use super::demand::{demand, with_ring};
use super::orchestrator::{Resource, Stage, Turn};
use super::task::{State, Task};
use crate::engine::Time;
use crate::engine::units::{self, count, counted};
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

    fn error(&self, kind: &'static str, cause: &str, place: Place, env: &Env) -> Diagnostic {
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

    pub(super) fn diagnose_queue_overflow(&self, id: TaskId, env: &Env) -> Diagnostic {
        let cause = format!(
            "{} is ready, and its queue already holds its {}",
            self.name(id, env),
            counted(env.model.rings.ready_queue.into(), "task")
        );
        let enough = self.unfinished.next_power_of_two();
        self.error("ready_queue_overflow", &cause, self.tasks[id].place, env)
            .with("size_needed", enough)
            .with("fix", format!("--set rings.ready_queue={enough}"))
    }

    /// The submit in hand needs more of `resource` than can ever come free.
    pub(super) fn diagnose_capacity(&self, resource: Resource, env: &Env) -> Diagnostic {
        let (index, submit, rings) =
            (self.current_ring(), &self.orchestrator.cursor.submit, &env.model.rings);
        let (ring, scopes) = (&self.rings[index], &self.orchestrator.scopes);
        let innermost = &scopes[scopes.len() - 1];
        let counts = |values: [u32; 4]| values.map(|value| value.to_string());
        let (kind, what, key, size, sizes) = match resource {
            Resource::Window => {
                let is_own = !self.on_host && innermost.took.tasks >= ring.window - 1;
                (
                    if is_own { "scope_deadlock" } else { "flow_control_deadlock" },
                    "task window",
                    "task_window",
                    ring.window.into(),
                    Some(counts(rings.task_window)),
                )
            }
            Resource::Heap => {
                ("heap_ring_deadlock", "heap", "heap", ring.heap, Some(rings.heap.map(units::exact_size)))
            }
            Resource::DepPool => (
                "dep_pool_overflow",
                "dependency pool",
                "dep_pool",
                ring.dep_pool.into(),
                Some(counts(rings.dep_pool)),
            ),
            Resource::SpillPool => (
                "dep_pool_overflow",
                "spill pool",
                "spill_pool",
                ring.spill_pool.into(),
                Some(counts(rings.spill_pool)),
            ),
            Resource::TensorMap => {
                ("tensormap_overflow", "tensor map", "tensor_map", rings.tensor_map.into(), None)
            }
        };
        let amount = |value: u64| if resource == Resource::Heap { units::size(value) } else { count(value) };
        let head = match self.on_host || resource == Resource::TensorMap {
            true => self.tasks.iter().min_by_key(|(_, task)| task.order),
            false => self.tasks.head(index),
        };
        // The scope that holds the head is the one that has to close.
        let position = head.and_then(|(id, _)| self.orchestrator.held.iter().position(|&held| held == id));
        let holder = position
            .and_then(|position| scopes.iter().rfind(|scope| scope.first <= position))
            .filter(|_| !self.on_host)
            .unwrap_or(innermost);
        let scope = env.program.scope_name(holder.index);
        let why = match head {
            None => format!("the task needs {}", amount(submit.heap)),
            Some(_) if self.on_host => {
                "host_build_graph reclaims nothing, so the whole graph must fit".to_owned()
            }
            Some((id, task)) if task.in_open_scope => format!(
                "its oldest task, {}, can never retire, because scope `{scope}` is still open with {}",
                self.name(id, env),
                counted(holder.took.tasks.into(), "task")
            ),
            Some((id, task)) => format!(
                "its oldest task, {}, can never retire: it {}",
                self.name(id, env),
                self.standing(id, task, env)
            ),
        };
        let need = demand(env.program, self.rank, self.on_host, index, resource);
        let owner = if sizes.is_some() { format!("ring {index}'s") } else { "the".to_owned() };
        let mut cause = format!(
            "{owner} {what} of {} has no room for `{}`: {why}",
            amount(size),
            env.program.kernels[submit.kernel as usize].name
        );
        let mut fix = None;
        if need.enough > size {
            let (extent, verdict) = if need.is_complete {
                ("up to", "works")
            } else {
                ("at least", "is the least that can work")
            };
            cause += &format!(
                ". Open scopes pin {extent} {} at once, so a {what} of {} {verdict}",
                amount(need.pinned),
                amount(need.enough)
            );
            let value = if resource == Resource::Heap {
                units::exact_size(need.enough)
            } else {
                need.enough.to_string()
            };
            let advice = if self.on_host { "" } else { ", or split the scope into smaller ones" };
            fix = Some(format!(
                "--set rings.{key}={}{advice}",
                sizes.map_or(value.clone(), |sizes| with_ring(sizes, index, value))
            ));
        } else if self.paused {
            fix = Some("--set runtime.serial=false, or use rings that hold the whole program".to_owned());
        }
        self.error(kind, &cause, submit.place, env)
            .with("ring", index)
            .with("resource", key)
            .with("size", size)
            .with("size_needed", (need.enough > size).then_some(need.enough))
            .with("scope", scope)
            .with("scope_tasks", holder.took.tasks)
            .with("head", head.map(|(id, _)| id.to_string()))
            .with("fix", fix)
    }

    /// What a task is doing, to follow "it".
    fn standing(&self, id: TaskId, task: &Task, env: &Env) -> String {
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
