//! The event loop over every rank's threads.

use super::meter::Meter;
use super::recorder::Recorder;
use super::runtime::Runtime;
use super::{Options, Outcome};
use crate::engine::{Agenda, Time};
use crate::error::Result;
use crate::io::Place;
use crate::model::Model;
use crate::scenario::Program;
use crate::trace::Diagnostic;

/// More stuck ranks than this would only repeat the story.
const MAX_STUCK_RANKS: usize = 32;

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
    /// For each actor, its rank and its number there. At equal times the lower actor goes first:
    /// lower ranks, and within a rank the scheduler threads in order and then the orchestrator.
    actors: Vec<(u32, u32)>,
}

impl<'a> World<'a> {
    pub fn new(program: &'a Program, model: &'a Model, options: &'a Options) -> Result<World<'a>> {
        let layout = model.layout(program.ranks);
        let per_rank = u32::from(layout.threads()) + 1;
        let actors: Vec<_> =
            (0..program.ranks).flat_map(|rank| (0..per_rank).map(move |actor| (rank, actor))).collect();
        let mut env = Env {
            program,
            model,
            options,
            now: Time::ZERO,
            turn: 0,
            agenda: Agenda::new(actors.len()),
            meter: Meter::new(options.seed),
            recorder: Recorder::new(program, model, options),
            diagnostics: Vec::new(),
            halted: false,
        };
        let ranks = (0..program.ranks)
            .map(|rank| Runtime::new(rank, (rank * per_rank) as usize, layout.clone(), &mut env))
            .collect::<Result<_>>()?;
        Ok(World { env, ranks, actors })
    }

    pub fn run(mut self) -> Result<Outcome> {
        let env = &mut self.env;
        while let Some((at, actor)) = env.agenda.first().filter(|_| !env.halted) {
            if at > Time::LIMIT {
                return Err(env
                    .program
                    .places
                    .error(Place::ROOT, "the run goes past the limit of 53 days of simulated time"));
            }
            env.turn = if at > env.now { actor } else { env.turn.max(actor) };
            env.now = at;
            let (rank, actor) = self.actors[actor];
            self.ranks[rank as usize].wake(actor as usize, env).map_err(|fault| env.program.error(fault))?;
        }
        if !env.halted {
            // Polling costs no events, so a deadlock and a livelock both end here.
            let stuck = self.ranks.iter().filter(|rank| !rank.is_done()).take(MAX_STUCK_RANKS);
            let diagnostics: Vec<_> = stuck.map(|rank| rank.diagnose_hang(env)).collect();
            env.diagnostics.extend(diagnostics);
        }
        for rank in &mut self.ranks {
            rank.close(env);
        }
        let Env { recorder, meter, diagnostics, program, model, .. } = self.env;
        Ok(recorder.finish(program, diagnostics, meter.assumed(model)))
    }
}
