//! `sync`: barriers at which a role's lanes, a block's roles or a task's blocks all meet.

use super::clock::Clock;
use super::stuck::Blame;
use super::thread::Wait;
use super::{Event, Machine, ThreadId};
use crate::context::Env;
use crate::engine::Time;
use crate::engine::units::counted;
use crate::trace::{CoreKind, Diagnostic, Shape};
use crate::workload::body::{Operation, Reach, Step};

const SYNC_START: &str = "give the `submit` step `\"sync_start\": true`";

#[derive(Default)]
pub(super) struct Meeting {
    arrived: Vec<ThreadId>,
    known: Clock,
}

impl<'p> Machine<'p> {
    pub(super) fn meet(&mut self, id: ThreadId, reach: Reach, step: &'p Step, env: &mut Env<'p>) {
        let (expected, clock) = (self.invited(id, reach, env), self.threads[id].clock.clone());
        let spans_blocks = matches!(reach, Reach::Task | Reach::Device);
        let call = &self.block_of(id).call;
        if spans_blocks && call.blocks > 1 && !call.sync_start {
            self.warn_of_waves(id, step, env);
        }
        self.block_on(id, Wait::Meeting(reach), step, env);
        let at = self.find_meeting(id, reach);
        let meetings = &mut self.task_of(id).meetings;
        meetings[at].1.arrived.push(id);
        meetings[at].1.known.join(&clock);
        if (meetings[at].1.arrived.len() as u64) < expected {
            return;
        }
        let Meeting { arrived, known } = meetings.swap_remove(at).1;
        let cost = if spans_blocks { env.model.sync.device } else { env.model.sync.block };
        let end = env.clock.now + cost.map_or(Time::ZERO, |cost| env.meter.pay(cost));
        for thread in arrived {
            self.threads[thread].clock.join(&known);
            self.schedule(end, Event::Wake(thread));
        }
    }

    fn find_meeting(&mut self, id: ThreadId, reach: Reach) -> usize {
        let (block, part) = (self.block_of(id).number, self.threads[id].part);
        let key = match reach {
            Reach::Role => (reach, block, self.lane(id).index * 3 + part),
            Reach::Block => (reach, block, 0),
            Reach::Task | Reach::Device => (reach, 0, 0),
        };
        let meetings = &mut self.task_of(id).meetings;
        meetings.iter().position(|meeting| meeting.0 == key).unwrap_or_else(|| {
            meetings.push((key, Meeting::default()));
            meetings.len() - 1
        })
    }

    /// How many blocks of a thread's kernel the device can run at once.
    fn places(&self, id: ThreadId, env: &Env) -> u64 {
        let is_vector = self.block_of(id).body.parts.shape() == Shape::Aiv;
        env.model.layout(1).count(if is_vector { CoreKind::Aiv } else { CoreKind::Aic }).into()
    }

    /// How many lanes a meeting waits for.
    fn invited(&mut self, id: ThreadId, reach: Reach, env: &Env) -> u64 {
        let lanes = u64::from(self.block_of(id).body.lanes());
        match reach {
            Reach::Role => self.lane(id).role.lanes.into(),
            Reach::Block => lanes,
            Reach::Task => lanes * u64::from(self.block_of(id).call.blocks),
            Reach::Device => lanes * self.places(id, env),
        }
    }

    fn warn_of_waves(&mut self, id: ThreadId, step: &'p Step, env: &mut Env<'p>) {
        const KIND: &str = "sync_without_sync_start";
        if self.is_news(KIND, step, step) {
            let message = "it waits for other blocks, and its task has no `sync_start`; they may start in waves, so finishing depends on the schedule";
            let places = self.places(id, env);
            let most = match u64::from(self.block_of(id).call.blocks) > places {
                true => format!(", and at most {places} blocks"),
                false => String::new(),
            };
            let warning = Diagnostic::warning(KIND, message).with("fix", format!("{SYNC_START}{most}"));
            env.diagnostics.push(self.located(id, step, warning, env));
        }
    }

    /// A lane that is blocked elsewhere, and would go on to the meeting at which `id` waits.
    fn latecomer(&self, id: ThreadId, reach: Reach, arrived: &[ThreadId]) -> Option<ThreadId> {
        let (thread, block) = (&self.threads[id], self.block_of(id));
        let role =
            |id: ThreadId| self.threads[id].lane.as_ref().map(|lane| (lane.index, self.threads[id].part));
        let blocks: Vec<_> = match reach {
            Reach::Role | Reach::Block => vec![&self.blocks[thread.block]],
            Reach::Task | Reach::Device => self
                .blocks
                .values()
                .filter(|other| (other.rank, other.task) == (block.rank, block.task))
                .collect(),
        };
        let invited = blocks.iter().flat_map(|block| block.threads.iter().copied());
        let mut absent = invited
            .filter(|&other| (reach != Reach::Role || role(other) == role(id)) && !arrived.contains(&other));
        let is_meeting =
            |operation: &Operation, _: &[i64]| matches!(operation, Operation::Sync(other) if *other == reach);
        absent.find(|&other| self.would_reach(other, is_meeting))
    }

    /// Why a meeting never happens.
    pub(super) fn explain_meeting(&mut self, id: ThreadId, reach: Reach, env: &Env) -> (Blame, Diagnostic) {
        let at = self.find_meeting(id, reach);
        let (arrived, expected) =
            (self.task_of(id).meetings[at].1.arrived.clone(), self.invited(id, reach, env));
        let (blocks, places) = (u64::from(self.block_of(id).call.blocks), self.places(id, env));
        let unlaunched = match reach {
            Reach::Role => 0,
            Reach::Block => u32::from(!self.block_of(id).is_launched()),
            Reach::Task | Reach::Device => self.unlaunched_blocks(id),
        };
        let (blame, cause, fix) = match reach {
            Reach::Device if blocks < places => (
                Blame::Count,
                format!(": it needs a block on each of {places} cores, and the task has {blocks} blocks"),
                format!("submit {places} blocks with `sync_start`, or use `\"sync\": \"task\"`"),
            ),
            Reach::Task | Reach::Device if blocks > places => (
                Blame::Count,
                format!(": only {places} of the task's {blocks} blocks can run at once"),
                format!(
                    "submit {}{places} blocks, with `sync_start`",
                    if reach == Reach::Task { "at most " } else { "" }
                ),
            ),
            _ if unlaunched > 0 => (
                Blame::Orphan,
                format!(
                    ": {} of the task cannot start, as other blocks hold the cores",
                    counted(unlaunched.into(), "block")
                ),
                SYNC_START.to_owned(),
            ),
            _ => match self.latecomer(id, reach, &arrived) {
                Some(late) => (
                    Blame::Bystander,
                    format!(": {}", self.held_up(id, late, "come", env)),
                    "mend that wait, or move it after the `sync`".to_owned(),
                ),
                None => (
                    Blame::Orphan,
                    ", and no other lane has such a step left".to_owned(),
                    "give every lane the same number of `sync` steps".to_owned(),
                ),
            },
        };
        let message =
            format!("it waits at a `sync` that has {} of {expected} arrivals{cause}", arrived.len());
        let hang = Diagnostic::error("sync_deadlock", message).with("expected", expected);
        (blame, hang.with("observed", arrived.len()).with("fix", fix))
    }
}
