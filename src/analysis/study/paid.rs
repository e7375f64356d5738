//! What some runs of one experiment used.

use std::collections::BTreeSet;

use crate::sim::Outcome;

/// The figures that some runs depended on, and how long each took to simulate.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Paid {
    pub costs: BTreeSet<&'static str>,
    pub assumed_kernels: BTreeSet<String>,
    /// The most steps of any of the runs.
    pub steps: u64,
}

impl Paid {
    pub fn by(outcome: &Outcome) -> Paid {
        Paid {
            costs: outcome.used_costs.iter().copied().collect(),
            assumed_kernels: outcome.assumed_kernels.iter().cloned().collect(),
            steps: outcome.steps,
        }
    }

    pub fn add(&mut self, other: &Paid) {
        self.costs.extend(&other.costs);
        self.assumed_kernels.extend(other.assumed_kernels.iter().cloned());
        self.steps = self.steps.max(other.steps);
    }
}
