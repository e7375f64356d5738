//! The orchestrator thread: it runs the program, opens and closes scopes, and waits when it must.

use super::SimplerRuntime;
use super::task::{State, TaskList};
use super::thread::Thread;
use crate::context::Env;
use crate::engine::{Stream, Time};
use crate::trace::{self, Phase, PhaseKind, RINGS, RingLevel};
use crate::workload::graph::TensorMap;
use crate::workload::{Cursor, Op, ProgramError, TaskId};

const MAX_SCOPE_DEPTH: usize = 64;
/// How long a stuck orchestrator waits before it asks for the exact watermark.
const REQUEST_AFTER: Time = Time::from_us(10_000);
/// When the real runtime gives up on a ring, and on a scalar access.
const RING_TIMEOUT: Time = Time::from_us(500_000);
const TENSOR_TIMEOUT: Time = Time::from_us(15_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Fetch,
    /// The three parts of a submit that can block.
    Admit,
    Record,
    Wire,
    Access {
        write: bool,
    },
    /// The innermost scope's tasks are being let go.
    Close,
    /// `host_build_graph` is starting the device.
    Boot,
    /// The program has ended, and a further round waits for this one's tasks.
    RoundOver,
    Ended,
}

/// What the orchestrator can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    Window,
    Heap,
    DepPool,
    SpillPool,
    TensorMap,
}

/// What came of one stage.
pub(super) enum Turn {
    Spent(Time),
    /// Nothing happened, and the stage is still to run.
    Again,
    Short(Resource),
    /// It waits for tasks to complete.
    Waits,
    Stop,
}

#[derive(Clone, Copy)]
pub(super) struct Stall {
    /// None while it waits for tasks.
    pub on: Option<Resource>,
    since: Time,
    /// When the watermark last moved during it.
    moved: Time,
    /// The ring's oldest task and its kernel, when it began.
    head: Option<(TaskId, u32)>,
}

pub(super) struct OpenScope {
    pub index: u32,
    pub manual: bool,
    /// Where its tasks start in [`Orchestrator::held`].
    pub first: usize,
    pub took: RingLevel,
    pub peak: RingLevel,
    stalled: Time,
}

pub(super) struct Orchestrator<'a> {
    pub cursor: Cursor<'a>,
    pub stage: Stage,
    pub stall: Option<Stall>,
    pub tensor_map: TensorMap,
    pub scopes: Vec<OpenScope>,
    /// The tasks of the open scopes, oldest first.
    pub held: Vec<TaskId>,
    /// The ring that the innermost one uses.
    ring: u8,
    /// Whether a watermark has moved since the tensor map last freed entries.
    pub may_retire: bool,
    /// When the submit in hand began.
    pub began: Time,
    /// How many of its producers were not consumed when it got its slot.
    pub live_edges: usize,
    /// Its producers, which it holds while it waits for a pool or the tensor map.
    pub claimed: TaskList,
    /// How many entries it asks of a dependency pool that has once been too short.
    pub pool_demand: Option<u32>,
    pub submitted: u32,
    /// For each kernel, whether it has been submitted before.
    pub is_warm: Vec<bool>,
    /// Draws kernel times in program order, so that every schedule of one seed sees the same.
    pub noise: Option<Box<Stream>>,
}

impl<'a> Orchestrator<'a> {
    pub fn new(env: &Env<'a>, rank: u32) -> Orchestrator<'a> {
        let seed = env.settings.seed.filter(|_| env.model.noise.kernel > 0.0);
        let mut orchestrator = Orchestrator {
            cursor: Cursor::new(env.program, rank),
            stage: Stage::Fetch,
            stall: None,
            tensor_map: TensorMap::default(),
            scopes: Vec::new(),
            held: Vec::new(),
            ring: 0,
            may_retire: false,
            began: Time::ZERO,
            live_edges: 0,
            claimed: TaskList::new(),
            pool_demand: None,
            submitted: 0,
            is_warm: vec![false; env.program.kernels.len()],
            noise: seed.map(|seed| Box::new(Stream::named(seed, "kernels", rank.into()))),
        };
        orchestrator.open(0, false);
        orchestrator
    }

    pub fn has_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    /// The innermost open scope. The program's own is open while it runs.
    #[inline]
    pub fn scope(&mut self) -> &mut OpenScope {
        self.scopes.last_mut().expect("a running program has a scope")
    }

    fn open(&mut self, index: u32, manual: bool) {
        let (first, none) = (self.held.len(), RingLevel::default());
        self.scopes.push(OpenScope { index, manual, first, took: none, peak: none, stalled: Time::ZERO });
    }
}

impl<'a> SimplerRuntime<'a> {
    /// Takes the orchestrator's turns until one of them ends later than now, and returns when.
    #[inline(never)]
    pub(super) fn orchestrate(&mut self, env: &mut Env<'a>) -> Result<Time, ProgramError> {
        // A submit's stages come in a row, as tests are cheaper than a jump for each.
        let wake = loop {
            if self.orchestrator.stage == Stage::Wire
                && let turn = self.wire(env)
                && let Some(wake) = self.end_turn(turn, env)
            {
                break wake;
            }
            if self.orchestrator.stage == Stage::Fetch
                && let turn = self.fetch(env)?
                && let Some(wake) = self.end_turn(turn, env)
            {
                break wake;
            }
            if self.orchestrator.stage == Stage::Admit
                && let turn = self.admit(env)
                && let Some(wake) = self.end_turn(turn, env)
            {
                break wake;
            }
            let turn = match self.orchestrator.stage {
                Stage::Record => self.record(env),
                _ => self.between_submits(env),
            };
            if let Some(wake) = self.end_turn(turn, env) {
                break wake;
            }
        };
        Ok(wake)
    }

    #[inline(never)]
    fn between_submits(&mut self, env: &mut Env) -> Turn {
        match self.orchestrator.stage {
            Stage::Access { write } => self.access(write, env),
            Stage::Close => self.close_scope(env),
            Stage::Boot => self.boot(env),
            Stage::RoundOver => self.next_round(env),
            Stage::Ended => Turn::Stop,
            Stage::Fetch | Stage::Admit | Stage::Record | Stage::Wire => Turn::Again,
        }
    }

    /// When the next turn comes; none for at once.
    #[inline(always)]
    fn end_turn(&mut self, turn: Turn, env: &mut Env) -> Option<Time> {
        match turn {
            Turn::Spent(cost) => {
                if self.orchestrator.stall.is_some() {
                    self.end_stall(env);
                }
                (cost > Time::ZERO).then(|| env.clock.now + cost)
            }
            Turn::Again => None,
            Turn::Short(resource) => self.run_short(resource, env),
            Turn::Waits => {
                let stall = Stall { on: None, since: env.clock.now, moved: env.clock.now, head: None };
                self.orchestrator.stall.get_or_insert(stall);
                Some(Time::NEVER)
            }
            Turn::Stop => Some(Time::NEVER),
        }
    }

    /// The ring that the innermost scope uses.
    #[inline(always)]
    pub(super) fn current_ring(&self) -> usize {
        usize::from(self.orchestrator.ring) % RINGS
    }

    fn choose_ring(&mut self) {
        let depth = if self.on_host { 0 } else { self.orchestrator.scopes.len().saturating_sub(1) };
        self.orchestrator.ring = depth.min(RINGS - 1) as u8;
    }

    #[inline(always)]
    fn fetch(&mut self, env: &mut Env<'a>) -> Result<Turn, ProgramError> {
        self.orchestrator.began = env.clock.now;
        self.orchestrator.stage = match self.orchestrator.cursor.next()? {
            Some(Op::Submit) if self.validate(env) => Stage::Admit,
            Some(Op::Submit) => return Ok(Turn::Stop),
            Some(Op::Open(index)) => return Ok(self.open_scope(index, env)),
            Some(Op::Delay(time)) => return Ok(Turn::Spent(time)),
            Some(Op::Abort(message, place)) => {
                return Ok(self.refuse(
                    "explicit_orch_fatal",
                    &format!("the program aborted: {message}"),
                    place,
                    env,
                ));
            }
            Some(Op::Access { write }) => {
                self.orchestrator.tensor_map.add_writers(&mut self.orchestrator.cursor.submit);
                Stage::Access { write }
            }
            Some(Op::Close) | None => {
                self.orchestrator.stage = Stage::Close;
                let tasks = if self.on_host { 0 } else { self.orchestrator.scope().took.tasks };
                return Ok(Turn::Spent(env.meter.pay_each(env.model.orchestrator.scope_end, tasks.into())));
            }
        };
        Ok(Turn::Spent(Time::ZERO))
    }

    fn open_scope(&mut self, index: u32, env: &mut Env) -> Turn {
        let scope = &env.program.scopes[index as usize];
        if self.orchestrator.scopes.len() == MAX_SCOPE_DEPTH {
            return self.refuse(
                "invalid_args",
                &format!("scopes nest at most {MAX_SCOPE_DEPTH} deep, the program's own included"),
                scope.place,
                env,
            );
        } else if self.orchestrator.scope().manual && !scope.manual {
            return self.refuse(
                "invalid_args",
                "a scope inside a manual one must be manual too",
                scope.place,
                env,
            );
        }
        self.orchestrator.open(index, scope.manual);
        self.choose_ring();
        Turn::Spent(Time::ZERO)
    }

    fn close_scope(&mut self, env: &mut Env) -> Turn {
        let (ring, first) = (self.current_ring(), self.orchestrator.scope().first);
        self.record_scope(env);
        if !self.on_host {
            for &task in &self.orchestrator.held[first..] {
                // The ring is the same for all, and saying so saves looking it up.
                let task = &mut self.tasks[TaskId::new(ring, task.local())];
                (task.in_open_scope, task.pins) = (false, task.pins - 1);
            }
            self.orchestrator.held.truncate(first);
            self.reclaim(ring, env);
        }
        if !self.orchestrator.scopes.is_empty() {
            self.orchestrator.stage = Stage::Fetch;
            return Turn::Spent(Time::ZERO);
        }
        env.recorder.orchestrated(env.clock.now);
        if self.on_host { self.upload(env) } else { self.end_round(env) }
    }

    /// Pops the innermost scope into the record.
    fn record_scope(&mut self, env: &mut Env) {
        if let Some(OpenScope { index, took, peak, stalled, .. }) = self.orchestrator.scopes.pop()
            && env.recorder.trace.is_some()
        {
            let (rank, ring) = (self.rank, self.orchestrator.ring);
            env.recorder.scope(
                index,
                trace::Scope { rank, ring, most: took, peak, stalled, ..trace::Scope::default() },
            );
        }
        self.choose_ring();
    }

    pub(super) fn record_open_scopes(&mut self, env: &mut Env) {
        while !self.orchestrator.scopes.is_empty() {
            env.recorder.orchestrated(env.clock.now);
            self.record_scope(env);
        }
    }

    /// Lets paused threads go, now that the whole program is submitted.
    pub(super) fn end_round(&mut self, env: &Env) -> Turn {
        self.paused = false;
        self.version += 1;
        let is_last = self.orchestrator.cursor.round() + 1 == env.program.rounds;
        self.orchestrator.stage = if is_last { Stage::Ended } else { Stage::RoundOver };
        Turn::Spent(Time::ZERO)
    }

    fn next_round(&mut self, env: &mut Env) -> Turn {
        if self.unfinished > 0 {
            return Turn::Waits;
        }
        self.forget_round(env);
        self.paused = self.on_host || env.model.runtime.serial;
        let orchestrator = &mut self.orchestrator;
        orchestrator.cursor.next_round();
        orchestrator.open(0, false);
        (orchestrator.stage, orchestrator.stall) = (Stage::Fetch, None);
        Turn::Spent(Time::ZERO)
    }

    /// Empties the rings, as the runtime does before each launch.
    fn forget_round(&mut self, env: &mut Env) {
        self.tasks.clear();
        self.threads.iter_mut().for_each(Thread::forget_holds);
        self.orchestrator.tensor_map = TensorMap::default();
        for (index, ring) in self.rings.iter_mut().enumerate() {
            let was_in_use = ring.level().tasks > 0;
            ring.reset(env.model, index);
            if was_in_use {
                env.recorder.level(self.rank, index, ring.level(), env.clock.now);
            }
        }
    }

    /// The first task that keeps a scalar access waiting.
    pub(super) fn access_blocker(&self, write: bool) -> Option<TaskId> {
        let is_settled = |id| {
            self.tasks
                .get(id)
                .is_none_or(|task| task.state == State::Completed && (!write || task.holds() == 0))
        };
        self.orchestrator.cursor.submit.deps.iter().map(|dep| dep.producer).find(|&id| !is_settled(id))
    }

    fn access(&mut self, write: bool, env: &mut Env) -> Turn {
        if self.access_blocker(write).is_some() {
            return Turn::Waits;
        }
        self.orchestrator.stage = Stage::Fetch;
        Turn::Spent(if self.on_host { Time::ZERO } else { env.meter.pay(env.model.orchestrator.scalar) })
    }

    /// Blocks on a full ring, or fails if it can never drain. Returns when to look again unasked,
    /// or none to look again at once.
    #[inline(never)]
    fn run_short(&mut self, resource: Resource, env: &mut Env) -> Option<Time> {
        if self.orchestrator.stall.is_some_and(|stall| stall.on != Some(resource)) {
            self.end_stall(env);
        }
        if self.orchestrator.stage != Stage::Admit {
            self.claim_producers();
        }
        let ring = self.current_ring();
        let head = self.tasks.head(ring).map(|(id, task)| (id, task.kernel));
        let stall = *self.orchestrator.stall.get_or_insert(Stall {
            on: Some(resource),
            since: env.clock.now,
            moved: env.clock.now,
            head,
        });
        let rings = if resource == Resource::TensorMap { 0..RINGS } else { ring..ring + 1 };
        if rings.clone().any(|ring| self.rings[ring].lags()) {
            if env.clock.now < stall.moved + REQUEST_AFTER {
                return Some(stall.moved + REQUEST_AFTER);
            }
            rings.for_each(|ring| self.publish(ring, env));
            return None;
        }
        if rings.into_iter().all(|ring| self.tasks.head(ring).is_none_or(|(_, head)| head.in_open_scope)) {
            let diagnostic = self.diagnose_capacity(resource, env);
            env.diagnostics.halt(diagnostic);
        }
        Some(Time::NEVER)
    }

    #[inline(never)]
    fn end_stall(&mut self, env: &mut Env) {
        let Some(stall) = self.orchestrator.stall.take() else { return };
        let ring = self.current_ring() as u32;
        let phase = |kind| Phase {
            rank: self.rank,
            thread: None,
            kind,
            start: stall.since,
            end: env.clock.now,
            count: ring,
        };
        let kind = match stall.on {
            Some(Resource::Window) => PhaseKind::WindowStall,
            Some(Resource::Heap) => PhaseKind::HeapStall,
            Some(Resource::DepPool | Resource::SpillPool) => PhaseKind::PoolStall,
            Some(Resource::TensorMap) => PhaseKind::TensorMapStall,
            None => {
                env.recorder.scalar_wait(phase(PhaseKind::ScalarWait));
                return self.check_patience(env.clock.now - stall.since, TENSOR_TIMEOUT, "for a tensor", env);
            }
        };
        let head = || stall.head.map(|(id, kernel)| (id, env.program.kernels[kernel as usize].name.clone()));
        env.recorder.stall(phase(kind), head);
        self.orchestrator.scope().stalled += env.clock.now - stall.since;
    }

    /// Frees a ring's consumed tasks from its old end.
    #[inline(always)]
    pub(super) fn reclaim(&mut self, ring: usize, env: &mut Env) {
        if self.tasks.head(ring).is_some_and(|(_, task)| task.is_consumed()) {
            self.advance_watermark(ring, env);
        }
    }

    #[inline(never)]
    fn advance_watermark(&mut self, ring: usize, env: &mut Env) {
        while let Some(task) = self.tasks.reclaim(ring) {
            self.rings[ring].reclaim(task);
        }
        if self.rings[ring].is_due() {
            self.publish(ring, env);
        }
        if self.orchestrator.stall.is_some_and(|stall| stall.on.is_some()) {
            env.clock.agenda.set(self.orchestrator_actor(), env.clock.now);
        }
    }

    fn publish(&mut self, ring: usize, env: &mut Env) {
        self.rings[ring].publish();
        self.orchestrator.may_retire = true;
        env.recorder.level(self.rank, ring, self.rings[ring].level(), env.clock.now);
        let current = self.current_ring();
        let waits_here = |stall: &&mut Stall| {
            stall.on == Some(Resource::TensorMap) || (stall.on.is_some() && ring == current)
        };
        if let Some(stall) = self.orchestrator.stall.as_mut().filter(waits_here) {
            let waited = env.clock.now - std::mem::replace(&mut stall.moved, env.clock.now);
            self.check_patience(waited, RING_TIMEOUT, "for a ring to drain", env);
        }
    }

    /// Wakes an orchestrator that waits for tasks, since one has completed or been released.
    #[inline]
    pub(super) fn notify_orchestrator(&self, env: &mut Env) {
        if self.orchestrator.stall.is_some_and(|stall| stall.on.is_none()) {
            env.clock.agenda.set(self.orchestrator_actor(), env.clock.now);
        }
    }
}
