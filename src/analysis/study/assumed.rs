//! How much of a result rests on kernel times that are only assumed.

use super::{Experiment, Prepared};
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::error::Result;
use crate::formats::times::ASSUMED;
use crate::io::text::some_of;
use crate::sim::{self, Options};
use crate::workload::Program;

/// How many kernels a note names.
const SHOWN: usize = 5;

/// The kernels of a program that run with an assumed time.
#[derive(Clone, Debug)]
pub(crate) struct AssumedTimes {
    /// Those that take the most time on cores come first.
    names: Vec<String>,
    /// How many kernels the program runs in all.
    kernels: u64,
    /// Their share of the time that all kernels spend on cores.
    pub core_share: f64,
}

/// What becomes of a run's latency if the assumed times are wrong.
#[derive(Clone, Debug)]
pub(crate) struct Reliance {
    pub core_share: f64,
    /// The latency if those kernels took no time, and if they took twice as long. A run that fails has none.
    pub at_zero: Option<Time>,
    pub doubled: Option<Time>,
}

impl AssumedTimes {
    /// There is none if every kernel that runs has a time of its own.
    pub fn of(program: &Program, proceed: &dyn Fn() -> Result<()>) -> Result<Option<AssumedTimes>> {
        let mut on_cores: Vec<Option<f64>> = vec![None; program.kernels.len()];
        program.any_kernel_task(proceed, |task| {
            let block = |block| task.parts.iter().map(move |part| task.durations.get(block, part).ns());
            *on_cores[task.kernel as usize].get_or_insert(0.0) +=
                (0..task.blocks).flat_map(block).sum::<f64>();
            false
        })?;
        let used =
            || program.kernels.iter().zip(&on_cores).filter_map(|(kernel, &time)| Some((kernel, time?)));
        let mut assumed: Vec<_> = used().filter(|(kernel, _)| kernel.assumed).collect();
        assumed.sort_by(|a, b| b.1.total_cmp(&a.1));
        let total: f64 = used().map(|(_, time)| time).sum();
        Ok((!assumed.is_empty()).then(|| AssumedTimes {
            core_share: assumed.iter().map(|(_, time)| time).sum::<f64>() / total.max(f64::MIN_POSITIVE),
            names: assumed.iter().map(|(kernel, _)| kernel.name.clone()).collect(),
            kernels: used().count() as u64,
        }))
    }

    pub fn note(&self) -> String {
        let assumed = self.names.len() as u64;
        if assumed == self.kernels {
            return format!(
                "no kernel has a time, so every block is assumed to take {ASSUMED}, and the times here say little; \
                 `tickmesh import GRAPH -o times.csv` writes a table to fill in and pass to `--times`"
            );
        }
        format!(
            "a block is assumed to take {ASSUMED} in {} of {}, with {:.0}% of the time on cores: {}",
            count(assumed),
            counted(self.kernels, "kernel"),
            100.0 * self.core_share,
            some_of(self.names.iter(), SHOWN)
        )
    }
}

impl Reliance {
    /// Simulates a graph with no timings again, with other values for its assumed times, if it has any.
    pub fn measure(
        experiment: &Experiment,
        prepared: &Prepared,
        seed: Option<u64>,
    ) -> Result<Option<Reliance>> {
        if experiment.replay.is_none_or(|replay| replay.is_timed) {
            return Ok(None);
        }
        let Some(assumed) = AssumedTimes::of(&prepared.program, &|| prepared.control().check())? else {
            return Ok(None);
        };
        let latency_at = |factor: f64| -> Result<Option<Time>> {
            let (mut program, _) = experiment.edited_program(&prepared.model)?;
            for kernel in 0..program.kernels.len() {
                if program.kernels[kernel].assumed {
                    program.scale_kernel(kernel as u32, factor);
                }
            }
            let outcome = sim::run(
                &program,
                &prepared.model,
                &Options { skip_advice: true, ..prepared.options(seed) },
            )?;
            Ok((!outcome.failed()).then_some(outcome.summary.latency))
        };
        let (at_zero, doubled) = rayon::join(|| latency_at(0.0), || latency_at(2.0));
        Ok(Some(Reliance { core_share: assumed.core_share, at_zero: at_zero?, doubled: doubled? }))
    }

    /// The share of `latency` that would go if the assumed kernels took no time.
    pub fn share_of(&self, latency: Time) -> Option<f64> {
        Some((latency - self.at_zero?).share_of(latency))
    }
}
