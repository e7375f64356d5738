//! The keys of what the runtime's threads cost one another, and where those threads run.

use super::Model;
use super::key::section;
use super::setting::Cost;
use crate::error::Result;

section! {
    Contention "contention" {
        /// Moving one cache line between two CPUs of one cluster.
        transfer: Cost = 0,
        /// Moving one cache line between two CPU clusters.
        far_transfer: Cost = 0,
        /// Added to completing a host-built graph's task if another thread completed one no longer ago than this.
        wake_lists: Cost = 0,
        /// Added to a submit for each scheduler thread that is polling cores.
        polling: Cost = 0,
        /// Threads that one CPU cluster holds. The schedulers fill them first, and the orchestrator comes last.
        cluster_size: Option<u32> [1..=64],
        /// Each thread's CPU cluster, in that order, in place of `cluster_size`.
        placement: Option<Vec<u32>>,
    }
}

impl Model {
    /// Each thread's CPU cluster: the schedulers, any thread that owns no cores, and the orchestrator.
    pub(crate) fn cpu_clusters(&self) -> Vec<u32> {
        let size = self.contention.cluster_size.unwrap_or(u32::MAX);
        let filled_in_order = || (0..self.runtime_threads()).map(|thread| thread / size).collect();
        self.contention.placement.clone().unwrap_or_else(filled_in_order)
    }

    fn runtime_threads(&self) -> u32 {
        self.runtime.schedulers + u32::from(self.has_resolver() || self.has_wiring_thread()) + 1
    }

    pub(super) fn check_placement(&self) -> Result<()> {
        let threads = self.runtime_threads();
        match self.contention.placement.as_ref().map(Vec::len) {
            Some(given) if given != threads as usize => Err(self.error(
                "contention.placement",
                format!(
                    "give a cluster for each of the {threads} threads, not {given}: the schedulers, any \
                     resolver or wiring thread, and then the orchestrator, in a list such as `[0,0,1,1]`"
                ),
            )),
            _ => Ok(()),
        }
    }
}
