//! Inferred edges that make a kernel's tasks run one at a time, and what each chain of them costs.

use super::gain::{Gain, Reference};
use super::{Experiment, Seeds, Setting, Verdict};
use crate::engine::units::counted;
use crate::error::{ErrorKind, Result};
use crate::model::RuntimeKind;
use crate::workload::edit::{Edit, WriteChain, listed};

/// How many chains are tried. Those whose tasks take longest go first.
const MOST_TRIED: usize = 8;
/// A gain that is worth reporting shows on this many seeds.
const MOST_SEEDS: u32 = 10;
/// Below this many percent of the latency, a chain is not worth a change to the program.
const THRESHOLD: f64 = 1.0;

pub(crate) struct CostlyChain {
    pub chain: WriteChain,
    /// What the workload gains without its edges.
    pub gain: Gain,
    /// The edit that was tried.
    pub setting: Setting,
}

impl CostlyChain {
    pub const CAUTION: &str = "The edges may be needed: without them the tasks race, unless each writes a part of \
                               its own or adds atomically.";

    /// The first few of its tensors, in words.
    pub fn tensors(&self) -> String {
        listed(self.chain.tensors.iter().map(String::as_str))
    }

    pub fn remedy(&self) -> String {
        let (kernel, tensors) = (&self.chain.kernel, self.tensors());
        format!(
            "give each task of `{kernel}` only the slice that it writes; or pass {tensors} as \
             `no_dep`, and make the next user wait for all those tasks with explicit edges"
        )
    }
}

/// The chains whose removal is surely a gain, the largest first, and what was left untried.
pub(super) fn try_each(
    experiment: &Experiment,
    reference: &Reference,
) -> Result<(Vec<CostlyChain>, Option<String>)> {
    let prepared = &reference.prepared;
    if prepared.model.runtime.kind == RuntimeKind::Streams {
        return Ok((Vec::new(), None));
    }
    let experiment = &Experiment { source: experiment.source.with_tensors()?, ..experiment.clone() };
    let mut chains =
        match experiment.edited_program(&prepared.model)?.0.write_chains(&|| prepared.control().check()) {
            Err(error) if error.kind() == ErrorKind::Limit => {
                return Ok((
                    Vec::new(),
                    Some("the workload is too long for a search of its inferred edges".to_owned()),
                ));
            }
            chains => chains?,
        };
    chains.retain(|chain| chain.serial_ps >= reference.mean().scaled(THRESHOLD / 100.0).ps());
    let untried = chains.len().saturating_sub(MOST_TRIED) as u64;
    let seeds = Seeds { count: reference.seeds.count.min(MOST_SEEDS), ..reference.seeds };
    let mut costly = Vec::new();
    for chain in chains.into_iter().take(MOST_TRIED) {
        let tensors = chain.tensors.first().filter(|_| chain.tensors.len() == 1).map_or("*", String::as_str);
        let setting = Setting::new(&Edit::key(&chain.kernel, "no_dep"), tensors);
        let edited = match experiment.with(std::slice::from_ref(&setting))?.prepare() {
            // The edit is refused where the order surely matters.
            Err(error) if error.kind() == ErrorKind::BadInput => continue,
            edited => edited?.with_model(prepared.model.clone()),
        };
        let outcomes = edited.trials(seeds)?;
        let gain = reference.gain(outcomes.iter().map(|outcome| outcome.summary.latency).enumerate());
        let finishes = outcomes.iter().all(|outcome| !outcome.failed());
        if let Some(gain) = gain.filter(|gain| finishes && gain.verdict(THRESHOLD) == Some(Verdict::Faster)) {
            costly.push(CostlyChain { chain, gain, setting });
        }
    }
    costly.sort_by(|a, b| b.gain.ns.total_cmp(&a.gain.ns));
    let note = (untried > 0).then(|| {
        format!(
            "the {MOST_TRIED} longest chains of inferred edges were tried, and {} not",
            counted(untried, "shorter one")
        )
    });
    Ok((costly, note))
}
