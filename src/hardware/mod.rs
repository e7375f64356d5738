//! Runs a program's own graph on a real device, in the way that the simulator describes.
//!
//! `plan` flattens the program into tables, a device executes them and logs events, and `decode`
//! turns those into a trace. `protocol` is all that the three share.

mod decode;
mod host;
mod plan;
mod protocol;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::Result;
use crate::model::{self, Model, Override, RuntimeKind};
use crate::scenario::{self, Program};
use crate::trace::{Diagnostic, Layout, Origin, Source, Trace};
use plan::Plan;
use protocol::{Event, MAX_WORKERS_EACH};

/// Something that can run a plan.
pub(crate) struct Device {
    /// Its built-in model's name.
    model: &'static str,
    description: String,
    /// CPUs or SMs.
    cores: u32,
    clock_step: Time,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// Runs to record, after one that warms up.
    pub repeats: u32,
    /// Every spin of a run ends this long after its start.
    pub timeout: Time,
}

impl Default for Options {
    fn default() -> Options {
        Options { repeats: 5, timeout: Time::from_us(10_000_000) }
    }
}

pub(crate) struct Measurement {
    /// One for each repeat, in order; or only the run that failed.
    pub traces: Vec<Trace>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Measurement {
    /// Shortest first.
    pub fn makespans(&self) -> Vec<Time> {
        let mut makespans: Vec<Time> = self.traces.iter().map(makespan).collect();
        makespans.sort_unstable();
        makespans
    }

    /// The run with the median makespan.
    pub fn median(&self) -> &Trace {
        let mut traces: Vec<&Trace> = self.traces.iter().collect();
        traces.sort_by_cached_key(|trace| makespan(trace));
        traces[(traces.len() - 1) / 2]
    }
}

fn makespan(trace: &Trace) -> Time {
    trace.makespan().unwrap_or_default().length()
}

impl Device {
    /// This machine's CPU threads.
    pub fn host() -> Device {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let description =
            format!("this machine's {} ({})", counted(cores.into(), "CPU"), std::env::consts::ARCH);
        Device { model: "host", description, cores, clock_step: host::clock_step() }
    }

    /// Its built-in model, with a worker on each core that no scheduler takes.
    pub fn model(&self) -> Result<Model> {
        let model = Model::load(self.model)?;
        let workers = self.cores.saturating_sub(model.runtime.schedulers).clamp(1, MAX_WORKERS_EACH);
        let origin = model::Origin::Flag(self.description.clone());
        model.set_all([Override { key: "cores.clusters".to_owned(), value: Value::from(workers), origin }])
    }

    /// Ranks share the device, so each gets no more than its part of it, unless `--set` insists.
    fn layout(&self, model: &Model, ranks: u32) -> Result<Layout> {
        let is_forced =
            |key| model.entry(key).is_some_and(|entry| entry.origin.describe().starts_with("--set"));
        let fit = |key, asked: u32, most: u32| if is_forced(key) { asked } else { asked.min(most.max(1)) };
        let share = self.cores / ranks;
        let schedulers = fit("runtime.schedulers", model.runtime.schedulers, share / 2);
        let workers = fit("cores.clusters", model.cores.clusters, share.saturating_sub(schedulers));
        let mut fitted = model.clone();
        (fitted.runtime.schedulers, fitted.cores.clusters) = (schedulers.min(workers), workers);
        if workers.div_ceil(schedulers) > MAX_WORKERS_EACH {
            return Err(model
                .error("cores.clusters", format!("a scheduler can own at most {MAX_WORKERS_EACH} workers")));
        } else if u64::from(ranks) * u64::from(workers + schedulers) > host::MAX_THREADS.into() {
            let cause = format!(
                "{} of this size need more than {} threads",
                counted(ranks.into(), "rank"),
                host::MAX_THREADS
            );
            return Err(model.error("cores.clusters", cause));
        }
        Ok(fitted.layout(ranks))
    }

    fn blank_trace(&self, plan: &Plan) -> Trace {
        let device = Some(format!("{}; the clock steps by {}", self.description, self.clock_step));
        let origin =
            Origin { source: Source::Measured, model: self.model.to_owned(), device, ..Origin::default() };
        let mut trace = Trace { origin, ..plan.trace.clone() };
        if plan.machine.ranks > 1 {
            trace
                .notes
                .push(format!("the {} ranks share one device, as groups of its cores", plan.machine.ranks));
        }
        if plan.machine.actors() > self.cores {
            let cores = counted(self.cores.into(), "CPU");
            trace.notes.push(format!(
                "{} threads took turns on {cores}, so the times say little",
                plan.machine.actors()
            ));
        }
        trace
    }

    fn run(&self, plan: &Plan, timeout: Time) -> Result<Vec<Event>> {
        host::run(plan, timeout, plan.machine.actors() > self.cores)
    }
}

/// Warms up, then runs `program` several times. `model` gives the cores and the scheduler's rules.
pub(crate) fn measure(
    program: &Program,
    model: &Model,
    device: &Device,
    options: Options,
) -> Result<Measurement> {
    if model.cores.unit.is_none() {
        let cause = format!("a device has one kind of core, and this model has two; use `{}`", device.model);
        return Err(model.error("cores.unit", cause));
    } else if model.runtime.kind == RuntimeKind::HostBuildGraph && model.runtime.resolver {
        return Err(model.error("runtime.resolver", "a device cannot run a separate resolver thread"));
    }
    let plan = Plan::new(program, model, device.layout(model, program.ranks)?, options.timeout)?;
    let mut traces = Vec::new();
    for _ in 0..=options.repeats.max(1) {
        let trace = decode::trace(&plan, device.blank_trace(&plan), &device.run(&plan, options.timeout)?);
        if let Some(diagnostic) = decode::timeout(&trace, options.timeout) {
            return Ok(Measurement { traces: vec![trace], diagnostics: vec![diagnostic] });
        }
        traces.push(trace);
    }
    traces.remove(0);
    Ok(Measurement { traces, diagnostics: Vec::new() })
}

/// The built-in scenarios whose traces calibrate a device.
pub(crate) fn probes() -> Vec<String> {
    scenario::builtin_names().into_iter().filter(|name| name.starts_with("probes/")).collect()
}
