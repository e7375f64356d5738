//! One submit: a slot and a heap block, the tensor map, and the wiring of edges.

use super::SimplerRuntime;
use super::orchestrator::{Orchestrator, Resource, Stage, Turn};
use super::ring::Ring;
use super::task::{State, TaskList};
use crate::context::Env;
use crate::engine::{Stream, Time};
use crate::model::Wiring;
use crate::trace::{Shape, TaskKind};
use crate::workload::{Durations, Submit, TaskId};

const MAX_TENSORS: usize = 32;
const MAX_SCALARS: usize = 16;
/// A task's slot holds this many edges, and the rest spill.
pub(super) const INLINE_EDGES: usize = 64;

impl SimplerRuntime<'_> {
    /// The checks that the runtime makes before it takes anything. False if the run has failed.
    #[inline(always)]
    pub(super) fn validate(&mut self, env: &mut Env) -> bool {
        let submit = &self.orchestrator.cursor.submit;
        let is_within_limits = submit.args.len() <= MAX_TENSORS && submit.scalars.len() <= MAX_SCALARS;
        if !is_within_limits || submit.sync_start || submit.has_outlived {
            self.inspect(env);
        }
        !env.diagnostics.is_halted()
    }

    #[inline(never)]
    fn inspect(&self, env: &mut Env) {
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
    }

    /// Takes a slot and a heap block, and collects the producers.
    #[inline(always)]
    pub(super) fn admit(&mut self, env: &mut Env) -> Turn {
        let index = self.current_ring();
        let (ring, bytes) = (&mut self.rings[index], self.orchestrator.cursor.submit.heap);
        if !ring.has_slot() {
            return self.short(Resource::Window, env);
        }
        let Some(heap_end) = ring.take(bytes) else { return self.short(Resource::Heap, env) };
        let scope = self.orchestrator.scope();
        (scope.took.tasks, scope.took.heap) = (scope.took.tasks + 1, scope.took.heap + bytes);
        let inferred = !scope.manual;
        self.retire_entries();
        let Orchestrator { cursor, tensor_map, noise, began, submitted, held, live_edges, .. } =
            &mut self.orchestrator;
        tensor_map.add_producers(&mut cursor.submit, inferred);
        let submit = &cursor.submit;
        let (mut waits, mut live, mut retained, on_host) = (0, 0, TaskList::new(), self.on_host);
        for dep in submit.deps.iter() {
            waits += u32::from(dep.wait);
            if let Some(producer) = self.tasks.unconsumed(dep.producer).filter(|_| !on_host) {
                live += 1;
                if dep.retain {
                    producer.pins += 1;
                    retained.push(dep.producer);
                }
            }
        }
        *live_edges = live;
        let task = self.tasks.push(submit.id.ring());
        task.reset(submit, *submitted, heap_end);
        task.producers = retained;
        if let Some(stream) = noise.as_mut().filter(|_| submit.kind == TaskKind::Kernel) {
            task.durations = jitter(submit, stream, env.model.noise.kernel);
        }
        env.recorder.admitted(self.rank, submit, waits, *began);
        held.push(submit.id);
        *submitted = submitted.wrapping_add(1);
        self.unfinished += 1;
        self.orchestrator.stage = Stage::Record;
        Turn::Spent(Time::ZERO)
    }

    /// The host reclaims nothing, and a scope that fills the window cannot wait for itself.
    #[inline(never)]
    fn short(&mut self, resource: Resource, env: &mut Env) -> Turn {
        let window = self.rings[self.current_ring()].window;
        if self.on_host
            || (resource == Resource::Window && self.orchestrator.scope().took.tasks >= window - 1)
        {
            let diagnostic = self.diagnose_capacity(resource, env);
            env.diagnostics.halt(diagnostic);
            return Turn::Stop;
        }
        Turn::Short(resource)
    }

    #[inline(always)]
    fn retire_entries(&mut self) {
        if self.orchestrator.may_retire {
            self.orchestrator.may_retire = false;
            self.orchestrator.tensor_map.retire(self.rings.each_ref().map(Ring::watermark));
        }
    }

    /// Spills edges and records the written regions, then pays for the whole submit.
    #[inline(always)]
    pub(super) fn record(&mut self, env: &mut Env) -> Turn {
        let (ring, submit) = (self.current_ring(), &self.orchestrator.cursor.submit);
        let (mut tensors, mut entries) = (submit.mapped, submit.recorded as usize);
        if tensors > 0 && self.orchestrator.scope().manual {
            (tensors, entries) = (0, 0);
        }
        if entries > 0 {
            self.retire_entries();
            if self.orchestrator.tensor_map.len() + entries > env.model.rings.tensor_map as usize {
                return self.short(Resource::TensorMap, env);
            }
        }
        let Orchestrator { cursor, tensor_map, is_warm, live_edges, .. } = &mut self.orchestrator;
        let deps = cursor.submit.deps.len();
        if *live_edges > INLINE_EDGES && !self.rings[ring].take_spills((*live_edges - INLINE_EDGES) as u32) {
            return Turn::Short(Resource::SpillPool);
        }
        tensor_map.record(&cursor.submit, entries > 0);
        let (costs, meter) = (&env.model.orchestrator, &mut env.meter);
        let wired = if env.model.runtime.wiring == Wiring::Orchestrator { deps as u64 } else { 0 };
        let cost = match cursor.submit.kind {
            _ if self.on_host => meter.pay(env.model.host.submit),
            TaskKind::Allocation => meter.pay(costs.alloc),
            _ => {
                let is_cold = !std::mem::replace(&mut is_warm[cursor.submit.kernel as usize], true);
                meter.pay(costs.submit)
                    + meter.pay_each(costs.cold_submit, is_cold.into())
                    + meter.pay_each(costs.tensor, tensors.into())
                    + meter.pay_each(costs.edge, wired)
            }
        };
        self.orchestrator.stage = Stage::Wire;
        Turn::Spent(cost)
    }

    /// The producers that the task in hand waits for, unless they are consumed.
    pub(super) fn live_producers(&self) -> impl Iterator<Item = TaskId> {
        let waits = self.orchestrator.cursor.submit.deps.iter().filter(|dep| dep.wait);
        waits.map(|dep| dep.producer).filter(|&id| self.tasks.get(id).is_some_and(|task| !task.is_consumed()))
    }

    /// Whether a pool that is nearly full will do. If any producer is unfinished, the runtime asks for
    /// an entry for every live one, and goes on asking after they have all finished.
    #[inline(never)]
    fn has_pool_room(&mut self) -> bool {
        let demand = match self.orchestrator.pool_demand {
            Some(demand) => demand,
            None if self.live_producers().all(|id| self.tasks.is_completed(id)) => return true,
            None => self.live_producers().count() as u32,
        };
        let has_room = self.rings[self.current_ring()].has_deps(demand);
        self.orchestrator.pool_demand = (!has_room).then_some(demand);
        has_room
    }

    /// Keeps the live producers of the task in hand from retiring until it is wired.
    ///
    /// The runtime does this in every submit, but it can matter only in one that stalls.
    pub(super) fn claim_producers(&mut self) {
        if self.orchestrator.claimed.is_empty() {
            let claimed: TaskList = self.live_producers().collect();
            claimed.iter().for_each(|&producer| self.tasks[producer].pins += 1);
            self.orchestrator.claimed = claimed;
        }
    }

    #[inline(never)]
    fn release_claims(&mut self, env: &mut Env) {
        self.orchestrator.pool_demand = None;
        for producer in std::mem::take(&mut self.orchestrator.claimed) {
            self.tasks[producer].pins -= 1;
            self.reclaim(producer.ring(), env);
        }
    }

    /// Joins the fan-out lists of the unfinished producers, or queues the task if there are none.
    #[inline(always)]
    fn join_producers(&mut self, id: TaskId, env: &mut Env) -> Time {
        let (mut waiting, mut unlaunched, mut all_early) = (0, 0, true);
        for dep in self.orchestrator.cursor.submit.deps.iter() {
            let Some(producer) = self.tasks.unconsumed(dep.producer).filter(|_| dep.wait) else { continue };
            all_early &= producer.early;
            if producer.state != State::Completed {
                waiting += 1;
                unlaunched += u32::from(!producer.is_launched);
                producer.consumers.push(id);
            }
        }
        let hands_over = env.model.runtime.wiring == Wiring::Scheduler;
        if waiting == 0 && !hands_over {
            return self.make_ready(id, None, env);
        }
        self.rings[self.current_ring()].take_deps(waiting);
        self.orchestrator.scope().took.deps += waiting;
        let task = &mut self.tasks[id];
        (task.waiting, task.dep_entries, task.unlaunched) = (waiting, waiting, unlaunched);
        let may_stage = all_early
            && task.kind == TaskKind::Kernel
            && !task.is_predicated
            && env.model.runtime.early_dispatch;
        task.may_stage = may_stage;
        if hands_over {
            self.hand_over(id);
        }
        if may_stage {
            self.offer_early(id);
        }
        Time::ZERO
    }

    /// Ends a submit, by putting its task in the graph.
    #[inline(always)]
    pub(super) fn wire(&mut self, env: &mut Env) -> Turn {
        let (ring, submit) = (self.current_ring(), &self.orchestrator.cursor.submit);
        let (id, mut cost) = (submit.id, Time::ZERO);
        if submit.kind == TaskKind::Allocation {
            self.mark_completed(id, env);
        } else if self.on_host {
            if !self.list_producers(id, env) {
                return Turn::Stop;
            }
        } else if self.rings[ring].fits_deps(submit.deps.len() as u32) || self.has_pool_room() {
            cost = self.join_producers(id, env);
        } else {
            return Turn::Short(Resource::DepPool);
        }
        if !self.orchestrator.claimed.is_empty() {
            self.release_claims(env);
        }
        let level = self.rings[ring].level();
        if env.recorder.trace.is_some() {
            let scope = self.orchestrator.scope();
            scope.peak = scope.peak.max(level);
        }
        env.recorder.level(self.rank, ring, level, env.clock.now);
        env.recorder.submitted(self.rank, id, env.clock.now + cost);
        self.orchestrator.stage = Stage::Fetch;
        Turn::Spent(cost)
    }
}

/// A task's times with noise. The cores of one block share a draw, as they work in step.
#[inline(never)]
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
            Durations::ByBlock((0..submit.blocks).map(block).collect::<Vec<_>>().into())
        }
    }
}
