//! Who has yet to do what a stuck request waits for, found by reading on in every unfinished kernel.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::Remote;
use super::collective::membership;
use super::endpoint::Endpoints;
use super::operation::{Origin, RemoteOperation};
use super::signal::address;
use crate::context::Env;
use crate::context::collective::Communicator;
use crate::device::backlog::Backlog;
use crate::device::fabric::collective::Rendezvous;
use crate::device::kernels::thread::State;
use crate::device::kernels::threads::Threads;
use crate::workload::body::fabric::FabricOp;
use crate::workload::body::{CompiledStep, Operation, Role, Walker};
use crate::workload::graph;
use crate::workload::{Durations, Op, Program, TaskId};

/// How many steps of unfinished kernels are looked through.
const MAX_STEPS: u64 = 1 << 24;

/// What a request can wait for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaited {
    /// A signal to the counter at this rank, buffer and byte.
    Signal((u32, u64, u64)),
    Call(Communicator),
    /// A host call on any endpoint.
    Setup,
}

/// Why the awaited thing has not come, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Lost,
    /// The task that owes it, or one that it waits for, has been dispatched and sits behind another on its core.
    PendingSlot,
    NeverDispatched,
    Blocked,
}

impl Cause {
    pub fn name(self) -> &'static str {
        ["lost", "pending_slot", "never_dispatched", "blocked"][self as usize]
    }
}

/// A task that has yet to do something that another waits for.
#[derive(Clone)]
pub(super) struct Debt {
    pub rank: u32,
    pub task: TaskId,
    pub cause: Cause,
    /// What its task is doing, with the task's name.
    pub reason: String,
    pub fix: String,
}

/// Each rank's first debt of each thing that is waited for.
pub(super) type Debts = BTreeMap<Awaited, BTreeMap<u32, Debt>>;

impl<'p> Remote<'p> {
    pub(super) fn debts(
        &mut self,
        ranks: &[Option<&dyn Backlog>],
        rendezvous: &Rendezvous,
        threads: &Threads<'p>,
        env: &Env<'p>,
    ) -> Debts {
        let mut debts: Debts = rendezvous
            .communicators()
            .map(|communicator| (Awaited::Call(communicator), BTreeMap::new()))
            .collect();
        for request in self.requests.open.values() {
            match request.operation {
                RemoteOperation::Wait(watch) => {
                    let lost = self.counters.all[watch.counter].lost.iter().map(lost_signal);
                    debts.insert(Awaited::Signal(address(&watch.site)), lost.collect());
                }
                RemoteOperation::Host(_) => drop(debts.insert(Awaited::Setup, BTreeMap::new())),
                _ => {}
            }
        }
        if debts.is_empty() {
            return debts;
        }
        let mut search =
            Search { debts, steps: MAX_STEPS, program: env.program, endpoints: &mut self.endpoints };
        for thread in threads.ids().map(|id| &threads[id]) {
            let (Some(lane), State::Blocked(blocked)) = (&thread.lane, thread.state) else { continue };
            let block = &threads.blocks[thread.core.block];
            let (rank, task, kernel) = (block.rank, block.task, &block.body.kernel);
            search.through(lane.role, lane.walker.clone(), rank, || {
                let (label, place) = (&blocked.step.label, env.program.places.trail(blocked.step.place));
                let reason = format!("{task} (`{kernel}`) is itself blocked in `{label}`, at {place}");
                let fix = "signal before waiting, or mend what the sender waits for".to_owned();
                Debt { rank, task, cause: Cause::Blocked, reason, fix }
            });
        }
        for (rank, backlog) in (0..).zip(ranks) {
            if let Some(backlog) = *backlog {
                search.through_unstarted(rank, backlog, env);
            }
        }
        search.debts
    }
}

fn lost_signal(&Origin { rank, task, kernel, .. }: &Origin) -> (u32, Debt) {
    let reason = format!("{task} (`{kernel}`) sent it, and it was lost");
    (rank, Debt { rank, task, cause: Cause::Lost, reason, fix: "drop `inject.lost_completion`".to_owned() })
}

struct Search<'a, 'p> {
    debts: Debts,
    /// How many more steps the search may take.
    steps: u64,
    program: &'p Program,
    endpoints: &'a mut Endpoints<'p>,
}

impl Search<'_, '_> {
    /// Walks the lanes of a rank that no core has started.
    fn through_unstarted(&mut self, rank: u32, runtime: &dyn Backlog, env: &Env) {
        // An error further on in the program is not the cause of this hang.
        let _ = graph::walk(env.program, rank, |step| {
            let (Op::Submit, Durations::Body(call)) = (step.op, &step.submit.durations) else {
                return Ok(());
            };
            let (body, task) = (&env.program.bodies[call.body as usize], step.submit.id);
            if !body.communicates || self.steps == 0 {
                return Ok(());
            }
            let debt = LazyCell::new(|| {
                let reason = format!("{task} (`{}`) {}", body.kernel, runtime.why_unstarted(task, env));
                let (cause, fix) = match runtime.pending_slot_fix(task, env) {
                    Some(fix) => (Cause::PendingSlot, fix),
                    None => (
                        Cause::NeverDispatched,
                        "let the sender run first: it may not depend on a task that waits, nor need a core that one holds".to_owned(),
                    ),
                };
                Debt { rank, task, cause, reason, fix }
            });
            for (block, only_part) in runtime.unstarted(task, step.index, call.blocks) {
                let only_part = only_part.filter(|_| body.parts.count() > 1);
                for role in &body.roles {
                    for (core, part) in (0..).zip(role.parts.iter()) {
                        if only_part.is_some_and(|only| only != part) {
                            continue;
                        }
                        for lane in core * role.lanes..(core + 1) * role.lanes {
                            self.through(role, body.walker(call, rank, block, lane), rank, || {
                                Debt::clone(&debt)
                            });
                        }
                    }
                }
            }
            Ok(())
        });
    }

    /// Walks the rest of one lane, without running it.
    fn through(&mut self, role: &Role, mut walker: Walker, rank: u32, debt: impl Fn() -> Debt) {
        while let (1.., Ok(Some(step))) = (self.steps, walker.next(&role.code)) {
            self.steps -= 1;
            walker.worked();
            for awaited in self.supplied(step, rank, &walker.variables).unwrap_or_default() {
                if let Some(debts) = self.debts.get_mut(&awaited) {
                    debts.entry(rank).or_insert_with(&debt);
                }
            }
        }
    }

    fn supplied(&mut self, step: &CompiledStep, rank: u32, variables: &[i64]) -> Option<Vec<Awaited>> {
        let Operation::Fabric(operation) = &step.operation else { return None };
        match &**operation {
            FabricOp::Notify(notify) if notify.value.value(variables).ok()? > 0 => {
                let view = notify.counter.view(variables).ok()?;
                let peer = notify.via.peer(rank, self.program.ranks, variables).ok()?;
                Some(vec![Awaited::Signal((peer, view.buffer, view.extent().start))])
            }
            FabricOp::Endpoint(operation) => {
                let counters = self.endpoints.signalled(rank, operation, variables)?;
                Some(counters.into_iter().map(Awaited::Signal).collect())
            }
            FabricOp::Collective(call) => Some(vec![Awaited::Call(
                membership(call, step, rank, variables, self.program).ok()?.0.communicator,
            )]),
            FabricOp::Host(..) => Some(vec![Awaited::Setup]),
            _ => None,
        }
    }
}
