//! Posts that never complete: who waits, for what, and who still owes it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::endpoint::Endpoints;
use super::signal::{Watch, address};
use super::{Deed, Origin, Post};
use crate::graph;
use crate::scenario::body::fabric::{Ending, FabricOp};
use crate::scenario::body::{Operation, Role, Walker};
use crate::scenario::{Durations, Op, TaskId};
use crate::sim::core::Machine;
use crate::sim::core::thread::State;
use crate::sim::fabric::{PostKey, name_ranks};
use crate::sim::runtime::Runtime;
use crate::sim::world::Env;
use crate::trace::Diagnostic;

const MAX_HANGS: usize = 64;
const MAX_NAMED: usize = 3;
/// How many steps of unfinished kernels are looked through for the signals that they would send.
const MAX_STEPS: u64 = 1 << 24;

/// A signal that has not come.
struct Debt {
    rank: u32,
    task: TaskId,
    /// `never_dispatched`, `blocked` or `lost`.
    cause: &'static str,
    /// What its task is doing, with the task's name.
    story: String,
}

/// By the address of each counter that is waited for: each rank's first debt.
type Debts = BTreeMap<(u32, u64, u64), BTreeMap<u32, Debt>>;

impl Origin<'_> {
    /// Leads a message in which "it" is this post's task with the task's name, and adds the place.
    pub(super) fn locate(&self, diagnostic: Diagnostic, env: &Env) -> Diagnostic {
        let Origin { rank, task, kernel, step, .. } = *self;
        let diagnostic =
            diagnostic.reworded(|message| format!("rank {rank}, task {task} (`{kernel}`): {message}"));
        let diagnostic = diagnostic.with("rank", rank).with("task", task.to_string()).with("kernel", kernel);
        diagnostic.with("place", env.program.places.describe(step.place))
    }
}

impl<'p> Machine<'p> {
    /// Once nothing more can happen: what each rank's posts wait for.
    pub(in crate::sim) fn stuck_posts(&mut self, ranks: &[Runtime], env: &Env<'p>) -> Vec<Diagnostic> {
        let mut hangs = self.remote.fabric.collectives.unmatched(env.program);
        let debts = self.debts(ranks, env);
        for key in self.remote.posts.keys().collect::<Vec<_>>() {
            let post = &self.remote.posts[key];
            let why = match post.deed {
                Deed::Wait(watch) => self.explain_wait(post, watch, &debts[&address(&watch.site)]),
                Deed::Host(pending) => self.explain_host(post.origin.rank, pending, env),
                Deed::Transfer(_)
                    if post.is_lost
                        && (post.ending != Ending::None || self.threads.contains_key(post.role)) =>
                {
                    let message =
                        format!("it {}: the data has landed, and the completion was lost", waits(post));
                    Diagnostic::error("lost_completion", message).with("fix", "drop `inject.lost_completion`")
                }
                _ => continue,
            };
            hangs.push((key, why));
        }
        let place = |hang: &(PostKey, _)| {
            let origin = self.remote.posts[hang.0].origin;
            (origin.rank, origin.step.place)
        };
        hangs.sort_by_key(|hang| (place(hang), self.remote.posts[hang.0].since));
        hangs.dedup_by_key(|hang| place(hang));
        // Those that wait for a rank that itself waits are only consequences.
        hangs.sort_by_key(|hang| hang.1.kind() == "sender_blocked");
        let located = hangs.into_iter().map(|(key, why)| self.remote.posts[key].origin.locate(why, env));
        located.take(MAX_HANGS).collect()
    }

    fn explain_wait(
        &self,
        post: &Post,
        Watch { counter, site, at_least }: Watch,
        debts: &BTreeMap<u32, Debt>,
    ) -> Diagnostic {
        let (counter, name) = (&self.remote.counters.all[counter], format!("{}{}", site.name, site.view));
        let heard: Vec<_> = counter.senders.keys().copied().collect();
        let heard = if heard.is_empty() {
            "no rank has signalled".to_owned()
        } else {
            format!("signals came from {}", name_ranks(&heard))
        };
        let mut debts: Vec<_> = debts.values().collect();
        debts.sort_by_key(|debt| {
            ["lost", "never_dispatched", "blocked"].iter().position(|&cause| cause == debt.cause)
        });
        let mut stories: Vec<_> = debts
            .iter()
            .take(MAX_NAMED)
            .map(|debt| format!("rank {} owes a signal: {}", debt.rank, debt.story))
            .collect();
        let mut others: Vec<_> = debts.iter().skip(MAX_NAMED).map(|debt| debt.rank).collect();
        others.sort_unstable();
        stories.extend((!others.is_empty()).then(|| format!("so also {}", name_ranks(&others))));
        let (kind, fix) = match debts.first().map(|debt| debt.cause) {
            Some("lost") => ("lost_signal", "drop `inject.lost_completion`"),
            Some("blocked") => ("sender_blocked", "signal before waiting, or mend what the sender waits for"),
            Some(_) => ("sender_not_dispatched", "let the sender run without depending on a task that waits"),
            None => {
                stories.push("no unfinished task is known to send another".to_owned());
                (
                    "missing_signal",
                    "signal from every rank that is counted, those with no data too, or lower `at_least`",
                )
            }
        };
        let value = counter.value().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let message = format!(
            "it {} until `{name}` is at least {at_least}, and it is {value}; {heard}; {}",
            waits(post),
            stories.join("; ")
        );
        let owed = debts
            .iter()
            .map(|debt| json!({ "rank": debt.rank, "task": debt.task.to_string(), "cause": debt.cause }));
        let hang = Diagnostic::error(kind, message)
            .with("counter", name)
            .with("expected", at_least)
            .with("observed", value);
        let state = if post.holds_role { "running" } else { "deferred" };
        hang.with("state", state).with("owed", owed.collect::<Value>()).with("fix", fix)
    }

    /// Looks through what is left of every kernel for signals to the counters that are waited for.
    fn debts(&mut self, ranks: &[Runtime], env: &Env<'p>) -> Debts {
        let mut search = Search {
            debts: Debts::new(),
            steps: MAX_STEPS,
            ranks: env.program.ranks,
            endpoints: &mut self.remote.endpoints,
        };
        for post in self.remote.posts.values() {
            let Deed::Wait(watch) = post.deed else { continue };
            let lost = self.remote.counters.all[watch.counter].lost.iter().map(
                |&Origin { rank, task, kernel, .. }| {
                    (
                        rank,
                        Debt {
                            rank,
                            task,
                            cause: "lost",
                            story: format!("{task} (`{kernel}`) sent it, and it was lost"),
                        },
                    )
                },
            );
            search.debts.insert(address(&watch.site), lost.collect());
        }
        if search.debts.is_empty() {
            return search.debts;
        }
        for thread in self.threads.values() {
            let (Some(lane), State::Blocked(blocked)) = (&thread.lane, thread.state) else { continue };
            let block = &self.blocks[thread.block];
            let (rank, task, place) = (block.rank, block.task, env.program.places.trail(blocked.step.place));
            let story = || {
                format!(
                    "{task} (`{}`) is itself blocked in `{}`, at {place}",
                    block.body.kernel, blocked.step.label
                )
            };
            search.through(lane.role, lane.walker.clone(), rank, || Debt {
                rank,
                task,
                cause: "blocked",
                story: story(),
            });
        }
        for (rank, runtime) in (0..).zip(ranks).filter(|(_, runtime)| !runtime.is_done()) {
            // A fault further on in the program is not this run's story.
            let _ = graph::walk(env.program, rank, |step| {
                let (Op::Submit, Durations::Body(call)) = (step.op, &step.submit.durations) else {
                    return Ok(());
                };
                let (body, task) = (&env.program.bodies[call.body as usize], step.submit.id);
                let Some((first, standing)) =
                    body.communicates.then(|| runtime.undispatched(task, step.index, env)).flatten()
                else {
                    return Ok(());
                };
                let story = || format!("{task} (`{}`) was never dispatched, as it {standing}", body.kernel);
                for (block, role) in
                    (first..call.blocks).flat_map(|block| body.roles.iter().map(move |role| (block, role)))
                {
                    for lane in 0..role.lanes * role.parts.count() {
                        let debt = || Debt { rank, task, cause: "never_dispatched", story: story() };
                        search.through(role, body.walker(call, rank, block, lane), rank, debt);
                    }
                }
                Ok(())
            });
        }
        search.debts
    }

    /// Reports fabric operations whose role has stopped with no `fabric_submit` after them.
    pub(super) fn report_unsubmitted(&self, env: &mut Env) {
        let has_stopped = |role| {
            self.threads.get(role).is_some_and(|thread| match thread.state {
                State::Blocked(blocked) => !matches!(blocked.step.operation, Operation::Fabric(_)),
                State::Ready => env.diagnostics.last().is_some_and(|last| last.kind() == "barrier_timeout"),
                state => matches!(state, State::Idle),
            })
        };
        let is_unsubmitted = |(key, post): &(PostKey, &Post)| {
            has_stopped(post.role)
                && self.remote.posters.get(&post.role).is_some_and(|poster| poster.unsubmitted.contains(key))
        };
        if let Some((_, Post { origin, .. })) = self.remote.posts.iter().find(is_unsubmitted) {
            let message = format!("its `{}` is never submitted, so it never completes", origin.step.label);
            let fault = Diagnostic::error("fabric_not_submitted", message)
                .with("fix", "add a `fabric_submit` before the barrier's `arrive`");
            env.diagnostics.insert(0, origin.locate(fault, env));
        }
    }
}

/// What a post's task is doing, to follow "it".
fn waits(post: &Post) -> String {
    match post.ending {
        Ending::Deferred => format!("defers its completion on `{}`", post.origin.step.label),
        _ => format!("holds its core for `{}`", post.origin.step.label),
    }
}

struct Search<'a, 'p> {
    debts: Debts,
    /// How many more steps it may take.
    steps: u64,
    ranks: u32,
    endpoints: &'a mut Endpoints<'p>,
}

impl Search<'_, '_> {
    /// Walks the rest of one lane, without running it.
    fn through(&mut self, role: &Role, mut walker: Walker, rank: u32, debt: impl Fn() -> Debt) {
        while let (1.., Ok(Some(step))) = (self.steps, walker.next(&role.code)) {
            self.steps -= 1;
            walker.worked();
            let Operation::Fabric(operation) = &step.operation else { continue };
            for counter in self.signalled(operation, rank, &walker.variables).unwrap_or_default() {
                if let Some(debts) = self.debts.get_mut(&counter) {
                    debts.entry(rank).or_insert_with(&debt);
                }
            }
        }
    }

    fn signalled(
        &mut self,
        operation: &FabricOp,
        rank: u32,
        variables: &[i64],
    ) -> Option<Vec<(u32, u64, u64)>> {
        match operation {
            FabricOp::Notify(notify) if notify.value.value(variables).ok()? > 0 => {
                let view = notify.counter.view(variables).ok()?;
                Some(vec![(
                    notify.via.peer(rank, self.ranks, variables).ok()?,
                    view.buffer,
                    view.extent().start,
                )])
            }
            FabricOp::Endpoint(operation) => self.endpoints.signalled(rank, operation, variables),
            _ => None,
        }
    }
}
