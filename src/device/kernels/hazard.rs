//! Races within a task: overlapping accesses of which neither happens before the other.

use super::block::Site;
use super::clock::{Clock, Epoch};
use super::message::Actor;
use super::thread::Issue;
use super::{BlockId, Machine, ThreadId};
use crate::context::Env;
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::body::{Operation, Pipe, STORE_GROUPS, Step};
use crate::workload::{Overlap, View};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
    /// An atomic update, which commutes with its like.
    Add,
}

/// What tells that an access is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guard {
    /// Its thread goes on.
    InOrder,
    Barrier {
        number: usize,
        phase: u32,
    },
    Group {
        counter: usize,
        group: u32,
    },
}

#[derive(Clone, Copy)]
struct Access<'p> {
    view: View,
    /// Where the view's bytes begin.
    start: u64,
    mode: Mode,
    epoch: Epoch,
    guard: Guard,
    issue: Issue<'p>,
    actor: Actor<'p>,
    /// Whether it read what nothing had written yet.
    is_premature: bool,
}

/// The accesses to one tensor or buffer that a later one could still race with.
#[derive(Default)]
pub(super) struct History<'p> {
    /// Reads, then writes, each in the order of their first bytes.
    lists: [Vec<Access<'p>>; 2],
    longest: u64,
}

/// A copy that its kernel must wait for.
pub(super) struct Debt<'p> {
    role: ThreadId,
    step: &'p Step,
    epoch: Epoch,
    guard: Guard,
}

impl<'p> History<'p> {
    /// Adds an access. Returns the earlier ones that it needs to follow and, by `clock`, may not.
    fn add(&mut self, mut new: Access<'p>, clock: &Clock, needs_fence: bool) -> Vec<Access<'p>> {
        let (extent, mut unordered) = (new.view.extent(), Vec::new());
        self.longest = self.longest.max(extent.end - extent.start);
        for list in &mut self.lists {
            let first = list.partition_point(|old| old.start + self.longest <= extent.start);
            let last = list.partition_point(|old| old.start < extent.end);
            let is_replaced = |old: &mut Access<'p>| {
                let commutes = old.mode == new.mode && new.mode != Mode::Write;
                if commutes {
                    return old.epoch.agent == new.epoch.agent && old.view == new.view;
                }
                let overlap = new.view.overlap(&old.view);
                let fenced = u32::from(needs_fence && old.guard == Guard::InOrder);
                let is_own = old.issue.serial == new.issue.serial;
                let is_in_turn = matches!(old.guard, Guard::Group { counter, .. } if counter != STORE_GROUPS && old.epoch.agent == new.epoch.agent);
                if overlap != Overlap::None
                    && !is_own
                    && !is_in_turn
                    && !clock.covers(Epoch { agent: old.epoch.agent + fenced, ..old.epoch })
                {
                    unordered.push(*old);
                }
                new.is_premature &= overlap == Overlap::None;
                new.mode == Mode::Write && overlap == Overlap::Covers
            };
            list.extract_if(first..last.max(first), is_replaced).for_each(drop);
        }
        let list = &mut self.lists[usize::from(new.mode != Mode::Read)];
        list.insert(list.partition_point(|old| old.start <= new.start), new);
        unordered
    }
}

impl<'p> Machine<'p> {
    /// A new event of a thread, in a run with checks.
    pub(super) fn tick(&mut self, id: ThreadId) -> Option<Epoch> {
        let thread = &mut self.threads[id];
        self.checks.then(|| thread.clock.tick(thread.agent))
    }

    /// A proxy fence: every write by a role that this role knows of becomes visible to TMA.
    pub(super) fn fence(&mut self, id: ThreadId) {
        for &other in self.blocks[self.threads[id].block].threads.iter().filter(|_| self.checks) {
            let agent = self.threads[other].agent;
            let clock = &mut self.threads[id].clock;
            clock.raise(Epoch { agent: agent + 1, count: clock.get(agent) });
        }
    }

    /// Judges an access that thread `id` makes or starts, and that is over by `epoch`.
    pub(super) fn access(
        &mut self,
        id: ThreadId,
        issue: Issue<'p>,
        site: &Site,
        (mode, epoch): (Mode, Epoch),
        guard: Guard,
        env: &mut Env<'p>,
    ) {
        self.note_access(id, site, (mode, epoch), issue.step);
        let (block, view) = (self.block_of(id), site.view);
        let is_written = |&arg: &usize| block.call.args[arg].1.buffer == view.buffer;
        if site.is_tensor() && !block.body.written.iter().any(is_written) {
            return;
        }
        let needs_fence = site.space == Space::Shared
            && mode == Mode::Read
            && matches!(guard, Guard::Group { counter: STORE_GROUPS, .. } | Guard::Barrier { .. });
        let (start, actor) = (view.extent().start, self.actor(id));
        let new = Access { view, start, mode, epoch, guard, issue, actor, is_premature: mode == Mode::Read };
        let task = self.tasks.get_mut(&(block.rank, block.task)).expect("a running block has its task");
        for old in
            task.histories.entry(view.buffer).or_default().add(new, &self.threads[id].clock, needs_fence)
        {
            self.report_race(id, site, old, new, env);
        }
    }

    fn report_race(
        &mut self,
        id: ThreadId,
        site: &Site,
        old: Access<'p>,
        new: Access<'p>,
        env: &mut Env<'p>,
    ) {
        // One role's program says which was meant to go first. Otherwise data comes before its use.
        let is_reversed = if old.issue.role == new.issue.role {
            new.issue.serial < old.issue.serial
        } else {
            old.is_premature
        };
        let (first, second) = if is_reversed { (new, old) } else { (old, new) };
        let is_copy = matches!(first.issue.step.operation, Operation::Copy(_) | Operation::Pop(..));
        let lacks_fence = self.threads[id].clock.covers(old.epoch);
        let (kind, risk) = match (first.mode, second.mode) {
            _ if lacks_fence => ("missing_proxy_fence", "with no proxy fence after the write by"),
            (Mode::Read, _) if !site.is_tensor() => ("slot_overwritten", "while it may still be read by"),
            (Mode::Read, _) => ("data_race", "in no sure order with the read by"),
            (_, Mode::Read) if is_copy => ("read_before_copy", "before it is sure to have been filled by"),
            _ => ("data_race", "in no sure order with the write by"),
        };
        if !self.is_news(kind, second.issue.step, first.issue.step) {
            return;
        }
        let (region, places) = (format!("{}{}", site.name, second.view), &env.program.places);
        let side = |access: &Access| {
            format!(
                "`{}` ({})",
                access.issue.step.label,
                access.actor.beside(if std::ptr::eq(access, &first) { &second.actor } else { &first.actor })
            )
        };
        let verb = if second.mode == Mode::Read { "reads" } else { "writes" };
        let message = format!(
            "{}: {} {verb} `{region}` {risk} {} at {}",
            self.context(id, env),
            side(&second),
            side(&first),
            places.trail(first.issue.step.place)
        );
        let fix = if lacks_fence {
            format!("put a `fence` between the write and `{}`", new.issue.step.label)
        } else {
            self.remedy(id, &first, &second)
        };
        let hazard = Diagnostic::error(kind, message).with("region", region).with("fix", fix);
        let hazard = hazard.with("place", places.describe(second.issue.step.place));
        env.diagnostics.push(hazard.with("other_place", places.describe(first.issue.step.place)));
    }

    /// The wait that would put `second` after `first`.
    fn remedy(&self, id: ThreadId, first: &Access, second: &Access) -> String {
        let (earlier, later) = (&first.issue.step.label, &second.issue.step.label);
        let (from, to) = (first.actor, second.actor);
        let wait = self.wait_for(id, first.issue.role, first.guard);
        match first.guard {
            _ if from.block != to.block => "give each block its own region, make the stores `atomic`, or put a `\"sync\": \"task\"` between them".to_owned(),
            Guard::Group { .. } if first.issue.role != second.issue.role => format!("before `{later}`, have {from} {wait}, and then `sync` or arrive on a barrier that {to} waits for"),
            Guard::Barrier { .. } | Guard::Group { .. } => format!("before `{later}`, {wait}"),
            Guard::InOrder if from.core != to.core => "pass the tile by `push` and `pop`, or put a `\"sync\": \"block\"` between them".to_owned(),
            Guard::InOrder if from.pipe == Pipe::Scalar && to.pipe == Pipe::Scalar => {
                format!("have {from} arrive on a barrier after `{earlier}`, and {to} wait for it before `{later}`; or `sync` both in between")
            }
            Guard::InOrder => format!("set a flag from `{}` to `{}` after `{earlier}`, and wait for it before `{later}`", from.pipe.name(), to.pipe.name()),
        }
    }

    /// The step that waits for an asynchronous copy of `role`, which runs the same body as `id`.
    fn wait_for(&self, id: ThreadId, role: ThreadId, guard: Guard) -> String {
        let body = self.block_of(id).body;
        match guard {
            Guard::InOrder => String::new(),
            Guard::Barrier { number, phase } => {
                format!("`wait` on `{}` with parity {}", body.barrier_name(number), phase % 2)
            }
            Guard::Group { counter, group } => {
                let lane = self.threads.get(role).and_then(|thread| thread.lane.as_ref());
                match lane.map_or(group, |lane| lane.counters[counter].sealed).checked_sub(group) {
                    None => "`commit` the store and `wait_group` 0".to_owned(),
                    Some(newer) if counter == STORE_GROUPS => {
                        format!("`wait_group` {newer}, with `read` only to reuse the source")
                    }
                    Some(newer) => format!("`wait_count` {newer} on `{}`", body.counters[counter]),
                }
            }
        }
    }

    /// Notes that the kernel may not end before it knows of `epoch`.
    pub(super) fn owe(&mut self, role: ThreadId, step: &'p Step, epoch: Epoch, guard: Guard) {
        let debts = &mut self.core_of(role).debts;
        debts.retain(|debt| debt.epoch.agent != epoch.agent);
        debts.push(Debt { role, step, epoch, guard });
    }

    /// Shared memory goes to the next block as soon as the roles have finished.
    pub(super) fn settle_debts(&mut self, block: BlockId, part: usize, env: &mut Env<'p>) {
        for Debt { role, step, epoch, guard } in std::mem::take(&mut self.blocks[block].cores[part].debts) {
            if !self.blocks[block].cores[part].known.covers(epoch) && !env.diagnostics.is_halted() {
                let message =
                    format!("the kernel can end while `{}` still uses its shared memory", step.label);
                let fix = format!("before the end, {}", self.wait_for(role, role, guard));
                self.report(
                    role,
                    step,
                    step,
                    Diagnostic::error("exit_before_copy", message).with("fix", fix),
                    env,
                );
            }
        }
    }
}
