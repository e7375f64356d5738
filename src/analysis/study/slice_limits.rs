//! How many of its tensor slices' bytes a recorded task can really have moved.
//!
//! Slices are only an upper bound: a task may name a whole tensor and touch a tile, and L2 serves some of the rest.
//! A recorded time, though, proves that HBM kept up. So each task is held to its fair share of HBM in a replay with
//! nothing changed, and stating its bytes does not slow that replay.

use rustc_hash::FxHashMap;

use crate::engine::Time;
use crate::error::Result;
use crate::model::Model;
use crate::sim::{self, Options, Runner};
use crate::trace::Trace;
use crate::workload::{Op, Program, SliceLimits, graph};

/// The share of HBM that is given out. The device rounds each block's rate up by as much as the rest.
const USABLE: f64 = 0.98;

/// The limits of the tasks whose slices ask for too much. `program` and `model` are as they were recorded.
pub(super) fn of(program: &Program, model: &Model, runner: &Runner) -> Result<SliceLimits> {
    let Some(hbm) = model.memory.hbm else { return Ok(SliceLimits::default()) };
    let options = Options { trace: true, skip_advice: true, ..runner.options(None) };
    let trace = sim::run(program, model, &options)?.trace.unwrap_or_default();
    let mut work = vec![0.0; trace.tasks.len()];
    trace.rows.iter().for_each(|row| work[row.task as usize] += (row.end - row.start).ps() as f64);
    let indices: FxHashMap<(u32, u64), usize> =
        trace.tasks.iter().enumerate().map(|(index, task)| ((task.rank, task.id), index)).collect();

    let mut limits = SliceLimits::default();
    for rank in 0..program.ranks {
        // Rates are the bytes that one block asks for in a picosecond.
        let (mut rates, mut places) = (vec![0.0; work.len()], Vec::new());
        graph::walk(program, rank, |step| {
            if let (Op::Submit, Some(&task)) = (step.op, indices.get(&(rank, step.submit.id.wide()))) {
                rates[task] = step.submit.slice_bytes() as f64 / work[task].max(1.0);
                places.push((task, step.submit.place));
            }
            Ok(())
        })?;
        let shares = least_shares(&trace, &rates, USABLE * hbm.bytes_per_second as f64 / 1e12);
        let cut = places.into_iter().filter(|&(task, _)| shares[task] < rates[task]);
        limits.extend(cut.map(|(task, place)| (place, ((shares[task] * work[task]) as u64).max(1))));
    }
    Ok(limits)
}

/// For each task, the lowest rate that max-min sharing of `capacity` gives any of its blocks at any time.
fn least_shares(trace: &Trace, rates: &[f64], capacity: f64) -> Vec<f64> {
    let rows = trace.rows.iter().filter(|row| rates[row.task as usize] > 0.0 && row.end > row.start);
    // At one instant, ends come before starts.
    let mut events: Vec<(Time, bool, usize)> = rows
        .flat_map(|row| [(row.start, true, row.task as usize), (row.end, false, row.task as usize)])
        .collect();
    events.sort_unstable();
    // The task of each running block, the lowest rate first.
    let (mut running, mut shares) = (Vec::<usize>::new(), rates.to_vec());
    for (_, is_start, task) in events {
        let at = running.partition_point(|&other| (rates[other], other) < (rates[task], task));
        if !is_start {
            running.remove(at);
            continue;
        }
        running.insert(at, task);
        let mut left = capacity;
        for (served, &task) in running.iter().enumerate() {
            let share = rates[task].min(left / (running.len() - served) as f64);
            (shares[task], left) = (shares[task].min(share), left - share);
        }
    }
    shares
}
