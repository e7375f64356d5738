//! One submit: a slot and a heap block, the tensor map, and the wiring of edges.

use super::Runtime;
use super::orchestrator::{Orchestrator, Resource, Stage, Turn};
use super::task::{State, Task, TaskList};
use crate::engine::{Stream, Time};
use crate::graph::TensorMap;
use crate::model::Wiring;
use crate::scenario::{Durations, Submit};
use crate::sim::world::Env;
use crate::trace::{Shape, TaskKind};

const MAX_TENSORS: usize = 32;
const MAX_SCALARS: usize = 16;
/// A task's slot holds this many edges, and the rest spill.
pub(super) const INLINE_EDGES: usize = 64;

impl Runtime<'_> {
    /// The checks that the runtime makes before it takes anything. False if the run has failed.
    #[inline]
    pub(super) fn validate(&mut self, env: &mut Env) -> bool {
        let submit = &self.orchestrator.cursor.submit;
        let (tensors, scalars) = (submit.args.len(), submit.scalars.len());
        let width = self.layout.clusters * if submit.parts.shape() == Shape::Aiv { 2 } else { 1 };
        if tensors > MAX_TENSORS || scalars > MAX_SCALARS {
            let cause = format!(
                "a task takes at most {MAX_TENSORS} tensors and {MAX_SCALARS} scalars, and this has {tensors} and {scalars}"
            );
            self.refuse("invalid_args", &cause, submit.place, env);
        } else if submit.sync_start && submit.kind == TaskKind::Kernel && submit.blocks > width {
            let cause = format!(
                "`sync_start` needs all {} blocks to start together, and the device has places for {width}",
                submit.blocks
            );
            self.refuse("require_sync_start_invalid", &cause, submit.place, env);
        } else if let Some(arg) = submit.args.iter().find(|arg| arg.outlives_scope).filter(|_| !self.on_host)
        {
            self.warn_outlived(arg, env);
        }
        !env.is_halted()
    }

    /// Takes a slot and a heap block, and collects the producers.
    pub(super) fn admit(&mut self, env: &mut Env) -> Turn {
        let index = self.current_ring();
        let (ring, bytes) = (&mut self.rings[index], self.orchestrator.cursor.submit.heap);
        if !ring.has_slot() {
            return self.short(Resource::Window, env);
        }
        let Some(heap_end) = ring.take(bytes) else { return self.short(Resource::Heap, env) };
        let inferred = !self.orchestrator.scope().manual;
        self.retire_entries();
        let Orchestrator { cursor, tensor_map, deps, noise, began, submitted, held, .. } =
            &mut self.orchestrator;
        let submit = &cursor.submit;
        deps.clear();
        tensor_map.producers(submit, inferred, deps);
        env.recorder.admitted(self.rank, submit, deps, *began);
        let durations = match noise {
            Some(stream) if submit.kind == TaskKind::Kernel => jitter(submit, stream, env.model.noise.kernel),
            _ => submit.durations.clone(),
        };
        let mut task = Task::new(submit, *submitted, durations, heap_end);
        let mut live = 0usize;
        for dep in deps.iter().filter(|_| !self.on_host) {
            // A consumed producer gives no edge.
            let Some(producer) = self.tasks.get_mut(dep.producer).filter(|producer| !producer.is_consumed())
            else {
                continue;
            };
            live += 1;
            if dep.retain {
                producer.holds += 1;
                task.producers.push(dep.producer);
            }
        }
        task.spill_entries = live.saturating_sub(INLINE_EDGES) as u32;
        self.tasks.push(submit.id.ring(), task);
        held.push(submit.id);
        *submitted = submitted.wrapping_add(1);
        self.unfinished += 1;
        let took = &mut self.orchestrator.scope().took;
        (took.tasks, took.heap) = (took.tasks + 1, took.heap + bytes);
        self.orchestrator.stage = Stage::Record;
        Turn::Spent(Time::ZERO)
    }

    /// The host reclaims nothing, and a scope that fills the window cannot wait for itself.
    fn short(&mut self, resource: Resource, env: &mut Env) -> Turn {
        let window = self.rings[self.current_ring()].window;
        if self.on_host
            || (resource == Resource::Window && self.orchestrator.scope().took.tasks >= window - 1)
        {
            let diagnostic = self.diagnose_capacity(resource, env);
            env.halt(diagnostic);
            return Turn::Stop;
        }
        Turn::Short(resource)
    }

    #[inline]
    fn retire_entries(&mut self) {
        if self.orchestrator.tensor_map.len() > 0 && !self.on_host {
            for (index, ring) in self.rings.iter().enumerate() {
                self.orchestrator.tensor_map.retire(index, ring.watermark());
            }
        }
    }

    /// Spills edges and records the written regions, then pays for the whole submit.
    pub(super) fn record(&mut self, env: &mut Env) -> Turn {
        let (ring, inferred) = (self.current_ring(), !self.orchestrator.scope().manual);
        let (tensors, entries) = TensorMap::demand(&self.orchestrator.cursor.submit, inferred);
        if entries > 0 {
            self.retire_entries();
            if self.orchestrator.tensor_map.len() + entries > env.model.rings.tensor_map as usize {
                return self.short(Resource::TensorMap, env);
            }
        }
        let Orchestrator { cursor, tensor_map, deps, is_warm, .. } = &mut self.orchestrator;
        if deps.len() > INLINE_EDGES
            && !self.rings[ring].take_spills(self.tasks[cursor.submit.id].spill_entries)
        {
            return Turn::Short(Resource::SpillPool);
        }
        tensor_map.record(&cursor.submit, inferred);
        let (costs, meter) = (&env.model.orchestrator, &mut env.meter);
        let wired = if env.model.runtime.wiring == Wiring::Orchestrator { deps.len() as u64 } else { 0 };
        let cost = match cursor.submit.kind {
            _ if self.on_host => meter.pay(env.model.host.submit),
            TaskKind::Allocation => meter.pay(costs.alloc),
            _ => {
                let is_cold = !std::mem::replace(&mut is_warm[cursor.submit.kernel as usize], true);
                meter.pay(costs.submit)
                    + meter.pay_each(costs.cold_submit, is_cold.into())
                    + meter.pay_each(costs.tensor, tensors)
                    + meter.pay_each(costs.edge, wired)
            }
        };
        self.orchestrator.stage = Stage::Wire;
        Turn::Spent(cost)
    }

    /// Queues the task, or joins the fan-out lists of its unfinished producers.
    pub(super) fn wire(&mut self, env: &mut Env) -> Turn {
        let (id, ring) = (self.orchestrator.cursor.submit.id, self.current_ring());
        let (mut edges, mut unfinished, mut unlaunched, mut all_early) = (0, TaskList::new(), 0, true);
        for dep in self.orchestrator.deps.iter().filter(|dep| dep.wait) {
            let Some(producer) = self.tasks.get(dep.producer).filter(|producer| !producer.is_consumed())
            else {
                continue;
            };
            edges += 1;
            all_early &= producer.early;
            if producer.state != State::Completed {
                unfinished.push(dep.producer);
                unlaunched += u32::from(!producer.is_launched);
            }
        }
        let (waiting, mut cost) = (unfinished.len() as u32, Time::ZERO);
        let hands_over = env.model.runtime.wiring == Wiring::Scheduler;
        if self.orchestrator.cursor.submit.kind == TaskKind::Allocation {
            self.mark_completed(id, env);
        } else if self.on_host {
            if !self.list_producers(id, edges, unfinished, env) {
                return Turn::Stop;
            }
        } else if waiting == 0 && !hands_over {
            cost = self.make_ready(id, None, env);
        } else if waiting == 0 || self.rings[ring].has_deps(edges) {
            self.rings[ring].take_deps(waiting);
            self.orchestrator.scope().took.deps += waiting;
            unfinished.iter().for_each(|&producer| self.tasks[producer].consumers.push(id));
            let task = &mut self.tasks[id];
            (task.waiting, task.dep_entries, task.unlaunched) = (waiting, waiting, unlaunched);
            task.may_stage = all_early
                && task.kind == TaskKind::Kernel
                && !task.is_predicated
                && env.model.runtime.early_dispatch;
            if hands_over {
                self.hand_over(id);
            }
            self.offer_early(id);
        } else {
            return Turn::Short(Resource::DepPool);
        }
        let level = self.rings[ring].level();
        let scope = self.orchestrator.scope();
        scope.peak = scope.peak.max(level);
        env.recorder.level(self.rank, ring, level, env.now);
        env.recorder.submitted(self.rank, id, env.now + cost);
        self.orchestrator.stage = Stage::Fetch;
        Turn::Spent(cost)
    }
}

/// A task's times with noise. The cores of one block share a draw, as they work in step.
fn jitter(submit: &Submit, stream: &mut Stream, spread: f64) -> Durations {
    match submit.durations {
        // A body's noise is that of the costs that it pays.
        Durations::Body(_) => submit.durations.clone(),
        Durations::Same(time) if submit.blocks == 1 => Durations::Same(time.scaled(stream.factor(spread))),
        _ => {
            let block = |block| {
                let factor = stream.factor(spread);
                std::array::from_fn(|part| submit.durations.get(block, part).scaled(factor))
            };
            Durations::ByBlock((0..submit.blocks).map(block).collect())
        }
    }
}
