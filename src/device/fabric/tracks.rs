//! Recording what links and engines did, and the arrows between ranks.

use std::collections::BTreeMap;

use crate::context::Env;
use crate::engine::Time;
use crate::engine::units::count;
use crate::trace::{Span, SpanKind, Trace, Track, Transfer};

/// No picture can show more marks than this. A trace says so when it stops here.
const MAX_MARKS: usize = 2_000_000;

/// What a trace says of a message.
#[derive(Clone, Copy, Debug)]
pub(in crate::device) struct Caption {
    pub label: u32,
    pub task: Option<u32>,
}

#[derive(Default)]
pub(super) struct LinkTracks {
    tracks: BTreeMap<(u32, String), u32>,
    marks: usize,
}

impl LinkTracks {
    pub fn is_full(&self) -> bool {
        self.marks > MAX_MARKS
    }

    /// Records a span from `start` until now, on a rank's track of the given name.
    pub fn span(
        &mut self,
        track: (u32, String),
        new_track: fn(u32, String) -> Track,
        Caption { label, task }: Caption,
        start: Time,
        env: &mut Env,
    ) {
        let end = env.clock.now;
        let Some(trace) = self.room(env).filter(|_| start < end) else { return };
        let track = *self.tracks.entry(track).or_insert_with_key(|(rank, name)| {
            trace.tracks.push(new_track(*rank, name.clone()));
            trace.tracks.len() as u32 - 1
        });
        trace.spans.push(Span { track, label, kind: SpanKind::Copy, task, start, end });
    }

    pub fn arrow(&mut self, transfer: Transfer, env: &mut Env) {
        if let Some(trace) = self.room(env) {
            trace.transfers.push(transfer);
        }
    }

    fn room<'e>(&mut self, env: &'e mut Env) -> Option<&'e mut Trace> {
        if !env.recorder.takes_spans() {
            self.marks = usize::MAX;
        }
        let trace = env.recorder.trace.as_mut().filter(|_| !self.is_full())?;
        self.marks += 1;
        if self.is_full() {
            let (now, limit) = (env.clock.now, count(MAX_MARKS as u64));
            trace
                .notes
                .push(format!("Links and transfers are recorded only up to {now}, the limit of {limit}."));
        }
        Some(trace)
    }
}
