//! Recording what each pipe and role did, as tracks that open up a core.

use rustc_hash::FxHashMap;

use super::actor::Actor;
use super::block::Block;
use crate::context::recorder::Recorder;
use crate::engine::Time;
use crate::engine::units::count;
use crate::io::SourceSpan;
use crate::trace::{Interval, Span, SpanKind, Track};
use crate::workload::body::{CompiledStep, Pipe};

/// No picture can show more spans than this. A trace says so when it stops here.
const MAX_SPANS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Spans<'p> {
    /// By rank, core, name and lane.
    tracks: FxHashMap<(u32, u32, &'p str, Option<u32>), u32>,
    /// By step, and by what varies between its runs, such as a barrier's number.
    labels: FxHashMap<(SourceSpan, u8, usize), u32>,
    recorded: usize,
}

/// One span of a thread, without its label's text.
pub(super) struct Mark<'p> {
    pub step: &'p CompiledStep,
    pub kind: SpanKind,
    /// Tells apart the labels of one step.
    pub variant: usize,
    /// The track's name, where it is not the thread's own.
    pub engine: Option<&'p str>,
    pub time: Interval,
}

impl<'p> Spans<'p> {
    /// Adds a span to the trace. `text` is asked for only when the label is new.
    pub fn record(
        &mut self,
        block: &Block,
        actor: Actor<'p>,
        mark: Mark<'p>,
        text: impl FnOnce() -> String,
        now: Time,
        recorder: &mut Recorder,
    ) {
        if mark.time.length() == Time::ZERO || self.recorded > MAX_SPANS {
            return;
        }
        let (rank, core, task) =
            (block.rank, block.cores[actor.core].index, recorder.index(block.rank, block.task));
        let Some(trace) = &mut recorder.trace else { return };
        self.recorded += 1;
        if self.recorded > MAX_SPANS {
            let limit = count(MAX_SPANS as u64);
            return trace.notes.push(format!(
                "Pipes and roles are recorded only up to {}, the limit of {limit} spans.",
                now
            ));
        }
        let (name, lane) = mark.engine.map_or((actor.name, actor.lane), |engine| (engine, None));
        let track = *self.tracks.entry((rank, core, name, lane)).or_insert_with(|| {
            let name = match lane {
                Some(lane) => format!("{name} {lane}"),
                None if actor.pipe == Pipe::Scalar => name.to_owned(),
                None => name.to_uppercase(),
            };
            trace.tracks.push(Track::pipe(rank, core, name));
            trace.tracks.len() as u32 - 1
        });
        let key = (mark.step.place, mark.kind as u8, mark.variant);
        let label = self.labels.get(&key).copied().unwrap_or_else(|| {
            trace.labels.push(text());
            self.labels.insert(key, trace.labels.len() as u32 - 1);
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
}
