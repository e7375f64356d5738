//! Tasks whose workload gives the orchestrator's time on them, as a replay does.
//!
//! Such a time already holds the costs in the model's file. So the orchestrator pays none of those
//! again, and a `set` that changes one moves the time by the difference.

use crate::engine::Time;
use crate::model::{Model, OrchestratorCosts, RuntimeKind, Wiring};
use crate::trace::TaskKind;
use crate::workload::{Cursor, Op, OwnTime, Program, Submit};

pub(super) struct OwnTimes {
    are_used: bool,
    /// Whether the rank's first task has such a time, which then covers the orchestrator's start.
    covers_start: bool,
    /// For each kernel, whether it has been submitted before.
    is_warm: Vec<bool>,
    /// Whether any task has been, and whether the latest had a time of its own.
    has_begun: bool,
    follows_own_time: bool,
    /// The cost of the scopes that have closed since then, which the next task's `code_time` will hold.
    unpaid_scopes: Time,
}

impl OwnTimes {
    pub fn new(rank: u32, program: &Program, model: &Model) -> OwnTimes {
        let are_used = program.has_own_times
            && model.orchestrator.recorded != Some(false)
            && model.runtime.kind == RuntimeKind::TensormapAndRingbuffer;
        OwnTimes {
            are_used,
            covers_start: are_used && begins_with_own_time(rank, program),
            is_warm: vec![false; if are_used { program.kernels.len() } else { 0 }],
            has_begun: false,
            follows_own_time: false,
            unpaid_scopes: Time::ZERO,
        }
    }

    pub fn covers_start(&self) -> bool {
        self.covers_start
    }

    /// Fits a task's own time to the model, or drops it if the model takes none. Returns how long the
    /// program's code runs before the submit.
    pub fn settle(&mut self, submit: &mut Submit, model: &Model) -> Time {
        let Some(OwnTime { code, submit: own }) = submit.own_time.take().filter(|_| self.are_used) else {
            return Time::ZERO;
        };
        let is_cold = !std::mem::replace(&mut self.is_warm[submit.kernel as usize], true);
        let is_first = !std::mem::replace(&mut self.has_begun, true) && self.covers_start;
        let usual = |costs: &OrchestratorCosts, wiring| {
            let start = if is_first { costs.start.mean } else { Time::ZERO };
            start + usual_cost(submit, is_cold, costs, wiring)
        };
        let recorded_wiring = model.orchestrator.recorded_wiring.unwrap_or(Wiring::Orchestrator);
        let before = usual(&model.orchestrator_as_filed, recorded_wiring);
        let after = usual(&model.orchestrator, model.runtime.wiring);
        // A saving comes out of the submit first. `submit` and `cold_submit` also stand for the code before it.
        let whole = code + own + after - before;
        let own = own + after - before;
        submit.own_time = Some(OwnTime { code: whole - own, submit: own });
        (self.follows_own_time, self.unpaid_scopes) = (true, Time::ZERO);
        whole - own
    }

    /// What to pay now for closing a scope, which would `cost` so much. No task follows the last scope.
    pub fn close_scope(&mut self, cost: Time, is_last: bool) -> Time {
        if !self.follows_own_time {
            return cost;
        }
        self.unpaid_scopes += cost;
        if is_last { std::mem::take(&mut self.unpaid_scopes) } else { Time::ZERO }
    }
}

fn begins_with_own_time(rank: u32, program: &Program) -> bool {
    let mut cursor = Cursor::new(program, rank);
    loop {
        match cursor.next() {
            Ok(Some(Op::Open(_))) => {}
            Ok(Some(Op::Submit)) => return cursor.submit.own_time.is_some(),
            _ => return false,
        }
    }
}

/// What `costs` make the orchestrator pay for a task, from its submit to the close of its scope.
fn usual_cost(submit: &Submit, is_cold: bool, costs: &OrchestratorCosts, wiring: Wiring) -> Time {
    if submit.kind == TaskKind::Allocation {
        return costs.alloc.mean + costs.scope_end.mean;
    }
    let edges = if wiring == Wiring::Orchestrator { submit.deps.len() as u64 } else { 0 };
    costs.submit.mean
        + costs.scope_end.mean
        + costs.cold_submit.mean * u64::from(is_cold)
        + costs.tensor.mean * submit.mapped.into()
        + costs.edge.mean * edges
}
