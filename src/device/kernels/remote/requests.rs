//! Requests that are under way, and the roles that wait for them. A request can outlive its kernel.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::operation::{Origin, RemoteOperation};
use crate::context::Diagnostics;
use crate::context::commands::{Completion, Reply};
use crate::context::recorder::Recorder;
use crate::device::causes::{EventId, How};
use crate::device::fabric::{Caption, Carrier, Move, QueueId, RequestId};
use crate::device::kernels::clock::VectorClock;
use crate::device::kernels::context::Context;
use crate::device::kernels::ids::ThreadId;
use crate::device::kernels::site::Site;
use crate::device::kernels::thread::Wait;
use crate::device::kernels::threads::Threads;
use crate::engine::Time;
use crate::engine::slab::Slab;
use crate::io::SourceSpan;
use crate::model::Model;
use crate::trace::Diagnostic;
use crate::workload::body::CompiledStep;
use crate::workload::body::fabric::Ending;

pub(super) struct Requests<'p> {
    pub open: Slab<RequestId, Request<'p>>,
    /// The roles that have made requests, until their block ends.
    pub issuers: FxHashMap<ThreadId, Issuer>,
    /// The changes to deferred conditions that the runtimes have yet to hear.
    pub replies: VecDeque<Reply>,
    /// How many of each rank's requests could have been lost.
    losable: Vec<u64>,
    /// The index in the trace of each step's label.
    labels: FxHashMap<SourceSpan, u32>,
}

pub(super) struct Request<'p> {
    pub origin: Origin<'p>,
    /// The role that made it, or the pipe that it rides.
    pub role: ThreadId,
    /// The role that handed it to that pipe.
    pub poster: Option<ThreadId>,
    pub ending: Ending,
    pub operation: RemoteOperation<'p>,
    pub since: Time,
    /// Whether the role is blocked on the request.
    pub holds_role: bool,
    /// How many deferred conditions the request has registered.
    conditions: u32,
    /// Whether its completion is lost, by injection.
    pub is_lost: bool,
    /// The journal's events for the request's start and for its completion.
    pub start: Option<EventId>,
    pub end: Option<EventId>,
}

/// What a role has requested.
#[derive(Default)]
pub(super) struct Issuer {
    /// How many requests that the role did not wait for are not complete.
    open: u32,
    /// The ends of all such requests since the role's last `flush`.
    ends: Vec<EventId>,
    /// What the pipes that carried such requests had come after.
    known: VectorClock,
    is_flushing: bool,
    /// The end of the role's latest request to each queue.
    queues: FxHashMap<QueueId, EventId>,
    /// The role's fabric operations that wait for a `fabric_submit`.
    pub unsubmitted: Vec<RequestId>,
}

impl<'p> Requests<'p> {
    pub fn new(ranks: u32) -> Requests<'p> {
        Requests {
            open: Slab::default(),
            issuers: FxHashMap::default(),
            replies: VecDeque::new(),
            losable: vec![0; ranks as usize],
            labels: FxHashMap::default(),
        }
    }

    /// Blocks a role until all its requests are complete.
    pub fn flush(&mut self, role: ThreadId, step: &'p CompiledStep, cx: &mut Context<'_, 'p>) {
        cx.threads.block_on(role, Wait::Remote, step, cx.env.clock.now);
        self.issuers.entry(role).or_default().is_flushing = true;
        self.try_flush(role, cx);
    }

    /// Makes a request, on which the role is blocked until [`Requests::let_go`] or its completion.
    pub fn add(
        &mut self,
        role: ThreadId,
        step: &'p CompiledStep,
        ending: Ending,
        operation: RemoteOperation<'p>,
        cx: &mut Context<'_, 'p>,
    ) -> RequestId {
        let (origin, start) = (origin(role, step, cx.threads), cx.mark(role, None));
        cx.threads.block_on(role, Wait::Remote, step, cx.env.clock.now);
        if ending != Ending::Sync {
            self.issuers.entry(role).or_default().open += 1;
        }
        let request = Request {
            origin,
            role,
            poster: None,
            ending,
            operation,
            since: cx.env.clock.now,
            holds_role: true,
            conditions: 0,
            is_lost: false,
            start,
            end: None,
        };
        let key = self.open.insert(request);
        self.register(key, 1);
        key
    }

    /// Notes that a role has handed a transfer to a pipe, so that its `flush` waits for it.
    pub fn post_to_pipe(&mut self, role: ThreadId) {
        self.issuers.entry(role).or_default().open += 1;
    }

    /// Adds to the conditions of a deferred request.
    pub fn register(&mut self, key: RequestId, conditions: u32) {
        let request = &mut self.open[key];
        if request.ending == Ending::Deferred {
            let Origin { rank, token, .. } = request.origin;
            request.conditions += conditions;
            self.replies.extend((0..conditions).map(|_| Reply {
                rank,
                token,
                completion: Completion::ConditionDeferred,
            }));
        }
    }

    /// Lets the role go on, unless it waits for the request's completion.
    pub fn let_go(&mut self, key: RequestId, cx: &mut Context<'_, 'p>) {
        let request = &mut self.open[key];
        if request.ending != Ending::Sync && std::mem::take(&mut request.holds_role) {
            let role = request.role;
            cx.resume(role);
        }
    }

    /// Completes a request, so that whoever waited for it goes on.
    pub fn close(&mut self, key: RequestId, cx: &mut Context<'_, 'p>) {
        let Some(Request { origin, role, poster, ending, operation, holds_role, conditions, end, .. }) =
            self.open.remove(key)
        else {
            return;
        };
        let Origin { rank, token, step, .. } = origin;
        self.replies.extend((0..conditions).map(|_| Reply {
            rank,
            token,
            completion: Completion::ConditionMet,
        }));
        if holds_role {
            cx.resume(role);
        }
        if ending == Ending::Sync {
            cx.mark(role, end);
            if let Some((poster, issuer)) =
                poster.and_then(|poster| Some((poster, self.issuers.get_mut(&poster)?)))
            {
                issuer.open -= 1;
                issuer.known.join(&cx.threads[role].clock);
                self.try_flush(poster, cx);
            }
        } else if let Some(issuer) = self.issuers.get_mut(&role) {
            issuer.open -= 1;
            issuer.ends.extend(end);
            self.try_flush(role, cx);
        }
        // A fabric operation ends on its issuer's barrier.
        if let RemoteOperation::Transfer(transfer) = operation
            && let Some((number, count)) = transfer.barrier
        {
            cx.land_on_barrier(role, number, step, count);
            cx.threads.release(cx.threads[role].core);
        }
    }

    fn try_flush(&mut self, role: ThreadId, cx: &mut Context<'_, 'p>) {
        if let Some(issuer) = self.issuers.get_mut(&role).filter(|issuer| issuer.open == 0)
            && std::mem::take(&mut issuer.is_flushing)
        {
            let ends: SmallVec<[_; 4]> = issuer.ends.drain(..).collect();
            cx.threads[role].clock.join(&issuer.known);
            cx.mark(role, ends);
            cx.resume(role);
        }
    }

    /// What a trace says of a request's messages.
    pub fn caption(&mut self, key: RequestId, recorder: &mut Recorder) -> Option<Caption> {
        let Origin { rank, task, step, .. } = self.open[key].origin;
        let (task, trace) = (recorder.index(rank, task), recorder.trace.as_mut()?);
        let label = *self.labels.entry(step.place).or_insert_with(|| {
            trace.labels.push(step.label.clone());
            trace.labels.len() as u32 - 1
        });
        Some(Caption { label, task })
    }

    /// Counts a notification or an engine's completion, and loses it if the model says so.
    pub fn maybe_lose(&mut self, key: RequestId, model: &Model) {
        let request = &mut self.open[key];
        let (rank, count) = (request.origin.rank, &mut self.losable[request.origin.rank as usize]);
        request.is_lost =
            model.inject.lost_completion.iter().any(|lost| (lost.rank, lost.post) == (rank, *count));
        *count += 1;
    }

    /// Gives a request to the fabric. A queue keeps one role's requests in order.
    pub fn dispatch(&mut self, key: RequestId, work: Move, cx: &mut Context<'_, 'p>) {
        let Request { role, start, .. } = self.open[key];
        if let (Carrier::Engine(queue, _), Some(start), Some(journal)) =
            (work.carrier, start, &mut cx.hazards.journal)
        {
            let (request, queues) = (&mut self.open[key], &self.issuers.entry(role).or_default().queues);
            let owner = (request.origin.rank, request.origin.task);
            request.start =
                Some(journal.event(owner, false, queues.get(&queue).copied().into_iter().chain([start])));
            let end = self.mark_end(key, None, cx);
            self.issuers.entry(role).or_default().queues.extend(end.map(|end| (queue, end)));
        } else if self.open[key].end.is_none() {
            self.mark_end(key, None, cx);
        }
        let caption = self.caption(key, &mut cx.env.recorder);
        cx.uncore.with_fabric(cx.env, |fabric, port| fabric.start_move(key, Move { caption, ..work }, port));
    }

    /// Gives a request its end, after its start and after `also`.
    pub fn mark_end(
        &mut self,
        key: RequestId,
        also: impl IntoIterator<Item = EventId>,
        cx: &mut Context<'_, 'p>,
    ) -> Option<EventId> {
        let (request, journal) = (&mut self.open[key], cx.hazards.journal.as_mut()?);
        let owner = (request.origin.rank, request.origin.task);
        request.end =
            Some(journal.event(owner, request.ending != Ending::None, also.into_iter().chain(request.start)));
        request.end
    }

    /// Notes that a request uses a tensor from its start to its end.
    pub fn note_use(&mut self, key: RequestId, site: &Site, how: How, cx: &mut Context<'_, 'p>) {
        let request = &self.open[key];
        if let (Some(journal), Some(life), true) =
            (&mut cx.hazards.journal, request.start.zip(request.end), site.is_tensor())
        {
            journal.touch(life, site, how, true, request.origin.step);
        }
    }

    /// Warns if the model asks for the loss of a request that was never made.
    pub fn report_nothing_lost(&self, model: &Model, diagnostics: &mut Diagnostics) {
        let losable = |rank: u32| self.losable[rank as usize];
        if let Some(lost) = model.inject.lost_completion.iter().find(|lost| lost.post >= losable(lost.rank)) {
            let message = format!(
                "`inject.lost_completion` names post {} of rank {}, which made {}, counted from 0",
                lost.post,
                lost.rank,
                losable(lost.rank)
            );
            diagnostics.push(Diagnostic::warning("nothing_injected", message));
        }
    }
}

fn origin<'p>(role: ThreadId, step: &'p CompiledStep, threads: &Threads<'p>) -> Origin<'p> {
    let block = threads.block_of(role);
    let token = block.cores[threads[role].core.part].token;
    Origin {
        rank: block.rank,
        task: block.task,
        token,
        round: block.call.round,
        kernel: &block.body.kernel,
        step,
    }
}
