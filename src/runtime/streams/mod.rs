//! The stream runtime: on each rank, a host thread launches operations into in-order streams.
//!
//! It knows the device only through posts and their tokens. docs/streams.md gives its rules.

mod completions;
mod host;
mod operation;
mod stream;

use std::cell::RefCell;
use std::rc::Rc;

use super::Runtime;
use crate::context::Env;
use crate::context::commands::{Completion, Token};
use crate::context::recorder::Recorder;
use crate::engine::Time;
use crate::error::Result;
use crate::model::RuntimeKind;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use completions::Completions;
use host::HostThread;
use stream::Stream;

/// One rank's host thread and streams. Together they are one actor on the agenda.
pub(crate) struct StreamRuntime<'a> {
    rank: u32,
    actor: usize,
    host: HostThread<'a>,
    /// In the order of their first launches.
    streams: Vec<Stream>,
    completions: Rc<RefCell<Completions>>,
}

impl<'a> StreamRuntime<'a> {
    pub const ACTORS: usize = 1;

    /// One runtime for each rank, with actors from `first_actor` on.
    pub fn for_all_ranks(first_actor: usize, env: &mut Env<'a>) -> Result<Vec<StreamRuntime<'a>>> {
        let name = RuntimeKind::Streams.to_string();
        env.recorder = Recorder::on_tracks(&name, env.program, env.model, env.settings);
        let completions = Rc::new(RefCell::new(Completions::new(first_actor)));
        let mut runtimes = Vec::new();
        for rank in 0..env.program.ranks {
            let (actor, host) = (first_actor + rank as usize, HostThread::new(rank, env));
            env.clock.agenda.set(actor, host.next_time());
            let completions = Rc::clone(&completions);
            runtimes.push(StreamRuntime { rank, actor, host, streams: Vec::new(), completions });
        }
        Ok(runtimes)
    }

    fn are_streams_empty(&self) -> bool {
        self.streams.iter().all(Stream::is_empty)
    }
}

impl<'a> Runtime<'a> for StreamRuntime<'a> {
    fn wake(&mut self, _actor: usize, env: &mut Env<'a>) -> Result<(), ProgramError> {
        let (now, completions) = (env.clock.now, &mut *self.completions.borrow_mut());
        if self.host.next_time() <= now {
            if let Some(operation) = self.host.finish_call(completions, env) {
                let known = self.streams.iter().position(|stream| stream.number() == operation.stream);
                let index = known.unwrap_or_else(|| {
                    self.streams.push(Stream::new(self.rank, operation.stream, env));
                    self.streams.len() - 1
                });
                self.streams[index].push(operation);
            }
            self.host.begin_call(completions, env)?;
        }
        // Every end comes before any start, as an operation may wait for one on a later stream.
        for stream in self.streams.iter_mut().filter(|stream| stream.next_time() <= now) {
            stream.finish(completions, env);
        }
        for stream in &mut self.streams {
            stream.start_if_ready(completions, env);
        }
        if self.host.is_synchronizing() && self.are_streams_empty() {
            let last_operations = self.streams.iter_mut().filter_map(Stream::take_last_ended);
            self.host.finish_synchronize(last_operations, env);
        }
        let next = self.streams.iter().map(Stream::next_time).fold(self.host.next_time(), Time::min);
        env.clock.agenda.set(self.actor, next);
        Ok(())
    }

    /// A token is the number of the stream whose work on the device is over.
    fn on_complete(&mut self, token: Token, completion: Completion, env: &mut Env<'a>) {
        debug_assert_eq!(completion, Completion::Ended);
        let stream = self.streams.iter_mut().find(|stream| u64::from(stream.number()) == token.0);
        stream.expect("only a stream posts").finish(&mut self.completions.borrow_mut(), env);
        env.clock.agenda.set(self.actor, env.clock.now);
    }

    fn is_done(&self) -> bool {
        self.host.is_done() && self.are_streams_empty()
    }

    fn blocked_on(&self, env: &Env<'a>) -> Diagnostic {
        let (completions, places) = (self.completions.borrow(), &env.program.places);
        let waits: Vec<_> =
            self.streams.iter().filter_map(|stream| stream.blocked_on(&completions, env.program)).collect();
        let lines: String =
            waits.iter().map(|(place, wait)| format!("\n  {}: {wait}", places.describe(*place))).collect();
        Diagnostic::error("stream_blocked", format!("rank {} hangs:{lines}", self.rank))
            .with("rank", self.rank)
            .with("place", waits.first().map(|(place, _)| places.describe(*place)))
    }

    fn close(&mut self, env: &mut Env<'a>) {
        for stream in &mut self.streams {
            stream.close(env);
        }
        self.completions.borrow_mut().close(env);
    }
}
