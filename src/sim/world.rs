//! The event loop over every rank's threads.

use std::cell::OnceCell;

use super::core::{Launch, Machine, Signal};
use super::meter::Meter;
use super::recorder::Recorder;
use super::runtime::{Remedy, Runtime};
use super::{Options, Outcome};
use crate::engine::units::count;
use crate::engine::{Agenda, Time};
use crate::error::Result;
use crate::io::Place;
use crate::model::Model;
use crate::scenario::{Fault, Program};
use crate::trace::{Diagnostic, Summary};

/// More stuck ranks than this would only repeat the story.
const MAX_STUCK_RANKS: usize = 32;

/// On all ranks together. Each takes memory, whether or not it is used.
const MAX_CORES: u64 = 1 << 21;

/// How often progress is reported.
const TURNS_PER_REPORT: u64 = 1 << 12;

/// The actor that runs kernel bodies. It goes first, so a poll sees an end at the same instant.
const MACHINE: usize = 0;

/// What every part of a simulation shares.
pub(super) struct Env<'a> {
    pub program: &'a Program,
    pub model: &'a Model,
    pub options: &'a Options,
    pub now: Time,
    /// The highest actor that has run at `now`. Lower ones have had their turn at this instant.
    pub turn: usize,
    pub agenda: Agenda,
    pub meter: Meter,
    pub recorder: Recorder,
    pub diagnostics: Vec<Diagnostic>,
    /// Blocks with a body that the machine has yet to hear of.
    pub launches: Vec<Launch>,
    /// The sizes that mend a capacity error, which are the same for every rank that has one.
    pub remedy: OnceCell<Remedy>,
    halted: bool,
}

impl Env<'_> {
    /// Ends the run with a failure.
    #[cold]
    pub fn halt(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
        self.halted = true;
    }

    pub fn is_halted(&self) -> bool {
        self.halted
    }

    /// Moves the clock on to an actor's next step, if nothing else can happen before or with it.
    #[inline(always)]
    pub fn run_ahead(&mut self, actor: usize, at: Time) -> bool {
        let is_next =
            at < self.agenda.horizon() && at <= Time::LIMIT && self.launches.is_empty() && !self.halted;
        if is_next {
            (self.now, self.turn) = (at, actor);
        }
        is_next
    }

    /// Adds a warning, unless one of its kind is there already.
    #[cold]
    pub fn warn_once(&mut self, kind: &str, warning: impl FnOnce(&Env) -> Diagnostic) {
        if self.diagnostics.iter().all(|known| known.kind() != kind) {
            self.diagnostics.push(warning(self));
        }
    }
}

pub(super) struct World<'a> {
    env: Env<'a>,
    ranks: Vec<Runtime<'a>>,
    machine: Machine<'a>,
    /// For each other actor, its rank and its number there. At equal times the lower actor goes first:
    /// lower ranks, and within a rank the scheduler threads in order and then the orchestrator.
    actors: Vec<(u32, u32)>,
    /// How many times an actor has been taken from the agenda.
    turns: u64,
}

impl<'a> World<'a> {
    pub fn new(program: &'a Program, model: &'a Model, options: &'a Options) -> Result<World<'a>> {
        model.check_injections(program.ranks)?;
        program.check_work()?;
        let layout = model.layout(program.ranks);
        let cores = u64::from(program.ranks) * u64::from(layout.cores());
        if cores > MAX_CORES {
            let (cores, limit) = (count(cores), count(MAX_CORES));
            let cause = format!("{} ranks would have {cores} cores, and the limit is {limit}", program.ranks);
            return Err(model.error("cores.clusters", cause));
        }
        let per_rank = u32::from(layout.threads()) + 1;
        let actors: Vec<_> =
            (0..program.ranks).flat_map(|rank| (0..per_rank).map(move |actor| (rank, actor))).collect();
        let mut env = Env {
            program,
            model,
            options,
            now: Time::ZERO,
            turn: 0,
            agenda: Agenda::new(1 + actors.len()),
            meter: Meter::new(options.seed),
            recorder: Recorder::new(program, model, options),
            diagnostics: Vec::new(),
            launches: Vec::new(),
            remedy: OnceCell::new(),
            halted: false,
        };
        let ranks = (0..program.ranks)
            .map(|rank| Runtime::new(rank, 1 + (rank * per_rank) as usize, layout.clone(), &mut env))
            .collect::<Result<_>>()?;
        let machine = Machine::new(&mut env).map_err(|fault| program.error(fault))?;
        Ok(World { env, ranks, machine, actors, turns: 0 })
    }

    pub fn run(mut self) -> Result<Outcome> {
        let program = self.env.program;
        self.simulate().map_err(|fault| program.error(fault))?;
        self.machine.record_blocked(&mut self.env);
        self.machine.close_fabric(&mut self.env);
        let has_finished = !self.env.halted && self.ranks.iter().all(Runtime::is_done);
        let causes = self.machine.causes().filter(|_| has_finished);
        for rank in &mut self.ranks {
            rank.close(&mut self.env);
        }
        let tensors = self.machine.dump(&self.env).map_err(|fault| program.error(fault))?;
        let Env { recorder, meter, diagnostics, model, .. } = self.env;
        let outcome = recorder.finish(program, diagnostics, meter.assumed(model));
        let Summary { layout, tasks, rows, .. } = &outcome.summary;
        let set_up = u64::from(program.ranks) * u64::from(layout.cores() + program.rounds);
        let steps = set_up + self.turns + self.machine.steps() + tasks + rows;
        Ok(Outcome { tensors, causes, steps, used_costs: meter.used(), ..outcome })
    }

    fn simulate(&mut self) -> Result<(), Fault> {
        while let Some((at, actor)) = self.env.agenda.first().filter(|_| !self.env.halted) {
            if at > Time::LIMIT {
                return Err(Fault::new(
                    Place::ROOT,
                    "the run goes past the limit of 53 days of simulated time",
                ));
            }
            let env = &mut self.env;
            self.turns += 1;
            if self.turns.is_multiple_of(TURNS_PER_REPORT)
                && let Some(report) = &env.options.progress
            {
                report(env.recorder.tasks(), at);
            }
            env.turn = if at > env.now { actor } else { env.turn.max(actor) };
            env.now = at;
            if actor != MACHINE {
                env.agenda.start_first();
                let (rank, actor) = self.actors[actor - 1];
                self.ranks[rank as usize].wake(actor as usize, env)?;
            }
            if actor == MACHINE || !env.launches.is_empty() {
                self.run_machine(actor == MACHINE)?;
            }
        }
        if self.env.halted { Ok(()) } else { self.conclude() }
    }

    /// Lets the machine run if it `is_due`, and passes on what it and the runtimes have to tell.
    #[inline(never)]
    fn run_machine(&mut self, is_due: bool) -> Result<(), Fault> {
        let env = &mut self.env;
        while is_due && let Some(signal) = self.machine.advance(env)? {
            match signal {
                Signal::Registered { rank, task } => self.ranks[rank as usize].register_condition(task, env),
                Signal::Met { rank, task } => self.ranks[rank as usize].condition_met(task, env),
                Signal::Ended { rank, core } => self.ranks[rank as usize].kernel_ended(core, env),
            }
        }
        for launch in env.launches.drain(..) {
            self.machine.launch(launch, env.program);
        }
        env.agenda.set(MACHINE, self.machine.next_time());
        Ok(())
    }

    /// Nothing more can happen. Polling costs no events, so a deadlock and a livelock both end here.
    #[inline(never)]
    fn conclude(&mut self) -> Result<(), Fault> {
        let env = &mut self.env;
        let hangs = self.machine.stuck_posts(&self.ranks, env);
        env.diagnostics.extend(hangs);
        if self.ranks.iter().all(Runtime::is_done) {
            return self.machine.verify(env);
        }
        let hangs = self.machine.stuck(env);
        env.diagnostics.extend(hangs);
        let stuck: Vec<_> =
            (0..).zip(&self.ranks).filter(|(_, rank)| !rank.is_done()).map(|(rank, _)| rank).collect();
        if stuck.len() > MAX_STUCK_RANKS {
            let message = format!("{} hang, and not all of them are described", super::name_ranks(&stuck));
            env.diagnostics.push(Diagnostic::warning("more_hangs", message).with("ranks", stuck));
        }
        let stuck = self.ranks.iter().filter(|rank| !rank.is_done()).take(MAX_STUCK_RANKS);
        let hangs: Vec<_> = stuck.map(|rank| rank.diagnose_hang(env)).collect();
        env.diagnostics.extend(hangs);
        Ok(())
    }
}
