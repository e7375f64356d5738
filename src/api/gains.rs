//! What a faster kernel, or a workload with fewer inferred edges, would gain.

use crate::analysis::study::{Setting, kernel_gains, write_chains};

/// The simulated effect of making one kernel 20% faster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelGain {
    /// The kernel's name.
    pub name: String,
    /// How much less the mean latency is. A loss is negative.
    pub gain_ns: f64,
    /// The 95% interval of that figure.
    pub gain_interval_ns: Option<[f64; 2]>,
    /// Whether no runs tell the gain from none.
    pub within_noise: bool,
    /// How many paired seeds it rests on. In a long workload the lesser kernels have none, and their gains are
    /// estimates.
    pub seeds: u32,
    /// The edit that makes it faster.
    pub set: Vec<Setting>,
}

/// Tasks of one kernel that run one after another because each updates the same tensor, at a cost in time.
///
/// The edges may be needed. Without them the tasks race, unless each writes a part of its own or adds atomically.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WriteChain {
    /// The kernel's name.
    pub kernel: String,
    /// The names of the tensors that its tasks update in turn.
    pub tensors: Vec<String>,
    /// How many edges the runtime infers from those updates.
    pub edges: u64,
    /// How much less the mean latency is without them.
    pub gain_ns: f64,
    /// The 95% interval of that figure.
    pub gain_interval_ns: Option<[f64; 2]>,
    /// The edit that was tried.
    pub set: Vec<Setting>,
    /// How to change the program, in words.
    pub remedy: String,
}

impl KernelGain {
    pub(super) fn of(
        kernel_gains::KernelGain { name, gain, setting, .. }: &kernel_gains::KernelGain,
    ) -> KernelGain {
        KernelGain {
            name: name.clone(),
            gain_ns: gain.ns,
            gain_interval_ns: gain.interval_ns,
            within_noise: gain.is_within_noise(),
            seeds: gain.seeds,
            set: vec![setting.clone()],
        }
    }
}

impl WriteChain {
    pub(super) fn of(costly: &write_chains::CostlyChain) -> WriteChain {
        WriteChain {
            kernel: costly.chain.kernel.clone(),
            tensors: costly.chain.tensors.iter().cloned().collect(),
            edges: costly.chain.edges,
            gain_ns: costly.gain.ns,
            gain_interval_ns: costly.gain.interval_ns,
            set: vec![costly.setting.clone()],
            remedy: costly.remedy(),
        }
    }
}
