//! The event loop over every rank's threads.

mod ahead;

use super::{Options, Outcome, ProgressHook};
use crate::context::commands::{Command, Reply};
use crate::context::meter::Meter;
use crate::context::recorder::{Recorder, Recording};
use crate::context::{Clock, Diagnostics, Env, Settings, Trials};
use crate::device::{Device, Remains};
use crate::engine::Time;
use crate::engine::units::count;
use crate::error::{ErrorKind, Result};
use crate::io::SourceSpan;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::runtime::simpler::SimplerRuntime;
use crate::runtime::streams::StreamRuntime;
use crate::trace::Diagnostic;
use crate::workload::{Program, ProgramError};
use ahead::Leads;

/// More stuck ranks than this would only repeat the same diagnosis.
const MAX_STUCK_RANKS: usize = 32;

/// The most cores on all ranks together. Each core takes memory, whether or not it is used.
const MAX_CORES: u64 = 1 << 21;

/// The device's number on the agenda. It goes first, so a poll sees an end at the same instant.
const DEVICE: usize = 0;

pub(super) struct World<'a, R> {
    env: Env<'a>,
    ranks: Vec<R>,
    device: Device<'a>,
    /// The rank of each of the other actors, and the actor's number within that rank's runtime.
    actors: Vec<(u32, u32)>,
    progress: Option<&'a ProgressHook>,
    /// How many of the clock's turns were the device's. That depends on whether blocks follow plans.
    device_turns: u64,
    /// None while all ranks keep in step.
    leads: Option<Leads>,
}

impl<'a> World<'a, SimplerRuntime<'a>> {
    pub fn new(
        program: &'a Program,
        model: &'a Model,
        options: &'a Options,
        settings: &'a Settings,
        trials: &'a dyn Trials,
    ) -> Result<Self> {
        let layout = model.layout(program.ranks);
        let build = |first_actor, env: &mut Env<'a>| {
            SimplerRuntime::for_all_ranks(first_actor, &layout, &options.policies, env)
        };
        Self::with_runtimes(program, model, options, settings, trials, SimplerRuntime::actors(&layout), build)
    }
}

impl<'a> World<'a, StreamRuntime<'a>> {
    /// `exchange_times` are those that the program's meetings take in place of their own, if any do.
    pub fn on_streams(
        program: &'a Program,
        model: &'a Model,
        options: &'a Options,
        settings: &'a Settings,
        trials: &'a dyn Trials,
        exchange_times: &'a [Time],
    ) -> Result<Self> {
        let build =
            |first_actor, env: &mut Env<'a>| StreamRuntime::for_all_ranks(first_actor, exchange_times, env);
        Self::with_runtimes(program, model, options, settings, trials, StreamRuntime::ACTORS, build)
    }
}

impl<'a, R: Runtime<'a>> World<'a, R> {
    /// `build` makes one runtime for each rank. Their actors follow one another on the agenda, from the
    /// number that `build` is given.
    pub fn with_runtimes(
        program: &'a Program,
        model: &'a Model,
        options: &'a Options,
        settings: &'a Settings,
        trials: &'a dyn Trials,
        actors_per_rank: usize,
        build: impl FnOnce(usize, &mut Env<'a>) -> Result<Vec<R>>,
    ) -> Result<Self> {
        model.check_injections(program.ranks)?;
        program.check_work()?;
        let layout = model.layout(program.ranks);
        let cores = u64::from(program.ranks) * u64::from(layout.cores());
        if cores > MAX_CORES {
            let (cores, limit) = (count(cores), count(MAX_CORES));
            let cause = format!("{} ranks would have {cores} cores, and the limit is {limit}", program.ranks);
            return Err(model.error("cores.clusters", cause).with_kind(ErrorKind::Limit));
        }
        let per_rank = actors_per_rank as u32;
        let actors: Vec<_> =
            (0..program.ranks).flat_map(|rank| (0..per_rank).map(move |actor| (rank, actor))).collect();
        let mut env = Env {
            program,
            model,
            settings,
            trials,
            clock: Clock::new(1 + actors.len()),
            meter: Meter::new(options.seed),
            recorder: Recorder::new(program, model, settings),
            diagnostics: Diagnostics::default(),
            commands: Vec::new(),
        };
        let ranks = build(DEVICE + 1, &mut env)?;
        let device = Device::new(&mut env).map_err(|error| program.error(error))?;
        Ok(World {
            env,
            ranks,
            device,
            actors,
            progress: options.progress.as_ref(),
            device_turns: 0,
            leads: None,
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        self.simulate()?;
        self.finish()
    }

    fn finish(mut self) -> Result<Outcome> {
        let program = self.env.program;
        let Remains { causes, tensors, steps, kernel_times } =
            self.device.close(&mut self.env).map_err(|error| program.error(error))?;
        let has_finished = !self.env.diagnostics.is_halted() && self.ranks.iter().all(R::is_done);
        let causes = causes.filter(|_| has_finished);
        for rank in &mut self.ranks {
            rank.close(&mut self.env);
        }

        let Env { clock, recorder, meter, diagnostics, model, .. } = self.env;
        let diagnostics = diagnostics.into_vec();
        let Recording { summary, back_pressure, digest, assumed_kernels, trace } =
            recorder.finish(program, &diagnostics);
        let set_up = u64::from(program.ranks) * u64::from(summary.layout.cores() + program.rounds);
        Ok(Outcome {
            steps: set_up + clock.turns - self.device_turns + steps + summary.tasks + summary.rows,
            used_costs: meter.used(),
            assumed_costs: meter.assumed(model),
            summary,
            back_pressure,
            diagnostics,
            digest,
            assumed_kernels,
            kernel_times,
            trace,
            causes,
            tensors,
        })
    }

    fn simulate(&mut self) -> Result<()> {
        let program = self.env.program;
        self.take_turns()?;
        while !self.env.diagnostics.is_halted() && self.release() {
            self.run_device(false).map_err(|cause| program.error(cause))?;
            self.take_turns()?;
        }
        if self.env.diagnostics.is_halted() {
            Ok(())
        } else {
            self.conclude().map_err(|cause| program.error(cause))
        }
    }

    /// Lets go of a little of what a steered run holds back. Returns whether anything was held.
    fn release(&mut self) -> bool {
        let releases: Vec<_> = self.ranks.iter().map(|rank| rank.next_release(&self.env)).collect();
        let Some(&earliest) = releases.iter().flatten().min() else { return false };
        for (rank, _) in self.ranks.iter_mut().zip(releases).filter(|(_, release)| *release == Some(earliest))
        {
            rank.release(earliest, &mut self.env);
        }
        true
    }

    /// Runs the actors until none is due, or the run has failed.
    fn take_turns(&mut self) -> Result<()> {
        let program = self.env.program;
        while let Some(actor) = self.next_turn()? {
            if actor != DEVICE && !self.rejoin(actor) {
                self.wake(actor)?;
                self.run_ahead(actor)?;
            }
            if actor == DEVICE || !self.env.commands.is_empty() {
                self.run_device(actor == DEVICE).map_err(|cause| program.error(cause))?;
            }
        }
        self.catch_up_with_ranks();
        Ok(())
    }

    /// Moves the clock to the first actor on the agenda, and returns that actor unless the run has failed.
    #[inline]
    fn next_turn(&mut self) -> Result<Option<usize>> {
        let env = &mut self.env;
        let Some((at, actor)) = env.clock.agenda.first().filter(|_| !env.diagnostics.is_halted()) else {
            return Ok(None);
        };
        if at > Time::LIMIT {
            return Err(env.program.error(ProgramError::limit(
                SourceSpan::ROOT,
                "the run goes past the limit of 53 days of simulated time",
            )));
        }
        if env.clock.is_report_due()
            && let Some(report) = self.progress
        {
            report(env.recorder.tasks(), at)?;
        }
        env.clock.advance(actor, at);
        Ok(Some(actor))
    }

    #[inline]
    fn wake(&mut self, actor: usize) -> Result<()> {
        let (env, (rank, actor)) = (&mut self.env, self.actors[actor - 1]);
        env.meter.charge_to(Some(rank));
        self.ranks[rank as usize].wake(actor as usize, env).map_err(|cause| env.program.error(cause))
    }

    /// Runs the device if it `is_due`, passing its replies to the runtimes, and gives it the runtimes' commands.
    /// It then keeps the turn for as long as the next event is its own.
    #[inline(never)]
    fn run_device(&mut self, mut is_due: bool) -> Result<(), ProgramError> {
        self.env.meter.charge_to(None);
        loop {
            self.device_turns += u64::from(is_due);
            while is_due && let Some(reply) = self.device.advance(&mut self.env)? {
                self.pass_reply(reply);
            }
            if !self.env.commands.is_empty() {
                self.pass_commands()?;
            }
            self.env.clock.agenda.set(DEVICE, self.device.next_time());
            if self.env.next_turn_among(DEVICE..DEVICE + 1).is_none() {
                return Ok(());
            }
            is_due = true;
        }
    }

    #[inline(never)]
    fn pass_reply(&mut self, reply: Reply) {
        if let Some(leads) = &mut self.leads {
            leads.note_reply(&reply);
        }
        self.env.meter.charge_to(Some(reply.rank));
        self.ranks[reply.rank as usize].on_complete(reply.token, reply.completion, &mut self.env);
        self.env.meter.charge_to(None);
    }

    #[inline(never)]
    fn pass_commands(&mut self) -> Result<(), ProgramError> {
        let env = &mut self.env;
        let mut commands = std::mem::take(&mut env.commands);
        for (command, token) in commands.drain(..) {
            if let Some(leads) = &mut self.leads {
                leads.note_command(&command);
            }
            match command {
                Command::Launch(launch) => self.device.launch(launch, token),
                Command::Transfer(transfer) => self.device.transfer(transfer, token),
                Command::Post(post) => self.device.post(post, token, env)?,
            }
        }
        env.commands = commands;
        Ok(())
    }

    /// Judges a run in which nothing more can happen. Polling costs no events, so a livelock ends here too.
    #[cold]
    fn conclude(&mut self) -> Result<(), ProgramError> {
        let env = &mut self.env;
        let backlogs: Vec<_> =
            self.ranks.iter().map(|rank| rank.backlog().filter(|_| !rank.is_done())).collect();
        let hangs = self.device.stuck_operations(&backlogs, env);
        env.diagnostics.extend(hangs);
        if self.ranks.iter().all(R::is_done) {
            return self.device.verify(env);
        }
        let hangs = self.device.stuck_kernels(env);
        env.diagnostics.extend(hangs);
        let stuck: Vec<_> =
            (0..).zip(&self.ranks).filter(|(_, rank)| !rank.is_done()).map(|(rank, _)| rank).collect();
        if stuck.len() > MAX_STUCK_RANKS {
            let message = format!("{} hang, and not all of them are described", super::name_ranks(&stuck));
            env.diagnostics.push(Diagnostic::warning("more_hangs", message).with("ranks", stuck));
        }
        let stuck = self.ranks.iter().filter(|rank| !rank.is_done()).take(MAX_STUCK_RANKS);
        let hangs: Vec<_> = stuck.map(|rank| rank.blocked_on(env)).collect();
        env.diagnostics.extend(hangs);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
