//! One stream, which runs its operations one at a time in the order of their launches.

use std::collections::VecDeque;

use super::completions::{Completions, Ended};
use super::operation::{GlobalTask, Operation, Work};
use crate::context::Env;
use crate::context::collective::{Descriptor, Member};
use crate::context::commands::{Command, Post, Token, Transfer};
use crate::context::recorder::{OperationRef, TrackRef};
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::model::collective::Algorithm;
use crate::trace::{EdgeKind, Interval, SpanKind, TrackKind};
use crate::workload::{Cursor, Op, Program};

pub(super) struct Stream {
    number: u32,
    track: TrackRef,
    /// The operations that are launched and have not started.
    queue: VecDeque<Operation>,
    /// How many producers of the queue's first operation are known to have ended.
    ended_producers: usize,
    running: Option<Running>,
    last_ended: Option<OperationRef>,
}

struct Running {
    operation: Operation,
    record: OperationRef,
    start: Time,
}

impl Stream {
    pub fn new(rank: u32, number: u32, env: &mut Env) -> Stream {
        let track = env.recorder.track(rank, TrackKind::Stream, &format!("stream {number}"));
        Stream { number, track, queue: VecDeque::new(), ended_producers: 0, running: None, last_ended: None }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn push(&mut self, operation: Operation) {
        self.queue.push_back(operation);
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_none() && self.queue.is_empty()
    }

    /// When its running kernel ends, or [`Time::NEVER`]. Only the device knows when other work does.
    pub fn next_time(&self) -> Time {
        match &self.running {
            Some(Running { operation: Operation { work: Work::Timed(length), .. }, start, .. }) => {
                *start + *length
            }
            _ => Time::NEVER,
        }
    }

    /// The last operation that has ended since this was last asked.
    pub fn take_last_ended(&mut self) -> Option<OperationRef> {
        self.last_ended.take()
    }

    /// Starts the first operation, if nothing runs and all its producers have ended.
    pub fn start_if_ready(&mut self, completions: &Completions, env: &mut Env) {
        let Some(first) = self.queue.front().filter(|_| self.running.is_none()) else { return };
        let unchecked = &first.producers[self.ended_producers..];
        self.ended_producers += unchecked.iter().take_while(|&&task| completions.get(task).is_some()).count();
        let ended = self.ended_producers;
        let Some(operation) = self.queue.pop_front_if(|first| first.producers.len() == ended) else { return };
        self.ended_producers = 0;

        // It is recorded only now because a producer on another rank may have been launched after it.
        let record = env.recorder.launched(operation.launch, self.track, name(&operation, env.program));
        for &producer in &operation.producers {
            let Some(ended) = completions.get(producer) else { continue };
            // On its own rank, the order of the stream or of the host thread may imply the edge.
            if producer.rank != operation.task.rank
                || ended.stream.is_some_and(|stream| stream != self.number)
            {
                env.recorder.edge(ended.record, record, EdgeKind::Event);
            }
        }
        let (token, rank, start) = (Token(self.number.into()), operation.task.rank, env.clock.now);
        match operation.work {
            Work::Timed(_) => {}
            Work::Moving { time, bytes } => {
                env.command(Command::Transfer(Transfer { rank, start, time, bytes }), token)
            }
            Work::Collective { call, .. } => {
                env.command(Command::Post(post(&operation, call, env.program)), token)
            }
        }
        self.running = Some(Running { operation, record, start });
    }

    /// Ends the running operation.
    pub fn finish(&mut self, completions: &mut Completions, env: &mut Env) {
        let Running { operation, record, start } = self.running.take().expect("only what runs can end");
        let time = Interval { start, end: env.clock.now };
        match operation.work {
            Work::Timed(_) | Work::Moving { .. } => env.recorder.executed(record, SpanKind::Compute, time),
            Work::Collective { id, .. } => completions.leave_collective(id, record, time, env),
        }
        completions.end(operation.task, Ended { record, stream: Some(self.number) }, env);
        self.last_ended = Some(record);
    }

    /// In a hang: the place of the operation that holds the stream up, and what it waits for.
    pub fn blocked_on(&self, completions: &Completions, program: &Program) -> Option<(SourceSpan, String)> {
        let (operation, awaited) = match &self.running {
            Some(running) => (&running.operation, "the other members of its group".to_owned()),
            None => {
                let first = self.queue.front()?;
                let producer = first.producers.iter().find(|&&task| completions.get(task).is_none())?;
                (first, describe(*producer, program))
            }
        };
        let wait = format!("`{}` on stream {} waits for {awaited}", name(operation, program), self.number);
        Some((operation.place, wait))
    }

    /// Records what has not ended when the run stops.
    pub fn close(&mut self, env: &mut Env) {
        if let Some(Running { operation, record, start }) = self.running.take() {
            let kind = match operation.work {
                Work::Timed(_) | Work::Moving { .. } => SpanKind::Compute,
                Work::Collective { .. } => SpanKind::Collective,
            };
            env.recorder.cut_short(record, kind, Interval { start, end: env.clock.now });
        }
        for operation in self.queue.drain(..) {
            env.recorder.launched(operation.launch, self.track, name(&operation, env.program));
        }
    }
}

fn name<'p>(operation: &Operation, program: &'p Program) -> &'p str {
    &program.kernels[operation.kernel as usize].name
}

/// Names a task that its rank may not have launched, by reading that rank's operations again.
fn describe(task: GlobalTask, program: &Program) -> String {
    let mut cursor = Cursor::new(program, task.rank);
    loop {
        match cursor.next() {
            Ok(Some(Op::Submit)) if cursor.submit.id == task.id => {
                let name = &program.kernels[cursor.submit.kernel as usize].name;
                let place = program.places.describe(cursor.submit.place);
                return format!("`{name}` of rank {} ({place})", task.rank);
            }
            Ok(Some(_)) => {}
            Ok(None) if cursor.next_round() => {}
            Ok(None) | Err(_) => return format!("task {} of rank {}", task.id, task.rank),
        }
    }
}

/// The rank's call of the program's collective number `call`.
fn post(operation: &Operation, call: u32, program: &Program) -> Post {
    let call = &program.collectives[call as usize];
    let member = |rank| Member::of_domain(program, call.domain, rank).expect("the builder checks each group");
    let root = call.root.map_or(0, |root| member(root).group_rank as u32);
    Post {
        member: member(operation.task.rank),
        descriptor: Descriptor {
            pattern: call.pattern,
            bytes: call.bytes,
            dtype: None,
            root,
            algorithm: Algorithm::Auto,
            reduce: Default::default(),
        },
        label: name(operation, program).into(),
        task: None,
        place: operation.place,
    }
}
