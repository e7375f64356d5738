//! Saying why a ring, a pool or a queue can never have room.

use super::Runtime;
use super::demand::{demand, with_ring};
use super::orchestrator::Resource;
use crate::engine::units::{self, count, counted};
use crate::scenario::TaskId;
use crate::sim::world::Env;
use crate::trace::Diagnostic;

impl Runtime<'_> {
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
}
