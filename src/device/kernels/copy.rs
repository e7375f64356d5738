//! The copies that threads make: what a step asks for, and what happens when the copy reads and lands.
//!
//! Copies that follow one another on a pipe without a pause pay the latency once.

use super::barrier::Use;
use super::clock::Epoch;
use super::cluster::crossing;
use super::context::Context;
use super::flight::{self, Copier, Departure};
use super::hazard::{Guard, Mode, NewAccess};
use super::ids::ThreadId;
use super::issuer::Issuer;
use super::order::{CopyJob, Delivery, Issue, Job, Order};
use super::remote::Remote;
use super::site::Site;
use super::spans::Mark;
use super::thread::{KernelThread, State};
use super::threads::Threads;
use super::{fifo, usage};
use crate::context::Env;
use crate::context::meter::Meter;
use crate::device::memory::{Access, Service, Target};
use crate::engine::Time;
use crate::engine::units::count;
use crate::model::{Cost, Model, Rate, Space};
use crate::trace::{Interval, SpanKind};
use crate::workload::ProgramError;
use crate::workload::body::{CompiledStep, Completion, CopyOp, Form, Peers, Pipe, STORE_GROUPS};

/// With more copies in flight than this, a loop lacks its wait, and would only fill the memory.
const MAX_IN_FLIGHT: usize = 1 << 18;

/// The rate of a core's own path.
#[inline]
pub(super) fn path(from: Space, to: Space, model: &Model, meter: &mut Meter) -> Rate {
    let rate = model.paths.rate(from, to).expect("the body was checked against the model");
    meter.note(rate.key);
    rate
}

pub(super) type Flights<'p> = flight::Flights<Box<ThreadCopy<'p>>>;

/// A thread's copy that is under way.
pub(super) struct ThreadCopy<'p> {
    job: Box<CopyJob<'p>>,
    thread: ThreadId,
    step: &'p CompiledStep,
    guard: Guard,
    start: Time,
    data: Vec<f64>,
}

/// The regions that a copy step reads and writes.
#[inline(always)]
pub(super) fn sites<'p>(
    issuer: &mut Issuer<'_, 'p>,
    copy: &CopyOp,
    step: &CompiledStep,
) -> Result<[Site<'p>; 2], ProgramError> {
    let mut sites = [issuer.whole(&copy.from), issuer.whole(&copy.to)];
    issuer.lane.walker.worked();
    copy.from.narrow(&mut sites[0].view, issuer.variables())?;
    copy.to.narrow(&mut sites[1].view, issuer.variables())?;
    copy.check(&sites[0].view, &sites[1].view, step.place)?;
    Ok(sites)
}

/// The job of a pipe's copy within a core, where only its time matters. Any other copy has none.
#[inline]
pub(super) fn local_move<'p>([from, to]: &[Site; 2], model: &Model, meter: &mut Meter) -> Option<Job<'p>> {
    let is_local = from.space != Space::Gm && to.space != Space::Gm && model.local.latency.is_none();
    is_local.then(|| Job::Move(path(from.space, to.space, model, meter).time(from.view.bytes())))
}

/// Whether a load follows its pipe's last copy so closely that its latency is hidden.
#[inline]
pub(super) fn follows_on(issued: Time, copied_until: Time, now: Time) -> bool {
    copied_until == now && issued < now
}

/// Takes a role's copy step: starts an asynchronous copy, or hands the copy to its pipe.
pub(super) fn issue<'p>(
    role: ThreadId,
    copy: &CopyOp,
    step: &'p CompiledStep,
    flights: &mut Flights<'p>,
    cx: &mut Context<'_, 'p>,
) -> Result<(), ProgramError> {
    let sites = sites(&mut cx.threads.issuer(role), copy, step)?;
    if let Completion::InOrder(pipe) = copy.completion
        && pipe != Pipe::Scalar
        && !cx.threads.checks
        && cx.values.is_none()
        && let Some(job) = local_move(&sites, cx.env.model, &mut cx.env.meter)
    {
        cx.threads.order(role, pipe, job, step, cx.env.clock.now);
        return Ok(());
    }
    let [source, target] = &sites;
    let (from, to) = (&source.view, &target.view);
    let mut job = CopyJob::new(*source, *target, copy.atomic, cx.env.clock.now);
    if copy.is_tma() {
        let buffer = |site: &Site| &cx.threads.block_of(role).body.buffers[site.buffer_index()];
        let form = match (source.space, target.space) {
            (Space::Gm, _) => Form::choose(from, to, buffer(target), copy.form),
            (_, Space::Gm) => Form::choose(to, from, buffer(source), copy.form),
            _ => Form::between_blocks([(from, buffer(source)), (to, buffer(target))]),
        };
        match form {
            Ok(form) => job.form = Some(form),
            Err(flaw) => {
                cx.fail(role, step, flaw);
                return Ok(());
            }
        }
    }
    if let Completion::InOrder(pipe) = copy.completion {
        if !copy.peers.is_own() {
            aim(role, &copy.peers, &mut job, step, cx)?;
        }
        cx.threads.order(role, pipe, Job::Copy(job), step, cx.env.clock.now);
        return Ok(());
    }
    if flights.len() >= MAX_IN_FLIGHT {
        let limit = count(MAX_IN_FLIGHT as u64);
        return Err(ProgramError::limit(
            step.place,
            format!("this passes the limit of {limit} copies in flight; wait for earlier ones"),
        ));
    }
    let issue = cx.threads.issue(role, step);
    let guard = match &copy.completion {
        Completion::Barrier(barrier) => {
            announce(issue, &copy.peers, barrier.number(cx.threads.variables(role))?, &mut job, cx)?
        }
        Completion::Counter(counter) => join_group(issue, *counter, &job, cx),
        _ => join_group(issue, STORE_GROUPS, &job, cx),
    };
    cx.threads.core_of(role).active += 1;
    start(role, job, step, guard, flights, cx);
    Ok(())
}

/// Starts a copy that holds its pipe or its role.
pub(super) fn start_in_order<'p>(
    id: ThreadId,
    job: Box<CopyJob<'p>>,
    issue: Issue<'p>,
    flights: &mut Flights<'p>,
    cx: &mut Context<'_, 'p>,
) {
    if let Some(epoch) = cx.threads.tick(id) {
        let mode = if job.atomic { Mode::Add } else { Mode::Write };
        cx.access(id, NewAccess { issue, site: &job.from, mode: Mode::Read, epoch, guard: Guard::InOrder });
        cx.access(id, NewAccess { issue, site: &job.to, mode, epoch, guard: Guard::InOrder });
    }
    (cx.threads[id].state, cx.threads[id].is_streaming) = (State::Busy, false);
    start(id, job, issue.step, Guard::InOrder, flights, cx);
}

#[inline]
fn start<'p>(
    thread: ThreadId,
    job: Box<CopyJob<'p>>,
    step: &'p CompiledStep,
    guard: Guard,
    flights: &mut Flights<'p>,
    cx: &mut Context<'_, 'p>,
) {
    let (from, to, bytes, now) = (job.from.space, job.to.space, job.bytes(), cx.env.clock.now);
    let path = path(from, to, cx.env.model, &mut cx.env.meter);
    let KernelThread { core: own_core, pipe, scale, .. } = cx.threads[thread];
    let (moved, core) = (scale.moves(bytes), cx.threads.blocks.core(own_core).index);
    let service = service(thread, &job, moved, core, path, cx);
    let crossing = if job.crosses { crossing(thread, cx.threads, cx.env) } else { Time::ZERO };
    let (own, on_path) = (&cx.threads[thread], scale.takes(path.time(bytes)));
    let is_hidden = match to {
        Space::Gm => {
            matches!(own.orders.front(), Some(Order { job: Job::Copy(next), .. }) if next.to.space == Space::Gm)
        }
        _ => follows_on(job.issued, own.copied_until, now),
    };
    let latency = if is_hidden { Time::ZERO } else { scale.takes(service.latency) + crossing };
    if from == Space::Gm || to == Space::Gm {
        let paths = if from == Space::Gm { job.deliveries.len().max(1) as u64 } else { 1 };
        let used = cx.threads.blocks.used(own_core.block);
        usage::count_copy(used, from == Space::Gm, moved, on_path * paths, service.split);
    }
    let mut departure =
        Departure::new((job.from.rank, core), service, to == Space::Gm, latency, on_path, now);
    if pipe == Pipe::Scalar {
        let (way, earliest) =
            (usize::from(from != Space::Gm) + usize::from(job.global().is_none()), departure.path_end);
        // A multicast is read once, and takes the path of every SM that receives it.
        let issuer = job.deliveries.is_empty().then_some(own_core);
        for core in job.deliveries.iter().map(|delivery| delivery.data).chain(issuer) {
            let port = &mut cx.threads.blocks.shared(core).ports[way];
            *port = earliest.max(*port + on_path);
            departure.path_end = departure.path_end.max(*port);
        }
        departure.shares_port = true;
    }
    if let Some(form) = job.form {
        cx.env.recorder.tma(form);
    }
    let copy = Box::new(ThreadCopy { job, thread, step, guard, start: now, data: Vec::new() });
    flights.start(Copier::Thread(copy), departure, cx.threads, cx.uncore, now);
}

impl<'p> ThreadCopy<'p> {
    /// Notes that the copy has read its source.
    #[inline]
    pub fn read(&mut self, cx: &mut Context<'_, 'p>) -> Result<(), ProgramError> {
        if let Some(values) = &mut cx.values {
            let CopyJob { from, to, .. } = &*self.job;
            self.data =
                values.read(&Site { view: from.view.clipped_to(&to.view), ..*from }, self.step.place)?;
        }
        if let Guard::Group { counter, group } = self.guard {
            cx.threads.count_off(self.thread, counter, group, false);
        }
        Ok(())
    }

    /// Writes the copy's data, and tells whatever waits for it.
    pub fn land(self, remote: &mut Remote<'p>, cx: &mut Context<'_, 'p>) -> Result<(), ProgramError> {
        let ThreadCopy { job, thread, step, guard, start, data } = self;
        let CopyJob { from, to, atomic, form, ref deliveries, .. } = *job;
        if let Some(values) = &mut cx.values {
            let copies = deliveries
                .iter()
                .map(|one| cx.threads.blocks[one.data.block].counterpart(one.data.part, &to));
            for to in copies.chain(deliveries.is_empty().then_some(to)) {
                if from.view.elements() < to.view.elements() {
                    values.write(&to, &[0.0], false, step.place)?;
                }
                values.write(
                    &Site { view: to.view.clipped_to(&from.view), ..to },
                    &data,
                    atomic,
                    step.place,
                )?;
            }
        }
        remote.overwrite_counters(&to, step.place, cx)?;
        record(thread, step, guard, form, Interval { start, end: cx.env.clock.now }, cx.threads, cx.env);
        match guard {
            Guard::InOrder => {
                cx.threads[thread].copied_until = cx.env.clock.now;
                cx.resume(thread);
                return Ok(());
            }
            Guard::Barrier { number, .. } => {
                for delivery in deliveries {
                    let at = Use::new(thread, number, step, cx.threads).on(delivery.barrier);
                    cx.mbarriers.deliver(at, to.view.bytes() as i64, cx.threads, &mut cx.env.diagnostics);
                }
            }
            Guard::Group { counter, group } => cx.threads.count_off(thread, counter, group, true),
        }
        cx.threads.release(cx.threads[thread].core);
        Ok(())
    }
}

/// Points a plain copy at the shared memory of the blocks that its step names.
fn aim<'p>(
    role: ThreadId,
    peers: &Peers,
    job: &mut CopyJob<'p>,
    step: &'p CompiledStep,
    cx: &mut Context<'_, 'p>,
) -> Result<(), ProgramError> {
    for (block, site) in [(&peers.from, &mut job.from), (&peers.to, &mut job.to)] {
        let core =
            cx.threads.peer(role, block.rank(cx.threads.variables(role), cx.threads.block_of(role).seat())?);
        if core != cx.threads[role].core {
            *site = cx.threads.blocks[core.block].counterpart(core.part, site);
            job.crosses = true;
            // A role makes its own copies, so this one is the role's next event.
            let KernelThread { agent, ref clock, .. } = cx.threads[role];
            let epoch = Epoch { agent, count: clock.get(agent) + 1 };
            cx.occupy_block(core, role, step, Some((epoch, Guard::InOrder)));
        }
    }
    Ok(())
}

/// Notes a TMA copy on the barrier of each block that it reaches, and returns the guard of the last.
fn announce<'p>(
    issue: Issue<'p>,
    peers: &Peers,
    number: usize,
    job: &mut CopyJob<'p>,
    cx: &mut Context<'_, 'p>,
) -> Result<Guard, ProgramError> {
    let Issue { role, step, .. } = issue;
    let (issuer, mut guard) = (cx.threads[role].core, Guard::InOrder);
    for (data, barrier) in peers.deliveries(cx.threads.variables(role), cx.threads.block_of(role).seat())? {
        let delivery =
            Delivery { data: cx.threads.peer(role, data), barrier: cx.threads.peer(role, barrier) };
        let at = Use::new(role, number, step, cx.threads).on(delivery.barrier);
        let epoch =
            cx.mbarriers.start_copy(at, job.to.view.bytes() as i64, cx.threads, &mut cx.env.diagnostics);
        guard = Guard::Barrier { number, phase: epoch.count - 1 };
        if cx.threads.checks {
            if job.deliveries.is_empty() {
                cx.access(role, NewAccess { issue, site: &job.from, mode: Mode::Read, epoch, guard });
            }
            let site = &cx.threads.blocks[delivery.data.block].counterpart(delivery.data.part, &job.to);
            cx.access(role, NewAccess { issue, site, mode: Mode::Write, epoch, guard });
        }
        let source = (job.from.space == Space::Shared).then_some(issuer);
        for core in [delivery.data, delivery.barrier].into_iter().chain(source) {
            cx.occupy_block(core, role, step, Some((epoch, guard)));
        }
        job.crosses = source.is_some_and(|source| source != delivery.data);
        job.deliveries.push(delivery);
    }
    Ok(guard)
}

/// Adds an asynchronous copy to a group of one of its role's counters.
fn join_group<'p>(issue: Issue<'p>, counter: usize, job: &CopyJob<'p>, cx: &mut Context<'_, 'p>) -> Guard {
    let Issue { role, step, .. } = issue;
    let [read, write] = cx.threads.counter(role, counter).add(counter != STORE_GROUPS);
    let guard = Guard::Group { counter, group: read.count };
    if cx.threads.checks {
        let mode = if job.atomic { Mode::Add } else { Mode::Write };
        cx.access(role, NewAccess { issue, site: &job.from, mode: Mode::Read, epoch: read, guard });
        cx.access(role, NewAccess { issue, site: &job.to, mode, epoch: write, guard });
        if job.form.is_some() {
            cx.hazards.must_await(role, step, read, guard, cx.threads);
        }
    }
    guard
}

/// What the memory gives a copy, with the latency of its engine.
fn service(thread: ThreadId, job: &CopyJob, bytes: u64, core: u32, path: Rate, cx: &mut Context) -> Service {
    let mut pay = |cost: Option<Cost>| cost.map_or(Time::ZERO, |cost| cx.env.meter.pay(cost));
    let Some(global) = job.global() else {
        return Service {
            latency: pay(cx.env.model.local.latency),
            available: cx.env.clock.now,
            ..Service::default()
        };
    };
    let engine = pay(job.form.and(cx.env.model.memory.tma));
    let (size, is_store) = (global.view.bytes(), job.to.space == Space::Gm);
    let target = if global.is_tensor() {
        Target::Tensor(&global.view)
    } else {
        let KernelThread { core, pipe, taken, .. } = cx.threads[thread];
        Target::Slot(fifo::slot_occasion(cx.threads.blocks[core.block].serial, core.part, pipe, taken))
    };
    let service = cx.uncore.memories[global.rank as usize].serve(
        Access { target, size, bytes, core, path, is_store },
        cx.env.clock.now,
        cx.env.model,
        &mut cx.env.meter,
        &mut cx.uncore.flows,
    );
    Service { latency: engine + service.latency, ..service }
}

/// Takes the time of a copy within a core, of which nothing else matters.
pub(super) fn take_time<'p>(
    id: ThreadId,
    time: Time,
    step: &'p CompiledStep,
    threads: &mut Threads<'p>,
    env: &mut Env,
) {
    let time = Interval { start: env.clock.now, end: env.clock.now + threads[id].takes(time) };
    threads[id].is_streaming = false;
    record(id, step, Guard::InOrder, None, time, threads, env);
    threads.occupy(id, time.end);
}

fn record<'p>(
    id: ThreadId,
    step: &'p CompiledStep,
    guard: Guard,
    form: Option<Form>,
    time: Interval,
    threads: &mut Threads<'p>,
    env: &mut Env,
) {
    let engine = match guard {
        _ if form.is_some() => Some("TMA"),
        Guard::Group { counter, .. } => Some(threads.block_of(id).body.counters[counter].as_str()),
        _ => None,
    };
    let variant = form.map_or(0, |form| 1 + form as usize);
    let mark = Mark { step, kind: SpanKind::Copy, variant, engine, time };
    let text = || format!("{}{}", step.label, ["", " (1-D)", " (tensor map)"][variant]);
    threads.record(id, mark, text, env.clock.now, &mut env.recorder);
}
