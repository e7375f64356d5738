//! Steps that reach other ranks. Each becomes a *post*, which can outlive its kernel.

mod collective;
mod debts;
mod endpoint;
mod journal;
mod signal;
mod stuck;
mod transfer;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use smallvec::SmallVec;

use super::thread::Wait;
use super::{Machine, Reply, ThreadId};
use crate::context::Env;
use crate::context::commands::{Completion, Token};
use crate::device::causes::EventId;

use crate::device::fabric::{Caption, Notice, QueueId, RequestId};
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::trace::{Diagnostic, Interval};
use crate::workload::body::Step;
use crate::workload::body::fabric::{Ending, FabricOp};
use crate::workload::{ProgramError, TaskId};
use journal::Journal;

pub(super) struct Remote<'p> {
    posts: SlotMap<RequestId, Post<'p>>,
    /// For roles that have made posts, until their block ends.
    posters: FxHashMap<ThreadId, Poster>,
    counters: signal::Counters<'p>,
    endpoints: endpoint::Endpoints<'p>,
    /// By rank: how many of its posts could have been lost.
    losable: Vec<u64>,
    labels: FxHashMap<SourceSpan, u32>,
    /// None unless the run is checked.
    journal: Option<Journal>,
}

/// The step that made a post, in terms that outlive its role.
#[derive(Clone, Copy)]
struct Origin<'p> {
    rank: u32,
    task: TaskId,
    token: Token,
    round: u32,
    kernel: &'p str,
    step: &'p Step,
}

struct Post<'p> {
    origin: Origin<'p>,
    role: ThreadId,
    ending: Ending,
    deed: Deed<'p>,
    since: Time,
    /// Whether its role is blocked on it.
    holds_role: bool,
    /// How many deferred conditions it has registered.
    conditions: u32,
    /// Whether its completion is lost, by injection.
    is_lost: bool,
    /// In the journal: where it began, and what whoever sees it complete comes after.
    start: Option<EventId>,
    end: Option<EventId>,
}

enum Deed<'p> {
    Transfer(Box<transfer::Transfer<'p>>),
    Notify(signal::Notification<'p>),
    Wait(signal::Watch<'p>),
    Collective(Box<collective::Part<'p>>),
    Host(endpoint::Pending<'p>),
}

#[derive(Default)]
struct Poster {
    /// Its posts that it did not wait for, and that are not complete.
    open: u32,
    /// The ends of all those since its last `flush`.
    ends: Vec<EventId>,
    is_flushing: bool,
    /// The end of its latest post to each queue.
    queues: FxHashMap<QueueId, EventId>,
    /// Its fabric operations that wait for a `fabric_submit`.
    unsubmitted: Vec<RequestId>,
}

impl<'p> Remote<'p> {
    pub fn new(env: &Env<'p>) -> Remote<'p> {
        Remote {
            posts: SlotMap::default(),
            posters: FxHashMap::default(),
            counters: signal::Counters::default(),
            endpoints: endpoint::Endpoints::default(),
            losable: vec![0; env.program.ranks as usize],
            labels: FxHashMap::default(),
            journal: (env.settings.check && env.program.communicates()).then(Journal::default),
        }
    }

    /// A block has ended.
    #[inline]
    pub fn forget(&mut self, threads: &[ThreadId]) {
        if !self.posters.is_empty() {
            threads.iter().for_each(|thread| drop(self.posters.remove(thread)));
        }
    }
}

impl<'p> Machine<'p> {
    pub(super) fn communicate(
        &mut self,
        role: ThreadId,
        operation: &'p FabricOp,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        match operation {
            FabricOp::Transfer(transfer) => self.transfer(role, transfer, step, env)?,
            FabricOp::Notify(notify) => self.notify(role, notify, step, env)?,
            FabricOp::WaitSignal { counter, at_least, ending } => {
                let at_least = at_least.value(self.variables(role))?;
                self.wait_signal(role, counter, at_least, *ending, step, env)?;
            }
            FabricOp::Flush => {
                self.block_on(role, Wait::Remote, step, env);
                self.remote.posters.entry(role).or_default().is_flushing = true;
                self.try_flush(role, env);
            }
            FabricOp::Collective(collective) => self.collective(role, collective, step, env)?,
            FabricOp::Host(id, call) => self.host_call(role, id, call, step, env)?,
            FabricOp::Endpoint(operation) => self.fabric_operation(role, operation, step, env)?,
            FabricOp::Submit => self.fabric_submit(role, env),
        }
        Ok(())
    }

    fn origin(&self, role: ThreadId, step: &'p Step) -> Origin<'p> {
        let block = self.block_of(role);
        Origin {
            rank: block.rank,
            task: block.task,
            token: block.cores[self.threads[role].part].token,
            round: block.call.round,
            kernel: &block.body.kernel,
            step,
        }
    }

    /// Makes a post, on which the role is blocked until [`Machine::let_go`] or its completion.
    fn open(
        &mut self,
        role: ThreadId,
        step: &'p Step,
        ending: Ending,
        deed: Deed<'p>,
        env: &Env,
    ) -> RequestId {
        let (origin, start) = (self.origin(role, step), self.mark(role, None));
        self.block_on(role, Wait::Remote, step, env);
        if ending != Ending::Sync {
            self.remote.posters.entry(role).or_default().open += 1;
        }
        let post = Post {
            origin,
            role,
            ending,
            deed,
            since: env.clock.now,
            holds_role: true,
            conditions: 0,
            is_lost: false,
            start,
            end: None,
        };
        let key = self.remote.posts.insert(post);
        self.register(key, 1);
        key
    }

    /// Adds to the conditions of a deferred post.
    fn register(&mut self, key: RequestId, conditions: u32) {
        let post = &mut self.remote.posts[key];
        if post.ending == Ending::Deferred {
            let Origin { rank, token, .. } = post.origin;
            post.conditions += conditions;
            self.signals.extend((0..conditions).map(|_| Reply {
                rank,
                token,
                completion: Completion::ConditionDeferred,
            }));
        }
    }

    /// Lets the role go on, unless it waits for the post's completion.
    fn let_go(&mut self, key: RequestId, env: &mut Env<'p>) {
        let post = &mut self.remote.posts[key];
        if post.ending != Ending::Sync && std::mem::take(&mut post.holds_role) {
            let role = post.role;
            self.resume(role, env);
        }
    }

    pub(in crate::device) fn handle_notice(
        &mut self,
        notice: Notice,
        key: RequestId,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let Some(post) = self.remote.posts.get(key) else { return Ok(()) };
        match (notice, &post.deed) {
            (Notice::Accepted, _) => self.let_go(key, env),
            (Notice::Due, Deed::Transfer(_)) => self.let_go(key, env),
            (Notice::Due, _) => self.poll_host(key, env),
            (Notice::Sent, Deed::Transfer(_)) => self.read_source(key)?,
            (Notice::Landed, Deed::Transfer(_)) => self.write_destination(key, env)?,
            (Notice::Sent | Notice::Landed, _) => {}
            (Notice::Complete, &Deed::Notify(notification)) => {
                self.arrive_at_counter(key, notification, env)?;
                self.close(key, env);
            }
            (Notice::Complete, deed) => {
                let (is_collective, rank, start) =
                    (matches!(deed, Deed::Collective(_)), post.origin.rank, post.since);
                if let Some(tally) = env.recorder.tally.as_mut().filter(|_| !is_collective) {
                    tally.communicates(rank, Interval { start, end: env.clock.now });
                }
                if is_collective {
                    self.write_result(key)?;
                } else if self.remote.posts[key].is_lost {
                    return Ok(());
                }
                self.close(key, env);
            }
        }
        Ok(())
    }

    /// Completes a post: whoever waited for it goes on.
    fn close(&mut self, key: RequestId, env: &mut Env<'p>) {
        let Some(Post { origin, role, ending, deed, holds_role, conditions, end, .. }) =
            self.remote.posts.remove(key)
        else {
            return;
        };
        let Origin { rank, token, step, .. } = origin;
        self.signals.extend((0..conditions).map(|_| Reply {
            rank,
            token,
            completion: Completion::ConditionMet,
        }));
        if holds_role {
            self.resume(role, env);
        }
        if ending == Ending::Sync {
            self.mark(role, end);
        } else if let Some(poster) = self.remote.posters.get_mut(&role) {
            poster.open -= 1;
            poster.ends.extend(end);
            self.try_flush(role, env);
        }
        if let Deed::Transfer(transfer) = deed {
            self.complete_on_barrier(role, &transfer, step, env);
        }
    }

    fn try_flush(&mut self, role: ThreadId, env: &mut Env<'p>) {
        if let Some(poster) = self.remote.posters.get_mut(&role).filter(|poster| poster.open == 0)
            && std::mem::take(&mut poster.is_flushing)
        {
            let ends: SmallVec<[_; 4]> = poster.ends.drain(..).collect();
            self.mark(role, ends);
            self.resume(role, env);
        }
    }

    /// What a trace says of a post's messages.
    fn caption(&mut self, key: RequestId, env: &mut Env) -> Option<Caption> {
        let Origin { rank, task, step, .. } = self.remote.posts[key].origin;
        let (task, trace) = (env.recorder.index(rank, task), env.recorder.trace.as_mut()?);
        let label = *self.remote.labels.entry(step.place).or_insert_with(|| {
            trace.labels.push(step.label.clone());
            trace.labels.len() as u32 - 1
        });
        Some(Caption { label, task })
    }

    /// Hands over what the fabric has recorded, at the end of the run.
    pub(in crate::device) fn close_fabric(&mut self, env: &mut Env<'p>) {
        self.report_unsubmitted(env);
        self.report_stale_waits(env);
        let losable = |rank: u32| self.remote.losable[rank as usize];
        if let Some(lost) =
            env.model.inject.lost_completion.iter().find(|lost| lost.post >= losable(lost.rank))
        {
            let message = format!(
                "`inject.lost_completion` names post {} of rank {}, which made {}, counted from 0",
                lost.post,
                lost.rank,
                losable(lost.rank)
            );
            env.diagnostics.push(Diagnostic::warning("nothing_injected", message));
        }
    }
}
