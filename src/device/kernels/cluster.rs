//! Thread-block clusters: their barrier, and those that never get all their blocks.

use super::block::Block;
use super::clock::VectorClock;
use super::ids::{BlockId, ThreadId};
use super::thread::Wait;
use super::threads::{Blame, Threads};
use crate::context::Env;
use crate::engine::Time;
use crate::engine::slab::SideTable;
use crate::engine::units::counted;
use crate::trace::Diagnostic;
use crate::workload::body::{ClusterOp, CompiledStep, Operation};

/// The barrier of each running cluster that uses one, by the cluster's first block.
#[derive(Default)]
pub(super) struct ClusterBarriers(SideTable<BlockId, ClusterBarrier>);

/// `barrier.cluster`, whose phase completes once every lane has arrived or ended.
#[derive(Default)]
struct ClusterBarrier {
    phase: u32,
    /// The lanes that have not ended, and those of them that have not arrived in this phase.
    running: u32,
    absent: u32,
    /// The joins of the vector clocks that the last phase passes on, that this one will, and that the next will.
    known: [VectorClock; 3],
    /// When the waiters of the last phase go on.
    end: Time,
}

/// How long a role's signal or data takes to reach another block.
pub(super) fn crossing(role: ThreadId, threads: &Threads, env: &mut Env) -> Time {
    threads[role].takes(env.model.sync.remote.map_or(Time::ZERO, |cost| env.meter.pay(cost)))
}

/// Blocks a lane until the phase at which it has arrived completes.
pub(super) fn wait<'p>(role: ThreadId, step: &'p CompiledStep, threads: &mut Threads<'p>, env: &mut Env) {
    match threads.lane(role).cluster_phase.take() {
        Some(phase) => threads.block_on(role, Wait::Cluster(phase), step, env.clock.now),
        None => misuse(role, step, "it has not arrived", threads, env),
    }
}

fn misuse(role: ThreadId, step: &CompiledStep, why: &str, threads: &Threads, env: &mut Env) {
    let misuse = Diagnostic::error("barrier_misuse", format!("its `{}` is undefined: {why}", step.label));
    let misuse = misuse.with("fix", "let `cluster_arrive` and `cluster_wait` alternate in each lane");
    threads.fail(role, step, misuse.with("barrier", "cluster barrier"), &mut env.diagnostics);
}

impl ClusterBarriers {
    /// Makes the barrier of a cluster that starts.
    pub fn add(&mut self, block: &Block) {
        if block.body.has_cluster_barrier {
            let lanes = block.body.lanes() * block.body.cluster;
            self.0.insert(
                block.peers[0],
                ClusterBarrier { running: lanes, absent: lanes, ..ClusterBarrier::default() },
            );
        }
    }

    pub fn arrive(&mut self, role: ThreadId, step: &CompiledStep, threads: &mut Threads, env: &mut Env) {
        let barrier = &mut self.0[threads.block_of(role).peers[0]];
        let last = threads.lane(role).cluster_phase.replace(barrier.phase);
        // A lane may skip its wait, if it has heard of the phase's end by other means.
        let is_over = |phase| phase < barrier.phase && threads[role].clock.covers_all(&barrier.known[0]);
        if !last.is_none_or(is_over) {
            return misuse(role, step, "it has not waited since its last arrival", threads, env);
        }
        threads.tick(role);
        barrier.count(role, threads, env);
    }

    /// Notes that a lane has ended, so that nobody waits for it any more.
    pub fn leave(&mut self, role: ThreadId, threads: &mut Threads, env: &mut Env) {
        let Some(barrier) = self.0.get_mut(threads.block_of(role).peers[0]) else { return };
        barrier.running -= 1;
        threads.tick(role);
        if threads.lane(role).cluster_phase == Some(barrier.phase) {
            barrier.known[2].join(&threads[role].clock);
        } else {
            barrier.count(role, threads, env);
        }
    }

    /// When a lane that waits for `phase` goes on, if that phase is complete.
    pub fn pass(&self, role: ThreadId, phase: u32, threads: &mut Threads) -> Option<Time> {
        let barrier =
            Some(&self.0[threads.block_of(role).peers[0]]).filter(|barrier| barrier.phase > phase)?;
        threads[role].clock.join(&barrier.known[0]);
        Some(barrier.end)
    }

    /// Says why a phase never completes.
    pub fn explain(&self, role: ThreadId, threads: &Threads) -> (Blame, Diagnostic) {
        let ClusterBarrier { phase, running, absent, .. } = self.0[threads.block_of(role).peers[0]];
        let is_absent = |&other: &ThreadId| {
            threads.blocked(other).is_some_and(|blocked| !matches!(blocked.wait, Wait::Cluster(_)))
                && threads[other].lane.as_ref().is_some_and(|lane| lane.cluster_phase != Some(phase))
        };
        let cause = threads.of_cluster(role).find(is_absent).map_or(String::new(), |late| {
            let arrives =
                threads.would_reach(late, |step, _| matches!(step, Operation::Cluster(ClusterOp::Arrive)));
            format!(": {}", threads.held_up(role, late, if arrives { "arrive" } else { "end" }))
        });
        let message = format!(
            "it waits at the cluster's barrier, which has {} of {running} arrivals{cause}",
            running - absent
        );
        let hang = Diagnostic::error("sync_deadlock", message)
            .with("expected", running)
            .with("observed", running - absent);
        (Blame::Bystander, hang.with("fix", "mend that wait, or have that lane arrive before it"))
    }
}

impl ClusterBarrier {
    /// Counts a lane that has arrived or ended.
    fn count(&mut self, role: ThreadId, threads: &mut Threads, env: &mut Env) {
        self.known[1].join(&threads[role].clock);
        self.absent -= 1;
        if self.absent > 0 {
            return;
        }
        (self.phase, self.absent) = (self.phase + 1, self.running);
        self.known.rotate_left(1);
        self.known[2] = VectorClock::default();
        let cost = env.model.sync.cluster.map_or(Time::ZERO, |cost| env.meter.pay(cost));
        self.end = env.clock.now + threads[role].takes(cost);
        for peer in threads.block_of(role).peers.clone() {
            threads.nudge_block(peer, |wait| matches!(wait, Wait::Cluster(_)));
        }
    }
}

/// Explains the first block that still waits for the rest of its cluster, once nothing more can happen.
pub(super) fn incomplete(threads: &Threads) -> Option<Diagnostic> {
    let block =
        threads.blocks.all().filter(|block| block.peers.is_empty()).min_by_key(|block| block.serial)?;
    let (size, blocks) = (block.body.cluster, block.call.blocks);
    let (cause, fix) = if blocks.is_multiple_of(size) {
        (
            "the others find no free core".to_owned(),
            "use a smaller `cluster`, or run fewer kernels at once".to_owned(),
        )
    } else {
        let cause = format!("the task has {}, which is no multiple of that", counted(blocks.into(), "block"));
        (cause, format!("submit {} blocks", blocks.next_multiple_of(size)))
    };
    let (kernel, task, number) = (&block.body.kernel, block.task, block.number);
    let message = format!(
        "kernel `{kernel}` (task {task}, block {number}) cannot start: a cluster needs its {size} blocks at once, and {cause}"
    );
    Some(
        Diagnostic::error("cluster_incomplete", message)
            .with("kernel", kernel.as_str())
            .with("rank", block.rank)
            .with("fix", fix),
    )
}
