//! Races within a task: overlapping accesses of which neither happens before the other.

use rustc_hash::FxHashMap;

use super::actor::Actor;
use super::block::Block;
use super::clock::{Epoch, VectorClock};
use super::ids::{CoreId, ThreadId};
use super::journal::Journal;
use super::order::Issue;
use super::site::Site;
use super::threads::Threads;
use crate::context::Diagnostics;
use crate::device::causes::How;
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::body::{CompiledStep, Operation, Pipe, STORE_GROUPS};
use crate::workload::{Overlap, TaskId, View};

/// What a run with checks remembers of the accesses of running tasks.
#[derive(Default)]
pub(super) struct Hazards<'p> {
    /// By rank and task, and then by tensor or buffer.
    histories: FxHashMap<(u32, TaskId), FxHashMap<u64, History<'p>>>,
    must_await: FxHashMap<CoreId, Vec<AsyncCopy<'p>>>,
    /// The record for the search for races between ranks, if the program communicates.
    pub journal: Option<Journal>,
}

/// An access as its thread makes or starts it.
#[derive(Clone, Copy)]
pub(super) struct NewAccess<'a, 'p> {
    pub issue: Issue<'p>,
    pub site: &'a Site<'p>,
    pub mode: Mode,
    /// The event by which the access is over.
    pub epoch: Epoch,
    pub guard: Guard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
    /// An atomic update, which commutes with other atomic updates.
    Add,
}

/// What tells that an access is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guard {
    /// The access is over when its thread goes on.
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
    /// Whether the access read what nothing had written yet.
    is_premature: bool,
}

/// The accesses to one tensor or buffer that a later one could still race with.
#[derive(Default)]
struct History<'p> {
    /// Reads, then writes, each in the order of their first bytes.
    lists: [Vec<Access<'p>>; 2],
    longest: u64,
}

/// A copy that its kernel must wait for.
struct AsyncCopy<'p> {
    role: ThreadId,
    step: &'p CompiledStep,
    epoch: Epoch,
    guard: Guard,
}

impl<'p> History<'p> {
    /// Adds an access. Returns the earlier ones that it must follow, and that `clock` does not cover.
    fn add(&mut self, mut new: Access<'p>, clock: &VectorClock, needs_fence: bool) -> Vec<Access<'p>> {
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

impl<'p> Hazards<'p> {
    /// Judges an access that thread `id` makes or starts.
    pub fn access(
        &mut self,
        id: ThreadId,
        access: NewAccess<'_, 'p>,
        threads: &Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        let NewAccess { issue, site, mode, epoch, guard } = access;
        if let Some(journal) = self.journal.as_mut().filter(|_| site.is_tensor()) {
            let how = match mode {
                Mode::Read => How::Read,
                Mode::Write => How::Write,
                Mode::Add => How::Update,
            };
            journal.note_access(id, site, how, epoch, issue.step, threads);
        }
        let (block, view) = (threads.block_of(id), site.view);
        let is_written = |&arg: &usize| block.call.args[arg].1.buffer == view.buffer;
        if site.is_tensor() && !block.body.written.iter().any(is_written) {
            return;
        }
        let needs_fence = site.space == Space::Shared
            && mode == Mode::Read
            && matches!(guard, Guard::Group { counter: STORE_GROUPS, .. } | Guard::Barrier { .. });
        let (start, actor) = (view.extent().start, threads.actor(id));
        let new = Access { view, start, mode, epoch, guard, issue, actor, is_premature: mode == Mode::Read };
        let history = self.histories.entry(block.owner()).or_default().entry(view.buffer).or_default();
        for old in history.add(new, &threads[id].clock, needs_fence) {
            report_race(threads, id, site, old, new, diagnostics);
        }
    }

    /// Notes that a role's kernel may not end before one of its roles has waited for `epoch`.
    pub fn must_await(
        &mut self,
        role: ThreadId,
        step: &'p CompiledStep,
        epoch: Epoch,
        guard: Guard,
        threads: &Threads,
    ) {
        let copies = self.must_await.entry(threads[role].core).or_default();
        copies.retain(|copy| copy.epoch.agent != epoch.agent);
        copies.push(AsyncCopy { role, step, epoch, guard });
    }

    /// Reports the copies that no role waited for, since shared memory goes to the next block at once.
    pub fn end_core(&mut self, core: CoreId, threads: &Threads, diagnostics: &mut Diagnostics) {
        let known = &threads.blocks[core.block].cores[core.part].known;
        for AsyncCopy { role, step, epoch, guard } in self.must_await.remove(&core).unwrap_or_default() {
            if !known.covers(epoch) && !diagnostics.is_halted() {
                let message =
                    format!("the kernel can end while `{}` still uses its shared memory", step.label);
                let fix = format!("before the end, {}", wait_for(threads, role, role, guard));
                let hazard = Diagnostic::error("exit_before_copy", message).with("fix", fix);
                threads.report(role, step, step, hazard, diagnostics);
            }
        }
    }

    /// Forgets the buffers of a block that has ended, and after a task's last block its tensors too.
    pub fn end_block(&mut self, block: &Block, is_last: bool) {
        if is_last {
            self.histories.remove(&block.owner());
        } else if let Some(histories) = self.histories.get_mut(&block.owner()) {
            for site in block.buffers() {
                histories.remove(&site.view.buffer);
            }
        }
    }
}

/// Takes a proxy fence, after which TMA sees every write of the block that the role comes after.
pub(super) fn fence(role: ThreadId, threads: &mut Threads) {
    if !threads.checks {
        return;
    }
    for other in threads.block_of(role).threads.clone() {
        let agent = threads[other].agent;
        let clock = &mut threads[role].clock;
        clock.raise(Epoch { agent: agent + 1, count: clock.get(agent) });
    }
}

fn report_race<'p>(
    threads: &Threads<'p>,
    id: ThreadId,
    site: &Site,
    old: Access<'p>,
    new: Access<'p>,
    diagnostics: &mut Diagnostics,
) {
    // Within one role, the program says which access was meant to go first. Between roles, the write was meant to
    // precede a read of what nothing had written.
    let is_reversed =
        if old.issue.role == new.issue.role { new.issue.serial < old.issue.serial } else { old.is_premature };
    let (first, second) = if is_reversed { (new, old) } else { (old, new) };
    let is_copy = matches!(first.issue.step.operation, Operation::Copy(_) | Operation::Pop(..));
    let lacks_fence = threads[id].clock.covers(old.epoch);
    let (kind, risk) = match (first.mode, second.mode) {
        _ if lacks_fence => ("missing_proxy_fence", "with no proxy fence after the write by"),
        (Mode::Read, _) if !site.is_tensor() => ("slot_overwritten", "while it may still be read by"),
        (Mode::Read, _) => ("data_race", "in no sure order with the read by"),
        (_, Mode::Read) if is_copy => ("read_before_copy", "before it is sure to have been filled by"),
        _ => ("data_race", "in no sure order with the write by"),
    };
    if !diagnostics.is_new_finding(kind, second.issue.step.place, first.issue.step.place) {
        return;
    }
    let (region, places) = (format!("{}{}", site.name, second.view), &threads.program.places);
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
        threads.context(id),
        side(&second),
        side(&first),
        places.trail(first.issue.step.place)
    );
    let fix = if lacks_fence {
        format!("put a `fence` between the write and `{}`", new.issue.step.label)
    } else {
        remedy(threads, id, &first, &second)
    };
    let hazard = Diagnostic::error(kind, message).with("region", region).with("fix", fix);
    let hazard = hazard.with("place", places.describe(second.issue.step.place));
    diagnostics.push(hazard.with("other_place", places.describe(first.issue.step.place)));
}

/// The wait that would put `second` after `first`.
fn remedy(threads: &Threads, id: ThreadId, first: &Access, second: &Access) -> String {
    let (earlier, later) = (&first.issue.step.label, &second.issue.step.label);
    let (from, to) = (first.actor, second.actor);
    let wait = wait_for(threads, id, first.issue.role, first.guard);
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
fn wait_for(threads: &Threads, id: ThreadId, role: ThreadId, guard: Guard) -> String {
    let body = threads.block_of(id).body;
    match guard {
        Guard::InOrder => String::new(),
        Guard::Barrier { number, phase } => {
            format!("`wait` on `{}` with parity {}", body.barrier_name(number), phase % 2)
        }
        Guard::Group { counter, group } => {
            let lane = threads.get(role).and_then(|thread| thread.lane.as_ref());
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
