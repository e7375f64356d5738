//! A rank's host thread, which makes the workload's calls one after another.

use rustc_hash::FxHashMap;

use super::completions::{Completions, Ended};
use super::operation::{CollectiveId, GlobalTask, Operation, Work};
use crate::context::Env;
use crate::context::recorder::{OperationRef, TrackRef};
use crate::engine::{self, Time};
use crate::trace::{CoreKind, Diagnostic, EdgeKind, Interval, Shape, SpanKind, TaskKind, TrackKind};
use crate::workload::{Cursor, Durations, Op, ProgramError};

const DEFAULT_STREAM: u32 = 0;

pub(super) struct HostThread<'a> {
    rank: u32,
    track: TrackRef,
    cursor: Cursor<'a>,
    state: State,
    /// The present call, if its return has an effect.
    call: Option<Call>,
    /// The open scopes, each with the time when it was opened.
    scopes: Vec<(u32, Time)>,
    /// By domain, how many collectives the rank has launched.
    collectives: FxHashMap<usize, u64>,
    /// The source of kernel noise, in a run that has any.
    noise: Option<engine::Noise>,
}

enum State {
    Busy {
        until: Time,
    },
    /// Between two rounds, it waits for all of the rank's streams to empty.
    Synchronizing {
        since: Time,
    },
    Done,
}

enum Call {
    Launch(Operation),
    Allocation(OperationRef),
}

impl<'a> HostThread<'a> {
    pub fn new(rank: u32, env: &mut Env<'a>) -> HostThread<'a> {
        HostThread {
            rank,
            track: env.recorder.track(rank, TrackKind::HostThread, "host"),
            cursor: Cursor::new(env.program, rank),
            state: State::Busy { until: env.model.inject.lateness(rank) },
            call: None,
            scopes: Vec::new(),
            collectives: FxHashMap::default(),
            noise: env.kernel_noise(rank),
        }
    }

    /// When it can make its next call, or [`Time::NEVER`].
    pub fn next_time(&self) -> Time {
        match self.state {
            State::Busy { until } => until,
            State::Synchronizing { .. } | State::Done => Time::NEVER,
        }
    }

    pub fn is_synchronizing(&self) -> bool {
        matches!(self.state, State::Synchronizing { .. })
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    /// Returns from the present call. A launch gives the operation that now enters its stream.
    pub fn finish_call(&mut self, completions: &mut Completions, env: &mut Env) -> Option<Operation> {
        match self.call.take()? {
            Call::Launch(operation) => Some(operation),
            Call::Allocation(record) => {
                completions.end(self.task(), Ended { record, stream: None }, env);
                None
            }
        }
    }

    /// Returns from the wait between two rounds, which was for these operations.
    pub fn finish_synchronize(&mut self, awaited: impl Iterator<Item = OperationRef>, env: &mut Env) {
        let State::Synchronizing { since } = self.state else { return };
        let call = env.recorder.operation(self.track, "synchronize");
        for operation in awaited {
            env.recorder.edge(operation, call, EdgeKind::Event);
        }
        env.recorder.executed(call, SpanKind::Wait, Interval { start: since, end: env.clock.now });
        self.state = State::Busy { until: env.clock.now };
    }

    /// Makes the workload's next call.
    pub fn begin_call(&mut self, completions: &mut Completions, env: &mut Env) -> Result<(), ProgramError> {
        match self.cursor.next()? {
            Some(Op::Submit) if self.cursor.submit.awaited.is_some() => {
                let cause = "the stream runtime cannot run an `await` by the host";
                return Err(ProgramError::new(self.cursor.submit.place, cause));
            }
            Some(Op::Submit) if self.cursor.submit.kind == TaskKind::Allocation => {
                let cost = env.meter.pay(env.model.orchestrator.alloc);
                self.call = Some(Call::Allocation(self.work("allocation", cost, env)));
            }
            Some(Op::Submit) => self.launch(completions, env)?,
            Some(Op::Delay(time)) => drop(self.work("delay", time, env)),
            // This runtime keeps no account of memory, so a scope is only a named range of the thread's time.
            Some(Op::Open(scope)) => self.scopes.push((scope, env.clock.now)),
            Some(Op::Close) => {
                if let Some((scope, start)) = self.scopes.pop()
                    && let Some(name) = &env.program.scopes[scope as usize].name
                {
                    env.recorder.span(
                        self.track,
                        SpanKind::Range,
                        name,
                        Interval { start, end: env.clock.now },
                    );
                }
            }
            Some(Op::Access { write }) => {
                let verb = if write { "write" } else { "read" };
                let cause = format!("the stream runtime cannot run a scalar {verb} by the host");
                return Err(ProgramError::new(self.cursor.submit.place, cause));
            }
            Some(Op::Abort(message, place)) => {
                let place = env.program.places.describe(place);
                let message = format!("rank {}: the program aborted: {message}\n  at {place}", self.rank);
                let failure = Diagnostic::error("explicit_orch_fatal", message);
                env.diagnostics.halt(failure.with("rank", self.rank).with("place", place));
            }
            None if self.cursor.next_round() => self.state = State::Synchronizing { since: env.clock.now },
            None => self.state = State::Done,
        }
        Ok(())
    }

    fn task(&self) -> GlobalTask {
        GlobalTask { rank: self.rank, id: self.cursor.submit.id }
    }

    /// Keeps the thread busy for `length` from now.
    fn occupy(&mut self, length: Time, env: &Env) -> Interval {
        let time = Interval { start: env.clock.now, end: env.clock.now + length };
        self.state = State::Busy { until: time.end };
        time
    }

    /// Runs code of the thread's own.
    fn work(&mut self, name: &str, length: Time, env: &mut Env) -> OperationRef {
        let (record, time) = (env.recorder.operation(self.track, name), self.occupy(length, env));
        env.recorder.executed(record, SpanKind::Compute, time);
        record
    }

    fn launch(&mut self, completions: &mut Completions, env: &mut Env) -> Result<(), ProgramError> {
        let work = match self.cursor.submit.collective {
            Some(call) => {
                let domain = env.program.collectives[call as usize].domain;
                let launched = self.collectives.entry(domain).or_default();
                *launched += 1;
                Work::Collective { call, id: CollectiveId { domain, sequence: *launched - 1 } }
            }
            None if self.cursor.submit.kind == TaskKind::Dummy => Work::Timed(Time::ZERO),
            None => match (self.kernel_time(env)?, self.cursor.submit.durations.bytes()) {
                (time, 0) => Work::Timed(time),
                (time, bytes) => Work::Moving { time, bytes },
            },
        };
        let cost = env.meter.pay(env.model.orchestrator.submit);
        let call = self.occupy(cost, env);

        // No edge is inferred from tensors. Only scenarios have those, and they use a single stream.
        let submit = &self.cursor.submit;
        let local = submit.deps.iter().filter(|dep| dep.wait);
        let local = local.map(|dep| GlobalTask { rank: self.rank, id: dep.producer });
        let remote = submit.remote_deps.iter().map(|task| GlobalTask { rank: task.rank, id: task.id });
        let producers: Vec<_> = local.chain(remote).collect();
        for &producer in &producers {
            completions.wake_at_end(self.rank, producer);
        }
        self.call = Some(Call::Launch(Operation {
            task: self.task(),
            stream: submit.stream.unwrap_or(DEFAULT_STREAM),
            kernel: submit.kernel,
            work,
            producers,
            launch: env.recorder.launch_call(self.track, call),
            place: submit.place,
        }));
        Ok(())
    }

    /// The time of the kernel's longest block. The cores of one block share a draw of the noise.
    fn kernel_time(&mut self, env: &mut Env) -> Result<Time, ProgramError> {
        let submit = &self.cursor.submit;
        let name = &env.program.kernels[submit.kernel as usize].name;
        if matches!(submit.durations, Durations::Body(_)) {
            let cause =
                format!("the stream runtime cannot run kernel `{name}`, which has a body; give it a time");
            return Err(ProgramError::new(submit.place, cause));
        }
        env.recorder.use_kernel(submit.kernel);
        if submit.blocks > env.model.cores.clusters {
            self.warn_if_oversubscribed(name, env);
        }
        let mut longest = Time::ZERO;
        for block in 0..submit.blocks {
            let time =
                submit.parts.iter().map(|part| submit.durations.get(block, part)).max().unwrap_or_default();
            let factor = self.noise.as_mut().map(engine::Noise::factor);
            longest = longest.max(factor.map_or(time, |factor| time.scaled(factor)));
        }
        let scale = env.settings.kernel_scales.get(submit.kernel as usize);
        Ok(scale.map_or(longest, |&scale| longest.scaled(scale)))
    }

    /// A kernel's blocks all run at once here, which is too fast for one that the chip cannot hold.
    fn warn_if_oversubscribed(&self, name: &str, env: &mut Env) {
        let submit = &self.cursor.submit;
        let kind = if submit.parts.shape() == Shape::Aiv { CoreKind::Aiv } else { CoreKind::Aic };
        let (blocks, room) = (submit.blocks, env.model.layout(1).count(kind));
        if blocks > room {
            env.warn_once("blocks_exceed_cores", |env| {
                let message = format!(
                    "kernel `{name}` has {blocks} blocks and the chip runs {room} at once, but the stream \
                     runtime gives it the time of one block; give it the time of the whole kernel"
                );
                Diagnostic::warning("blocks_exceed_cores", message)
                    .with("place", env.program.places.describe(submit.place))
            });
        }
    }
}
