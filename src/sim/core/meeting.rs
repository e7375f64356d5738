//! `sync`: barriers at which a role's lanes, a block's roles or a task's blocks all meet.

use super::clock::Clock;
use super::thread::Wait;
use super::{Event, Machine, ThreadId};
use crate::engine::Time;
use crate::scenario::body::{Reach, Step};
use crate::sim::world::Env;
use crate::trace::{CoreKind, Diagnostic, Shape};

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
        let end = env.now + cost.map_or(Time::ZERO, |cost| env.meter.pay(cost));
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
            let warning = Diagnostic::warning(KIND, message)
                .with("fix", "give the `submit` step `\"sync_start\": true`");
            env.diagnostics.push(self.located(id, step, warning, env));
        }
    }

    /// Why a meeting never happens.
    pub(super) fn explain_meeting(&mut self, id: ThreadId, reach: Reach, env: &Env) -> Diagnostic {
        let at = self.find_meeting(id, reach);
        let (arrived, expected) =
            (self.task_of(id).meetings[at].1.arrived.len() as u64, self.invited(id, reach, env));
        let (blocks, places) = (u64::from(self.block_of(id).call.blocks), self.places(id, env));
        let (cause, fix) = match reach {
            Reach::Device if blocks != places => (
                format!(": it needs a block on each of {places} cores, and the task has {blocks} blocks"),
                format!("submit {places} blocks with `sync_start`, or use `\"sync\": \"task\"`"),
            ),
            Reach::Task if blocks > places => (
                format!(": only {places} of the task's {blocks} blocks can run at once"),
                format!("submit at most {places} blocks, with `sync_start`"),
            ),
            Reach::Task | Reach::Device if !self.block_of(id).call.sync_start => (
                String::new(),
                "give the task `sync_start`, and every lane the same number of `sync` steps".to_owned(),
            ),
            _ => (String::new(), "give every lane the same number of `sync` steps".to_owned()),
        };
        let message = format!("it waits at a `sync` that has {arrived} of {expected} arrivals{cause}");
        Diagnostic::error("sync_deadlock", message)
            .with("expected", expected)
            .with("observed", arrived)
            .with("fix", fix)
    }
}
