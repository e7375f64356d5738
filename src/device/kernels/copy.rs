//! Copies, from the step that starts one to the moment when it lands.
//!
//! A load lands when its latency and its time on the core's own path are over, and HBM or L2 has
//! given it its share of bytes. A store's latency comes last, after its source has been read.
//! Copies that follow one another on a pipe without a pause pay the latency once.

use super::barrier::Use;
use super::block::Site;
use super::hazard::{Guard, Mode};
use super::thread::{Issue, Job, Order, State};
use super::{CopyId, Event, Flow, Machine, ThreadId};
use crate::device::memory::{Access, Service};
use crate::engine::Time;
use crate::engine::flows::Resource;
use crate::engine::units::count;
use crate::model::{Cost, Rate, Space};
use crate::workload::ProgramError;
use crate::workload::body::{Base, Completion, CopyOp, Form, Pipe, STORE_GROUPS, Step};

use crate::context::Env;
use crate::trace::Interval;

/// Past this many at once, a loop lacks its wait, and would only fill the memory.
const MAX_FLIGHTS: usize = 1 << 18;

pub(super) struct Transfer<'p> {
    from: Site<'p>,
    to: Site<'p>,
    atomic: bool,
    form: Option<Form>,
}

impl<'p> Transfer<'p> {
    pub fn new(from: Site<'p>, to: Site<'p>, atomic: bool) -> Box<Transfer<'p>> {
        Box::new(Transfer { from, to, atomic, form: None })
    }

    /// Its side in HBM, if it has one. That side's size is what moves.
    fn global(&self) -> Option<&Site<'p>> {
        [&self.from, &self.to].into_iter().find(|site| site.space == Space::Gm)
    }

    fn bytes(&self) -> u64 {
        self.global().unwrap_or(&self.from).view.bytes()
    }
}

/// The rate of a core's own path.
fn path(from: Space, to: Space, env: &mut Env) -> Rate {
    let rate = env.model.paths.rate(from, to).expect("the body was checked against the model");
    env.meter.note(rate.key);
    rate
}

/// A copy under way.
pub(super) struct Flight<'p> {
    transfer: Box<Transfer<'p>>,
    thread: ThreadId,
    step: &'p Step,
    guard: Guard,
    start: Time,
    /// How many of its path and its flow are still to end. At zero, its source has been read.
    legs: u8,
    shared: Option<Resource>,
    /// From then until it lands.
    tail: Time,
    data: Vec<f64>,
}

impl<'p> Machine<'p> {
    pub(super) fn copy(
        &mut self,
        role: ThreadId,
        copy: &CopyOp,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (mut source, mut target) = (self.whole(role, &copy.from, env), self.whole(role, &copy.to, env));
        let walker = &mut self.lane(role).walker;
        walker.worked();
        copy.from.narrow(&mut source.view, &walker.variables)?;
        copy.to.narrow(&mut target.view, &walker.variables)?;
        let (from, to) = (&source.view, &target.view);
        copy.check(from, to, step.place)?;
        if let Completion::InOrder(pipe) = copy.completion
            && pipe != Pipe::Scalar
            && source.space != Space::Gm
            && target.space != Space::Gm
            && !self.checks
            && self.values.is_none()
            && env.model.local.latency.is_none()
        {
            let path = path(source.space, target.space, env);
            self.order(role, pipe, Job::Move(path.time(from.bytes())), step, env);
            return Ok(());
        }
        let mut transfer = Transfer::new(source, target, copy.atomic);
        if copy.is_tma() {
            let (global, local, base) = if copy.from.space == Space::Gm {
                (from, to, copy.to.base)
            } else {
                (to, from, copy.from.base)
            };
            let (Base::Buffer(buffer) | Base::Argument(buffer)) = base;
            match Form::choose(global, local, &self.block_of(role).body.buffers[buffer], copy.form) {
                Ok(form) => transfer.form = Some(form),
                Err(flaw) => {
                    self.fail(role, step, flaw, env);
                    return Ok(());
                }
            }
        }
        let (guard, epochs) = match &copy.completion {
            Completion::InOrder(pipe) => {
                self.order(role, *pipe, Job::Copy(transfer), step, env);
                return Ok(());
            }
            Completion::Barrier(barrier) => {
                let number = barrier.number(self.variables(role))?;
                let epoch = self.promise(Use { role, number, step }, to.bytes() as i64, env);
                (Guard::Barrier { number, phase: epoch.count - 1 }, [epoch; 2])
            }
            Completion::Counter(_) | Completion::Group => {
                let counter =
                    if let Completion::Counter(counter) = copy.completion { counter } else { STORE_GROUPS };
                let epochs = self.count(role, counter);
                (Guard::Group { counter, group: epochs[0].count }, epochs)
            }
        };
        if self.flights.len() >= MAX_FLIGHTS {
            let limit = count(MAX_FLIGHTS as u64);
            return Err(ProgramError::new(
                step.place,
                format!("this passes the limit of {limit} copies in flight; wait for earlier ones"),
            ));
        }
        let issue = self.issue(role, step);
        if self.checks {
            let mode = if copy.atomic { Mode::Add } else { Mode::Write };
            self.access(role, issue, &transfer.from, (Mode::Read, epochs[0]), guard, env);
            self.access(role, issue, &transfer.to, (mode, epochs[1]), guard, env);
            if transfer.form.is_some() {
                self.owe(role, step, epochs[0], guard);
            }
        }
        self.core_of(role).active += 1;
        self.take_off(role, transfer, step, guard, env);
        Ok(())
    }

    /// Starts a copy that holds its pipe or its role.
    pub(super) fn copy_in_order(
        &mut self,
        id: ThreadId,
        transfer: Box<Transfer<'p>>,
        issue: Issue<'p>,
        env: &mut Env<'p>,
    ) {
        if let Some(epoch) = self.tick(id) {
            let mode = if transfer.atomic { Mode::Add } else { Mode::Write };
            self.access(id, issue, &transfer.from, (Mode::Read, epoch), Guard::InOrder, env);
            self.access(id, issue, &transfer.to, (mode, epoch), Guard::InOrder, env);
        }
        (self.threads[id].state, self.threads[id].is_streaming) = (State::Busy, false);
        self.take_off(id, transfer, issue.step, Guard::InOrder, env);
    }

    pub(super) fn take_time(&mut self, id: ThreadId, time: Time, step: &'p Step, env: &mut Env<'p>) {
        let time = Interval { start: env.clock.now, end: env.clock.now + time };
        self.threads[id].is_streaming = false;
        self.record_copy(id, step, Guard::InOrder, None, time, env);
        self.occupy(id, time.end);
    }

    fn take_off(
        &mut self,
        thread: ThreadId,
        transfer: Box<Transfer<'p>>,
        step: &'p Step,
        guard: Guard,
        env: &mut Env<'p>,
    ) {
        let (from, to, bytes) = (transfer.from.space, transfer.to.space, transfer.bytes());
        let path = path(from, to, env);
        let Service { mut latency, available: there, shared } = self.service(&transfer, env);
        let own = &self.threads[thread];
        let is_hidden = match to {
            Space::Gm => {
                matches!(own.orders.front(), Some(Order { job: Job::Copy(next), .. }) if next.to.space == Space::Gm)
            }
            _ => own.copied_until == env.clock.now,
        };
        if is_hidden {
            latency = Time::ZERO;
        }
        let (head, tail) = if to == Space::Gm { (Time::ZERO, latency) } else { (latency, Time::ZERO) };

        let mut end = there.max(env.clock.now + head) + path.time(bytes);
        if self.threads[thread].pipe == Pipe::Scalar {
            let port = &mut self.core_of(thread).ports
                [usize::from(from != Space::Gm) + usize::from(transfer.global().is_none())];
            end = end.max(*port + path.time(bytes));
            *port = end;
        }
        if let Some(form) = transfer.form {
            env.recorder.tma(form);
        }
        let memory = &mut self.uncore.memories[transfer.from.rank as usize];

        let (legs, data) = (1 + u8::from(shared.is_some()), Vec::new());
        let flight = self.flights.insert(Flight {
            transfer,
            thread,
            step,
            guard,
            start: env.clock.now,
            legs,
            shared,
            tail,
            data,
        });
        if let Some(resource) = shared {
            memory.enqueue(resource, bytes);
            let route = memory.route(resource, path, &mut self.uncore.flows);
            self.uncore.flows.start(env.clock.now, route, bytes, Flow::Copy(flight));
        }
        self.schedule(end, Event::Copy(flight));
    }

    fn service(&mut self, transfer: &Transfer, env: &mut Env) -> Service {
        let mut pay = |cost: Option<Cost>| cost.map_or(Time::ZERO, |cost| env.meter.pay(cost));
        let Some(global) = transfer.global() else {
            return Service { latency: pay(env.model.local.latency), available: env.clock.now, shared: None };
        };
        let engine = pay(transfer.form.and(env.model.memory.tma));
        let is_store = transfer.to.space == Space::Gm;
        let service = self.uncore.memories[global.rank as usize].serve(
            Access { view: &global.view, is_store, is_resident: !global.is_tensor() },
            env.clock.now,
            env.model,
            &mut env.meter,
            &mut self.uncore.flows,
        );
        Service { latency: engine + service.latency, ..service }
    }

    pub(in crate::device) fn advance_copy(
        &mut self,
        id: CopyId,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let flight = &mut self.flights[id];
        let Some(legs) = flight.legs.checked_sub(1) else { return self.land(id, env) };
        flight.legs = legs;
        if legs > 0 {
            return Ok(());
        }
        if let Some(values) = &mut self.values {
            let Transfer { from, to, .. } = &*flight.transfer;
            flight.data =
                values.read(&Site { view: from.view.clipped_to(&to.view), ..*from }, flight.step.place)?;
        }
        let (thread, guard, tail) = (flight.thread, flight.guard, flight.tail);
        if let Guard::Group { counter, group } = guard {
            self.count_off(thread, counter, group, false);
        }
        if tail == Time::ZERO {
            return self.land(id, env);
        }
        self.schedule(env.clock.now + tail, Event::Copy(id));
        Ok(())
    }

    fn land(&mut self, id: CopyId, env: &mut Env<'p>) -> Result<(), ProgramError> {
        let Some(Flight { transfer, thread, step, guard, start, shared, data, .. }) = self.flights.remove(id)
        else {
            return Ok(());
        };
        if let Some(resource) = shared {
            self.uncore.memories[transfer.from.rank as usize].dequeue(resource, transfer.bytes());
        }
        let Transfer { from, to, atomic, form } = *transfer;
        if let Some(values) = &mut self.values {
            if from.view.elements() < to.view.elements() {
                values.write(&to, &[0.0], false, step.place)?;
            }
            values.write(&Site { view: to.view.clipped_to(&from.view), ..to }, &data, atomic, step.place)?;
        }
        self.overwrite_counters(&to, &[], step.place, env)?;
        self.record_copy(thread, step, guard, form, Interval { start, end: env.clock.now }, env);
        match guard {
            Guard::InOrder => {
                let own = &mut self.threads[thread];
                if !own.orders.is_empty() {
                    own.copied_until = env.clock.now;
                }
                self.resume(thread, env);
                return Ok(());
            }
            Guard::Barrier { number, .. } => {
                self.deliver(Use { role: thread, number, step }, to.view.bytes() as i64, env)
            }
            Guard::Group { counter, group } => self.count_off(thread, counter, group, true),
        }
        self.retire(self.threads[thread].block, self.threads[thread].part, env);
        Ok(())
    }
}
