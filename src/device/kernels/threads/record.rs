//! What a trace keeps of threads: their spans, and how long they waited.

use super::Threads;
use crate::context::recorder::Recorder;
use crate::device::kernels::block::Block;
use crate::device::kernels::ids::ThreadId;
use crate::device::kernels::spans::Mark;
use crate::device::kernels::thread::{Blocked, Wait};
use crate::engine::Time;
use crate::trace::{Interval, SpanKind};

impl<'p> Threads<'p> {
    /// Records a span of a thread, if the trace takes spans.
    #[inline]
    pub fn record(
        &mut self,
        id: ThreadId,
        mark: Mark<'p>,
        text: impl FnOnce() -> String,
        now: Time,
        recorder: &mut Recorder,
    ) {
        if recorder.takes_spans() {
            let (actor, block) = (self.actor(id), &self.blocks[self.threads[id].core.block]);
            self.spans.record(block, actor, mark, text, now, recorder);
        }
    }

    /// Records a wait that lasts until `end`.
    pub fn record_wait(
        &mut self,
        id: ThreadId,
        blocked: Blocked<'p>,
        end: Time,
        now: Time,
        recorder: &mut Recorder,
    ) {
        // A role that waits for its own pipes says nothing that their tracks do not.
        if recorder.trace.is_none()
            || end == blocked.since
            || matches!(blocked.wait, Wait::Queue { .. } | Wait::Pipes(_))
        {
            return;
        }
        let thread = &self.threads[id];
        let Block { kernel, body, .. } = self.blocks[thread.core.block];
        let at = (kernel, blocked.step.place, thread.pipe as u8);
        let waiter = || blocked.wait.waiter(thread.lane.as_ref().map(|lane| lane.role), thread.pipe, body);
        self.blocks.usage.wait(at, end - blocked.since, waiter);
        let variant = match blocked.wait {
            Wait::Flag { number, .. } | Wait::Barrier { number, .. } | Wait::Named(number) => number,
            _ => 0,
        };
        let time = Interval { start: blocked.since, end };
        let mark = Mark { step: blocked.step, kind: SpanKind::Wait, variant, engine: None, time };
        let text = || match blocked.wait {
            Wait::Remote => blocked.step.label.clone(),
            wait => wait.name(body),
        };
        self.record(id, mark, text, now, recorder);
    }

    /// Records the waits that never ended, up to the end of the run.
    pub fn record_blocked(&mut self, now: Time, recorder: &mut Recorder) {
        for id in self.ids().collect::<Vec<_>>() {
            if let Some(blocked) = self.blocked(id) {
                self.record_wait(id, blocked, now, now, recorder);
            }
        }
    }
}
