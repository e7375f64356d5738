//! Recording what each pipe and role did, as tracks that open up a core.

use rustc_hash::FxHashMap;

use super::hazard::Guard;
use super::thread::{Blocked, State, Wait};
use super::{Machine, ThreadId};
use crate::context::Env;
use crate::engine::Time;
use crate::engine::units::count;
use crate::io::SourceSpan;
use crate::trace::{Interval, Span, SpanKind, Track};
use crate::workload::body::{Form, Pipe, Step};

/// More than any picture can show. A trace says so when it stops here.
const MAX_SPANS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Spans<'p> {
    /// By rank, core, name and lane.
    tracks: FxHashMap<(u32, u32, &'p str, Option<u32>), u32>,
    /// By step, and by what varies between its runs, such as a barrier's number.
    labels: FxHashMap<(SourceSpan, u8, usize), u32>,
    recorded: usize,
}

/// One span of a thread, but for its label's text.
struct Mark<'p> {
    step: &'p Step,
    kind: SpanKind,
    variant: usize,
    /// The track's name, where it is not the thread's own.
    engine: Option<&'p str>,
    time: Interval,
}

impl<'p> Machine<'p> {
    pub(super) fn record_work(&mut self, id: ThreadId, step: &'p Step, end: Time, env: &mut Env) {
        let mark = Mark {
            step,
            kind: SpanKind::Compute,
            variant: 0,
            engine: None,
            time: Interval { start: env.clock.now, end },
        };
        if let Some(tally) = env.recorder.tally.as_mut().filter(|_| self.block_of(id).body.communicates) {
            tally.computes(self.block_of(id).rank, mark.time);
        }
        self.record(id, mark, |_| step.label.clone(), env);
    }

    pub(super) fn record_copy(
        &mut self,
        id: ThreadId,
        step: &'p Step,
        guard: Guard,
        form: Option<Form>,
        time: Interval,
        env: &mut Env,
    ) {
        let engine = match guard {
            _ if form.is_some() => Some("TMA"),
            Guard::Group { counter, .. } => Some(self.block_of(id).body.counters[counter].as_str()),
            _ => None,
        };
        let variant = form.map_or(0, |form| 1 + form as usize);
        let mark = Mark { step, kind: SpanKind::Copy, variant, engine, time };
        self.record(id, mark, |_| format!("{}{}", step.label, ["", " (1-D)", " (tensor map)"][variant]), env);
    }

    pub(super) fn record_wait(&mut self, id: ThreadId, blocked: Blocked<'p>, end: Time, env: &mut Env) {
        let variant = match blocked.wait {
            // A role that waits for its own pipes says nothing that their tracks do not.
            Wait::Queue(_) | Wait::Pipes(_) => return,
            Wait::Flag { number, .. } | Wait::Barrier { number, .. } => number,
            _ => 0,
        };
        let time = Interval { start: blocked.since, end };
        let mark = Mark { step: blocked.step, kind: SpanKind::Wait, variant, engine: None, time };
        let text = |machine: &Self| match blocked.wait {
            Wait::Remote => blocked.step.label.clone(),
            wait => machine.wait_name(id, wait),
        };
        self.record(id, mark, text, env);
    }

    #[inline]
    fn record(&mut self, id: ThreadId, mark: Mark<'p>, text: impl FnOnce(&Self) -> String, env: &mut Env) {
        if !env.recorder.takes_spans() || mark.time.length() == Time::ZERO || self.spans.recorded > MAX_SPANS
        {
            return;
        }
        let (block, actor) = (self.block_of(id), self.actor(id));
        let (rank, core, task) =
            (block.rank, block.cores[actor.core].index, env.recorder.index(block.rank, block.task));
        let Some(trace) = &mut env.recorder.trace else { return };
        self.spans.recorded += 1;
        if self.spans.recorded > MAX_SPANS {
            let limit = count(MAX_SPANS as u64);
            return trace.notes.push(format!(
                "Pipes and roles are recorded only up to {}, the limit of {limit} spans.",
                env.clock.now
            ));
        }
        let (name, lane) = mark.engine.map_or((actor.name, actor.lane), |engine| (engine, None));
        let track = *self.spans.tracks.entry((rank, core, name, lane)).or_insert_with(|| {
            let name = match lane {
                Some(lane) => format!("{name} {lane}"),
                None if actor.pipe == Pipe::Scalar => name.to_owned(),
                None => name.to_uppercase(),
            };
            trace.tracks.push(Track::pipe(rank, core, name));
            trace.tracks.len() as u32 - 1
        });
        let key = (mark.step.place, mark.kind as u8, mark.variant);
        let label = self.spans.labels.get(&key).copied().unwrap_or_else(|| {
            trace.labels.push(text(self));
            self.spans.labels.insert(key, trace.labels.len() as u32 - 1);
            trace.labels.len() as u32 - 1
        });
        trace.spans.push(Span {
            track,
            label,
            kind: mark.kind,
            task,
            start: mark.time.start,
            end: mark.time.end,
        });
    }

    /// Records the waits that never ended, up to the end of the run.
    pub(in crate::device) fn record_blocked(&mut self, env: &mut Env) {
        for id in self.threads.keys().collect::<Vec<_>>() {
            if let State::Blocked(blocked) = self.threads[id].state {
                self.record_wait(id, blocked, env.clock.now, env);
            }
        }
    }
}
