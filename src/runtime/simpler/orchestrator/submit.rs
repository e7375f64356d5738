//! One submit, in the three steps that can block: admit, record and wire.

use super::scopes::Scopes;
use crate::context::Env;
use crate::engine::{Noise, Time};
use crate::runtime::simpler::build::GraphBuild;
use crate::runtime::simpler::rings::Rings;
use crate::runtime::simpler::shared::Shared;
use crate::runtime::simpler::stall::{Blocked, Resource};
use crate::runtime::simpler::task::{TaskList, TaskTable};
use crate::trace::TaskKind;
use crate::workload::graph::TensorMap;
use crate::workload::{Durations, Submit};

pub(super) struct Submitter {
    pub tensor_map: TensorMap,
    /// When the submit in hand began.
    pub began: Time,
    /// What closing scopes has lost to contention since the last submit.
    pub scope_waits: Time,
    /// The producers that it holds while it waits for a pool or for the tensor map.
    held_producers: TaskList,
    /// Draws kernel times in program order, so that every schedule of one seed sees the same ones.
    noise: Option<Box<Noise>>,
}

impl Submitter {
    pub fn new(rank: u32, env: &Env) -> Submitter {
        Submitter {
            tensor_map: TensorMap::default(),
            began: Time::ZERO,
            scope_waits: Time::ZERO,
            held_producers: TaskList::new(),
            noise: env.kernel_noise(rank).map(Box::new),
        }
    }

    /// Takes a slot and a heap block, and collects the producers.
    #[inline(always)]
    pub fn admit(
        &mut self,
        submit: &mut Submit,
        scopes: &mut Scopes,
        shared: &mut Shared,
        build: &mut dyn GraphBuild,
        env: &mut Env,
    ) -> Result<(), Blocked> {
        let ring = &mut shared.rings[scopes.ring()];
        if !ring.has_slot() {
            return Err(Blocked::OnResource(Resource::Window));
        }
        let heap_end = ring.take(submit.heap).ok_or(Blocked::OnResource(Resource::Heap))?;
        scopes.add_task(submit.id, submit.heap);
        self.free_retired_entries(&mut shared.rings);
        self.tensor_map.add_producers(submit, !scopes.innermost().is_manual);
        let mut durations = match &mut self.noise {
            Some(noise) if submit.kind == TaskKind::Kernel => with_noise(submit, noise),
            _ => submit.durations.clone(),
        };
        if let Some(&scale) = env.settings.kernel_scales.get(submit.kernel as usize) {
            durations = durations.scaled(scale).moving(durations.bytes(), submit.blocks, submit.parts);
        }
        shared.tasks.push(submit, durations, heap_end, shared.contention.new_slot(None));
        build.admit(submit, &mut shared.tasks);
        let waits = submit.deps.iter().filter(|dep| dep.wait).count();
        env.recorder.admitted(shared.rank, submit, waits as u32, self.began);
        Ok(())
    }

    /// Records the written regions and stores the task. Returns the cost of the whole submit.
    #[inline(always)]
    pub fn record(
        &mut self,
        submit: &Submit,
        scopes: &Scopes,
        shared: &mut Shared,
        build: &mut dyn GraphBuild,
        env: &mut Env,
    ) -> Result<Time, Blocked> {
        let scope = scopes.innermost();
        let mapped = if scope.is_manual { 0 } else { submit.mapped };
        let entries = if scope.is_manual { 0 } else { submit.recorded as usize };
        if entries > 0 {
            self.free_retired_entries(&mut shared.rings);
            if self.tensor_map.len() + entries > env.model.rings.tensor_map as usize {
                return Err(Blocked::OnResource(Resource::TensorMap));
            }
        }
        let cost = build.store(submit, mapped, &mut shared.rings[scope.ring], env)?;
        self.tensor_map.record(submit, entries > 0);
        Ok(cost)
    }

    /// Puts the task in the graph, which ends the submit. Returns what queueing it, contention and the
    /// profiler cost.
    #[inline(always)]
    pub fn wire(
        &mut self,
        submit: &Submit,
        scopes: &mut Scopes,
        shared: &mut Shared,
        build: &mut dyn GraphBuild,
        env: &mut Env,
    ) -> Result<Time, Blocked> {
        let scope = scopes.innermost_mut();
        let mut cost = Time::ZERO;
        if submit.kind == TaskKind::Allocation {
            shared.mark_completed(submit.id, env);
        } else {
            cost += build.wire(submit, scope.ring, shared, env)?;
        }
        cost += shared.contention.take_slot(scope.ring, env);
        if env.model.profiler.level > 0 {
            cost += build.profile_submit(env);
        }
        scope.taken.deps += shared.tasks[submit.id].dep_entries;
        if !self.held_producers.is_empty() {
            cost += self.release_producers(shared, env);
        }
        let level = shared.rings[scope.ring].level();
        scope.peak = scope.peak.max(level);
        env.recorder.level(shared.rank, scope.ring, level, env.clock.now);
        let overhead = cost + std::mem::take(&mut self.scope_waits);
        env.recorder.submitted(shared.rank, submit.id, env.clock.now + cost, overhead);
        Ok(cost)
    }

    /// Keeps the live producers of the submit in hand from retiring until it is wired.
    ///
    /// The real runtime does this in every submit, but it can matter only in one that stalls.
    pub fn hold_producers(&mut self, submit: &Submit, tasks: &mut TaskTable) {
        if self.held_producers.is_empty() {
            self.held_producers.extend(tasks.live_producers(submit));
            for &producer in &self.held_producers {
                tasks[producer].pins += 1;
            }
        }
    }

    fn release_producers(&mut self, shared: &mut Shared, env: &mut Env) -> Time {
        let mut cost = Time::ZERO;
        for producer in self.held_producers.drain(..) {
            shared.tasks[producer].pins -= 1;
            if shared.tasks[producer].is_consumed() {
                cost += shared.reclaim(producer.ring(), None, env);
            }
        }
        cost
    }

    /// Frees the tensor map's entries of the tasks that the watermarks have passed.
    #[inline(always)]
    fn free_retired_entries(&mut self, rings: &mut Rings) {
        if let Some(watermarks) = rings.take_new_watermarks() {
            self.tensor_map.retire(watermarks);
        }
    }
}

/// A task's times with noise. The cores of one block share a draw, as they work in step.
#[inline]
fn with_noise(submit: &Submit, noise: &mut Noise) -> Durations {
    match submit.durations {
        // A body's noise is that of the costs that it pays.
        Durations::Body(_) => submit.durations.clone(),
        Durations::Same(time) if submit.blocks == 1 => Durations::Same(time.scaled(noise.factor())),
        _ => with_noise_by_block(submit, noise),
    }
}

#[inline(never)]
fn with_noise_by_block(submit: &Submit, noise: &mut Noise) -> Durations {
    let block = |block| {
        let factor = noise.factor();
        let [first, second, third] = submit.durations.of_block(block);
        // Most blocks use one core of their cluster.
        let scaled = |time: Time| if time == Time::ZERO { time } else { time.scaled(factor) };
        [scaled(first), scaled(second), scaled(third)]
    };
    let times = Durations::ByBlock((0..submit.blocks).map(block).collect::<Vec<_>>().into());
    times.moving(submit.durations.bytes(), submit.blocks, submit.parts)
}
