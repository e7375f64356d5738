//! Which chip a model describes, and the settings that it accepts.
//!
//! A setting beyond these limits can still be simulated, to ask about a chip that does not exist.
//! It is never given as advice.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::key::section;
use super::setting::{Context, Cost, Setting, list, text};
use super::{Capacity, Entry, Model, Origin, RuntimeKind, Wiring};
use crate::engine::units::counted;

section! {
    Chip "chip" {
        /// The chip's name. Costs that a model inherits from a chip of another name count as borrowed.
        name: Option<String>,
        /// The most clusters, or units, that the chip has.
        clusters: Option<u32>,
        /// The most threads that it runs: schedulers, and an orchestrator or a resolver on the device.
        threads: Option<u32>,
        /// Whether its scheduler is fixed in hardware, so that no `runtime` or `rings` key is a choice.
        fixed_scheduler: Option<bool>,
        /// The sizes of `rings.task_window` that its runtime accepts.
        task_window: Option<Bounds>,
        /// The same for `rings.heap`.
        heap: Option<Bounds>,
        /// The same for `rings.dep_pool` and `rings.spill_pool`.
        dep_pool: Option<Bounds>,
        /// The same for `rings.tensor_map`.
        tensor_map: Option<Bounds>,
        /// The same for `rings.ready_queue`.
        ready_queue: Option<Bounds>,
        /// The same for `rings.wait_list`.
        wait_list: Option<Bounds>,
    }
}

/// The least and the most of a size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds(u64, u64);

impl Setting for Bounds {
    const FORM: &'static str = "the least and the most, as a list of 2";

    fn read(value: &Value, context: &Context) -> Result<Bounds, String> {
        match list::<u64>(value, context)?[..] {
            [least, most] if least <= most => Ok(Bounds(least, most)),
            _ => Err("give the least size and then the most, as in `4,1024`".to_owned()),
        }
    }
}

impl Model {
    /// The sizes that both the chip and the model format accept.
    pub(crate) fn legal_sizes(&self, capacity: Capacity) -> RangeInclusive<u64> {
        let chip = &self.chip;
        let bounds = match capacity {
            Capacity::TaskWindow => chip.task_window,
            Capacity::Heap => chip.heap,
            Capacity::DepPool | Capacity::SpillPool => chip.dep_pool,
            Capacity::TensorMap => chip.tensor_map,
            Capacity::ReadyQueue => chip.ready_queue,
            Capacity::WaitList => chip.wait_list,
        };
        let Bounds(least, most) = bounds.unwrap_or(Bounds(0, u64::MAX));
        let format = capacity.range();
        let within_format = |size: u64| size.clamp(*format.start(), *format.end());
        within_format(least)..=within_format(most)
    }

    /// The chip's name, or else the model's.
    pub(crate) fn chip_name(&self) -> &str {
        self.chip.name.as_deref().unwrap_or(self.name())
    }

    /// Whether both models name a chip, and not the same one.
    pub(crate) fn is_another_chip_than(&self, other: &Model) -> bool {
        matches!((&self.chip.name, &other.chip.name), (Some(own), Some(other)) if own != other)
    }

    /// Those of the `used` keys whose values were taken on another chip, under that chip's name.
    pub(crate) fn borrowed(&self, used: &[&'static str]) -> Vec<(&str, Vec<&'static str>)> {
        let Some(own) = &self.chip.name else { return Vec::new() };
        // A value in cycles rests on the clock as well.
        let counts_cycles =
            |entry: &Entry| entry.value.is_array() || entry.value.to_string().contains("cycle");
        let uses_clock = used.iter().filter_map(|key| self.entry(key)).any(counts_cycles);
        let mut borrowed: BTreeMap<&str, Vec<&'static str>> = BTreeMap::new();
        for &key in uses_clock.then_some(&"clocks.core").into_iter().chain(used) {
            let chip = self.entry(key).filter(|entry| entry.value != 0).and_then(|entry| entry.chip.as_ref());
            if let Some(chip) = chip.filter(|&chip| chip != own) {
                borrowed.entry(chip).or_default().push(key);
            }
        }
        borrowed.into_iter().collect()
    }

    /// The other chips that any of this model's times were taken on.
    pub(crate) fn lenders(&self) -> Vec<&str> {
        let times: Vec<_> = super::keys().filter(|key| key.form == Cost::FORM).map(|key| key.name).collect();
        self.borrowed(&times).into_iter().map(|(chip, _)| chip).collect()
    }

    /// A sentence for each setting of this model that its chip does not accept, or that its runtime ignores.
    pub(crate) fn excesses(&self) -> Vec<String> {
        let mut found = Vec::new();
        let mut add = |key: &'static str, value: String, limit: String| {
            found.push(format!("{key}={value} is beyond {}, which {limit}", self.chip_name()));
        };
        if let Some(most) = self.chip.clusters.filter(|&most| self.cores.clusters > most) {
            let unit = self.cores.unit.as_deref().unwrap_or("cluster");
            add(
                "cores.clusters",
                self.cores.clusters.to_string(),
                format!("has {}", counted(most.into(), unit)),
            );
        }
        let other_threads = match self.runtime.kind {
            RuntimeKind::TensormapAndRingbuffer => 1 + u32::from(self.has_wiring_thread()),
            RuntimeKind::HostBuildGraph => u32::from(self.runtime.resolver),
            // It has no threads on the chip and no rings, so the other limits do not apply.
            RuntimeKind::Streams => return found.into_iter().chain(self.ignored_by_streams()).collect(),
        };
        let room = self.chip.threads.map(|threads| threads.saturating_sub(other_threads));
        if let Some(room) = room.filter(|&room| self.runtime.schedulers > room) {
            let limit = format!("has room for {}", counted(room.into(), "scheduler"));
            add("runtime.schedulers", self.runtime.schedulers.to_string(), limit);
        }
        if self.chip.fixed_scheduler == Some(true) {
            let is_scheduler_key = |key: &&str| key.starts_with("runtime.") || key.starts_with("rings.");
            for key in super::keys().map(|key| key.name).filter(is_scheduler_key) {
                if let Some(entry) = self.entry(key).filter(|entry| matches!(entry.origin, Origin::Flag(_))) {
                    add(key, text(&entry.value), "has its scheduler fixed in hardware".to_owned());
                }
            }
        }
        for capacity in Capacity::ALL.into_iter().filter(|&capacity| self.entry(capacity.key()).is_some()) {
            let (sizes, legal) = (self.sizes(capacity), self.legal_sizes(capacity));
            if !sizes.iter().all(|size| legal.contains(size)) {
                let limit =
                    format!("takes {} to {}", capacity.amount(*legal.start()), capacity.amount(*legal.end()));
                add(capacity.key(), capacity.value(sizes), limit);
            }
        }
        found
    }

    /// A sentence for each switch that was set by a flag, and that the other switches leave unread.
    pub(crate) fn idle_switches(&self) -> Vec<String> {
        let runtime = &self.runtime;
        let on_host = runtime.kind == RuntimeKind::HostBuildGraph;
        let (host, device) = ("runtime.kind=host_build_graph", "runtime.kind=tensormap_and_ringbuffer");
        let defers = !on_host && runtime.wiring != Wiring::Orchestrator;
        let wiring = "a graph built on the device, with runtime.wiring=scheduler or thread";
        let switches = [
            ("runtime.resolver", on_host, host),
            ("host.parallel_boot", on_host, host),
            ("runtime.wiring", !on_host, device),
            ("runtime.serial", !on_host, device),
            ("runtime.early_dispatch", !on_host, device),
            ("runtime.early_when_idle", !on_host, device),
            ("rings.publish_every", !on_host, device),
            ("runtime.defer_scope_end", defers, wiring),
            ("runtime.defer_tensor_map", defers, wiring),
            ("runtime.idle_cores_first", runtime.pending_slot, "runtime.pending_slot=true"),
        ];
        let sentence = |(key, is_read, needs): (&str, bool, &str)| {
            let entry =
                self.entry(key).filter(|entry| !is_read && matches!(entry.origin, Origin::Flag(_)))?;
            Some(format!("{key}={} has no effect here: it needs {needs}", text(&entry.value)))
        };
        // The stream runtime reads none of them, and `excesses` says so.
        switches.into_iter().filter(|_| runtime.kind != RuntimeKind::Streams).filter_map(sentence).collect()
    }

    /// A sentence for each key that was set by a flag, and that only the simpler runtime reads.
    fn ignored_by_streams(&self) -> Vec<String> {
        const SECTIONS: [&str; 7] =
            ["cores.", "runtime.", "rings.", "orchestrator.", "scheduler.", "host.", "policy."];
        const READ: [&str; 5] =
            ["cores.clusters", "cores.unit", "runtime.kind", "orchestrator.submit", "orchestrator.alloc"];
        let mut found = Vec::new();
        for (key, entry) in self.entries() {
            let is_ignored = SECTIONS.iter().any(|section| key.starts_with(section)) && !READ.contains(&key);
            if is_ignored && matches!(entry.origin, Origin::Flag(_)) {
                found.push(format!("{key}={} has no effect on the stream runtime", text(&entry.value)));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excesses(model: &str, settings: &[(&str, &str)]) -> Vec<String> {
        let overrides = settings.iter().map(|(key, value)| crate::model::Override::flag(key, value));
        let model = Model::load(model).unwrap().set_all(overrides).unwrap();
        model.excesses()
    }

    #[test]
    fn every_shipped_model_is_within_its_own_limits() {
        for name in crate::model::builtin_names() {
            assert_eq!(excesses(name, &[]), [""; 0], "{name}");
        }
    }

    /// The figures are `PLATFORM_MAX_AICPU_THREADS` of each of simpler's platforms, less one.
    #[test]
    fn the_orchestrator_or_the_resolver_takes_one_thread() {
        let four = ("runtime.schedulers", "4");
        let on_host = ("runtime.kind", "hbg");
        assert_eq!(
            excesses("a2a3", &[four]),
            ["runtime.schedulers=4 is beyond a2a3, which has room for 3 schedulers"]
        );
        assert_eq!(excesses("a2a3", &[four, on_host]).len(), 1);
        assert_eq!(excesses("a2a3", &[four, on_host, ("runtime.resolver", "false")]).len(), 0);
        assert_eq!(excesses("a5", &[four]).len(), 0);
    }

    #[test]
    fn the_stream_runtime_suits_any_chip_and_names_the_settings_that_it_ignores() {
        let streams = ("runtime.kind", "streams");
        assert_eq!(excesses("h100", &[streams, ("orchestrator.submit", "1us")]), [""; 0]);
        assert_eq!(
            excesses("a2a3", &[streams, ("runtime.schedulers", "9")]),
            ["runtime.schedulers=9 has no effect on the stream runtime"]
        );
    }

    #[test]
    fn a_size_is_held_to_the_chips_range_in_every_ring() {
        assert_eq!(excesses("a5", &[("rings.dep_pool", "4")]).len(), 0);
        assert_eq!(
            excesses("a5", &[("rings.dep_pool", "4,4,3,4")]),
            ["rings.dep_pool=4,4,3,4 is beyond a5, which takes 4 to 1,073,741,824"]
        );
    }
}
