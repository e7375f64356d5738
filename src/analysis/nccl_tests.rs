//! The times that nccl-tests would print on a model, beside those that it did print.

use std::borrow::Cow;

use crate::engine::Time;
use crate::engine::units::{counted, size};
use crate::error::{Error, Result};
use crate::formats::nccl_tests::{Line, Test, TestKind};
use crate::model::{self, Cost, Fitted, Model, Override, SetUp};
use crate::sim::{Benchmark, Exchange, Runner, Timed, map_in_parallel, time_benchmark};
use crate::workload::body::fabric::Pattern;

/// With the right costs, nine times in ten are within this factor of their predictions. reports/accuracy.md
/// counts how many the likely ranges hold.
const MECHANISM_ERROR: f64 = 1.25;

/// One test beside its prediction.
pub(crate) struct TestCase<'a> {
    pub test: &'a Test,
    pub model: String,
    pub fitted: Fitted,
    /// Whether the model is of another GPU than the test ran on.
    pub is_other_chip: bool,
    pub lines: Vec<LineCase>,
    pub notes: Vec<String>,
}

pub(crate) struct LineCase {
    pub bytes: u64,
    pub measured: Time,
    pub predicted: Time,
    /// Where a measured time should lie. Nothing can be said of a network that the model was not fitted to.
    pub likely: Option<[Time; 2]>,
    /// The devices' part. An empty collective has none.
    pub call: Option<Timed>,
    /// Whether the difference is the model's error.
    pub is_counted: bool,
}

impl LineCase {
    pub fn error(&self) -> f64 {
        self.predicted.error_from(self.measured)
    }

    /// Whether the launching thread sets the pace, and not the devices.
    pub fn is_host_bound(&self) -> bool {
        self.call.is_none_or(|call| call.time < self.predicted)
    }
}

/// The geometric mean of the larger time over the smaller, less one, of the lines that count.
pub(crate) fn geometric_error<'a>(lines: impl IntoIterator<Item = &'a LineCase>) -> Option<f64> {
    let counted = lines.into_iter().filter(|line| line.is_counted);
    let errors: Vec<f64> = counted.map(|line| log_ratio(line.predicted, line.measured).abs()).collect();
    (!errors.is_empty()).then(|| libm::expm1(errors.iter().sum::<f64>() / errors.len() as f64))
}

pub(crate) fn log_ratio(time: Time, other: Time) -> f64 {
    libm::log(time.ps().max(1) as f64 / other.ps().max(1) as f64)
}

/// The built-in model that is named in a GPU's name, as `a100` is in `NVIDIA A100-SXM4-40GB`.
pub(crate) fn own_model(test: &Test) -> Result<&'static str> {
    model::builtin_for_device(&test.gpu).ok_or_else(|| {
        let cause = format!(
            "it ran on `{}`, of which there is no built-in model; give `--model` the nearest one, such as a100 or h100",
            test.gpu
        );
        Error::new(&test.file, cause)
    })
}

/// The model with the test's own settings, and with nodes that can hold its ranks.
pub(crate) fn model_for<'m>(test: &Test, model: &'m Model) -> Result<Cow<'m, Model>> {
    let mut changes: Vec<Override> =
        test.settings.iter().map(|(key, value)| Override::flag(key, value)).collect();
    match model.network.0 {
        None if test.node_count() > 1 => {
            let cause = format!(
                "it ran on {} nodes, and the model {} has no `network`",
                test.node_count(),
                model.name()
            );
            return Err(Error::new(test.name(), cause));
        }
        Some(network) if network.ranks_per_node < test.ranks_per_node() => {
            changes.extend(
                network.resized(test.ranks_per_node()).map(|(key, value)| Override::flag(key, &value)),
            );
        }
        _ => {}
    }
    Ok(if changes.is_empty() { Cow::Borrowed(model) } else { Cow::Owned(model.set_all(changes)?) })
}

fn exchange(test: &Test) -> Exchange {
    let ranks = test.nodes.len() as u32;
    Exchange::Collective(match test.kind {
        TestKind::AllReduce => Pattern::AllReduce,
        TestKind::AllGather | TestKind::Hypercube => Pattern::AllGather,
        TestKind::ReduceScatter => Pattern::ReduceScatter,
        TestKind::AllToAll => Pattern::AllToAll,
        // A reduce is a broadcast's chain, run backwards.
        TestKind::Broadcast | TestKind::Reduce => Pattern::Broadcast,
        _ if ranks == 1 => Pattern::AllToAll,
        TestKind::SendReceive => {
            return Exchange::Pairs((0..ranks).map(|rank| (rank, (rank + 1) % ranks)).collect());
        }
        TestKind::Gather => return Exchange::Pairs((1..ranks).map(|rank| (rank, 0)).collect()),
        TestKind::Scatter => return Exchange::Pairs((1..ranks).map(|rank| (0, rank)).collect()),
    })
}

/// How many peers the busiest rank names in one call. It is none for a ring or a tree.
pub(crate) fn peers(test: &Test) -> Option<u64> {
    match test.kind {
        TestKind::SendReceive => Some(1),
        TestKind::AllToAll | TestKind::Gather | TestKind::Scatter => Some(test.nodes.len() as u64),
        _ => None,
    }
}

/// The devices' part of one line, on a model from [`model_for`]. An empty ring or tree never reaches them.
pub(crate) fn call(test: &Test, line: Line, model: &Model) -> Result<Option<Timed>> {
    let exchange = &exchange(test);
    let bytes = match (exchange, peers(test)) {
        (_, None) if line.bytes == 0 => return Ok(None),
        (Exchange::Pairs(_), Some(peers)) => line.bytes / peers,
        _ => line.bytes,
    };
    let timed = time_benchmark(Benchmark { exchange, bytes, nodes: &test.nodes }, model);
    timed.map(Some).map_err(|cause| Error::new(format!("{}, {}", test.name(), size(line.bytes)), cause))
}

/// The test makes its calls back to back, so the slower of the launching thread and the devices sets its time.
pub(crate) fn reported_time(test: &Test, call: Option<Timed>, model: &Model) -> Time {
    let mean = |cost: Option<Cost>| cost.map_or(Time::ZERO, |cost| cost.mean);
    let for_one_rank = model.collectives.0.map_or(Time::ZERO, |library| {
        mean(library.enqueue)
            + match peers(test) {
                Some(peers) => mean(library.enqueue_peer) * peers,
                None => mean(library.enqueue_channel) * call.map_or(0, |call| call.channels),
            }
    });
    (for_one_rank * test.ranks_per_thread).max(call.map_or(Time::ZERO, |call| call.time))
}

pub(crate) fn validate<'a>(
    test: &'a Test,
    filed: &Model,
    overrides: &[Override],
    runner: &Runner,
) -> Result<TestCase<'a>> {
    let changed = filed.set_all(overrides.iter().cloned())?;
    let model = model_for(test, &changed)?;
    let fitted = filed.fitted(&test.fingerprint());
    let own = own_model(test).and_then(Model::load);
    let is_other_chip =
        !filed.is_calibrated_by_user() && own.is_ok_and(|own| filed.is_another_chip_than(&own));
    let is_unknown =
        |key| changed.entry(key).is_some_and(|entry| entry.is_built_in) && !fitted.describes_hardware();
    let is_unknown_network = test.node_count() > 1 && is_unknown("network.bandwidth");
    let has_unknown_links =
        test.ranks_per_node() > 1 && model::is_pcie_card(&test.gpu) && is_unknown("links.bandwidth");
    let is_comparable = test.unusual.is_none() && !is_other_chip;
    let has_range = is_comparable && !is_unknown_network && !has_unknown_links;
    let extremes = if has_range { extremes(test, &changed)? } else { Vec::new() };
    let lines = map_in_parallel(test.lines.len(), &|index| {
        runner.control.check()?;
        let line = test.lines[index];
        let timed = call(test, line, &model)?;
        let predicted = reported_time(test, timed, &model);
        let mut ends = Vec::new();
        for (extreme, sign) in extremes.iter().zip([-1.0, 1.0]) {
            let of_costs = log_ratio(reported_time(test, call(test, line, extreme)?, extreme), predicted);
            ends.push(predicted.scaled(libm::exp(sign * libm::hypot(of_costs, libm::log(MECHANISM_ERROR)))));
        }
        runner.control.advance();
        let is_counted = is_comparable && line.bytes > 0 && line.time > Time::ZERO;
        Ok(LineCase {
            bytes: line.bytes,
            measured: line.time,
            predicted,
            likely: ends.try_into().ok(),
            call: timed,
            is_counted,
        })
    })?;

    let (name, mut notes) = (filed.name(), test.notes.clone());
    notes.extend(test.unusual.map(|reason| format!("{reason}, so no error is counted")));
    if is_other_chip {
        notes.push(format!(
            "it ran on {}, and the model {name} is of another chip, so no error is counted",
            test.gpu
        ));
    } else if is_unknown_network {
        notes.push(format!(
            "the network of {name} is another cluster's, and networks differ many times over; `tickmesh calibrate` \
             fits this one"
        ));
    }
    if has_unknown_links && !is_other_chip {
        notes.push(format!(
            "{} is a PCIe card, and the links of {name} are those of an SXM board; `tickmesh calibrate` fits these",
            test.gpu
        ));
    }
    if let Some(network) = changed.network.0.filter(|network| network.ranks_per_node < test.ranks_per_node())
        && test.node_count() > 1
    {
        notes.push(format!(
            "{name} has {} in a node, and this run {}. Its ports are assumed to grow in step",
            counted(network.ranks_per_node.into(), "rank"),
            test.ranks_per_node()
        ));
    }
    if !overrides.is_empty() {
        let flags: Vec<String> = overrides.iter().map(|change| change.origin.describe()).collect();
        notes.push(format!("the error includes the effect of {}", flags.join(" ")));
    }
    Ok(TestCase { test, model: name.to_owned(), fitted, is_other_chip, lines, notes })
}

/// The test's model with every cost at the fast end of its range, and at the slow end.
fn extremes(test: &Test, model: &Model) -> Result<Vec<Model>> {
    let mut ranges = model.cost_ranges(SetUp::Same)?;
    // What the library believes is exact, however wrong it is.
    ranges.retain(|range| !range.key.contains(".rated_"));
    let at = |position| {
        let costs: Vec<_> = ranges.iter().map(|range| (range.key, range.at(position, 1.0))).collect();
        Ok(model_for(test, &model.with_costs(&costs)?)?.into_owned())
    };
    [-1.0, 1.0].into_iter().map(at).collect()
}
