//! Finding the smallest rings that a workload needs.

use serde_json::json;

use super::answer::{Answer, impl_result};
use super::setup::{Setup, check_percent};
use super::workload::Workload;
use crate::analysis::study::{Setting, rings};
use crate::error::Result;
use crate::model::Capacity;
use crate::report::Page;

/// What [`size_rings`] aims for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SizeRingsOptions {
    /// The model, and the changes to it.
    pub setup: Setup,
    /// The slowdown that still counts as no cost.
    pub tolerance_percent: f64,
}

/// What [`size_rings`] found. It has failed, and has no figures, if the workload fails whatever its rings.
#[derive(Clone, Debug)]
pub struct RingSizes {
    answer: Answer,
    found: Option<Found>,
}

#[derive(Clone, Debug)]
struct Found {
    unlimited_latency_ns: f64,
    finishes: RingFit,
    costs_no_time: RingFit,
    notes: Vec<String>,
}

/// Sizes that meet a goal together. Each list has a size for each ring, and is none if the workload
/// says too little to size that resource.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RingFit {
    /// The latency with these sizes, and with no noise.
    pub latency_ns: f64,
    /// The settings that give these sizes.
    pub set: Vec<Setting>,
    /// The task windows, in slots.
    pub task_window: Option<Vec<u64>>,
    /// The heaps, in bytes.
    pub heap: Option<Vec<u64>>,
    /// The dependency pools, in entries.
    pub dep_pool: Option<Vec<u64>>,
}

impl_result!(RingSizes);

impl RingSizes {
    /// The latency with rings that never fill.
    pub fn unlimited_latency_ns(&self) -> Option<f64> {
        self.found.as_ref().map(|found| found.unlimited_latency_ns)
    }

    /// The smallest sizes with which the workload finishes.
    pub fn finishes(&self) -> Option<&RingFit> {
        self.found.as_ref().map(|found| &found.finishes)
    }

    /// The smallest sizes that make it no slower than rings that never fill.
    pub fn costs_no_time(&self) -> Option<&RingFit> {
        self.found.as_ref().map(|found| &found.costs_no_time)
    }

    /// Which resources are not sized, and which assumptions the sizes need.
    pub fn notes(&self) -> &[String] {
        self.found.as_ref().map_or(&[], |found| &found.notes)
    }
}

impl RingFit {
    fn of(found: &rings::RingSizes, fit: &rings::Fit) -> RingFit {
        let sizes = |capacity| found.sized.contains(&capacity).then(|| fit.sizes[capacity].to_vec());
        RingFit {
            latency_ns: fit.latency.ns(),
            set: found.settings(fit),
            task_window: sizes(Capacity::TaskWindow),
            heap: sizes(Capacity::Heap),
            dep_pool: sizes(Capacity::DepPool),
        }
    }
}

/// Finds the smallest task windows, heaps and dependency pools, as `tickmesh size-rings` does.
pub fn size_rings(workload: &Workload, options: &SizeRingsOptions) -> Result<RingSizes> {
    check_percent("tolerance_percent", options.tolerance_percent)?;
    let experiment = workload.experiment(&options.setup)?;
    experiment.runner.control.begin("simulating each size", None)?;
    let (name, mut page) = (experiment.name(), Page::default());
    let sizes = match rings::size_rings(&experiment, options.tolerance_percent / 100.0)? {
        Ok(sizes) => sizes,
        Err(diagnostics) => {
            page.heading(format!("{name} fails whatever its task windows, heaps and dependency pools"));
            page.diagnostics(&diagnostics);
            let json = json!({ "name": name, "diagnostics": diagnostics });
            // A wait that outlasts the real runtime's timer is only a warning, but it fails on the chip.
            let answer = Answer { text: page.terminal(), json, diagnostics, failed: true };
            return Ok(RingSizes { answer, found: None });
        }
    };
    let latency = sizes.unlimited.summary.latency;
    page.heading(format!("{name}: {latency} with rings that never fill"));
    page.ring_sizes(&sizes);
    let json = json!({
        "name": name,
        "diagnostics": [],
        "unlimited_latency_ns": latency.ns(),
        "finishes": sizes.json(&sizes.finishing),
        "costs_no_time": sizes.json(&sizes.free),
        "notes": sizes.notes,
    });
    let found = Found {
        unlimited_latency_ns: latency.ns(),
        finishes: RingFit::of(&sizes, &sizes.finishing),
        costs_no_time: RingFit::of(&sizes, &sizes.free),
        notes: sizes.notes,
    };
    Ok(RingSizes { answer: Answer::new(page.terminal(), json, Vec::new()), found: Some(found) })
}
