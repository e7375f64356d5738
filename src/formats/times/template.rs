//! The CSV of a graph's kernels, for its user to fill in with times.

use std::collections::BTreeMap;

use super::Timing;
use crate::engine::Time;
use crate::engine::units::exact_time;
use crate::io::text::csv_text;
use crate::trace::{Shape, TaskKind, Trace};

/// One kernel's tasks together.
#[derive(Default)]
struct Totals {
    first: usize,
    tasks: u64,
    blocks: u64,
    /// For each core of the cluster, the picoseconds of the blocks whose time is known, and their number.
    known: [(u128, u128); 3],
}

/// A row for each kernel, in the order of their first use, with the mean time of a block where that is known.
/// A MIX kernel's is that of its slowest core.
pub(crate) fn template(graph: &Trace, timing: &Timing) -> String {
    let mut kernels: BTreeMap<&str, Totals> = BTreeMap::new();
    let given = |task: usize| timing.given.get(task).and_then(Option::as_ref);
    for (index, task) in graph.tasks.iter().enumerate().filter(|(_, task)| task.kind == TaskKind::Kernel) {
        let totals =
            kernels.entry(graph.kernel_name(task)).or_insert(Totals { first: index, ..Totals::default() });
        let blocks = given(index).map_or(task.blocks, |given| given.blocks);
        (totals.tasks, totals.blocks) = (totals.tasks + 1, totals.blocks + u64::from(blocks));
        let Some(given) = given(index).filter(|given| !given.is_assumed) else { continue };
        for part in task.parts.iter() {
            let times = given.times[part].iter().cycle().take(blocks as usize);
            totals.known[part].0 += times.map(|time| u128::from(time.ps())).sum::<u128>();
            totals.known[part].1 += u128::from(blocks);
        }
    }
    for row in graph.rows.iter().filter(|row| given(row.task as usize).is_none()) {
        let task = &graph.tasks[row.task as usize];
        if let Some(totals) = kernels.get_mut(graph.kernel_name(task)) {
            let known = &mut totals.known[task.parts.run_by(graph.layout.part(row.core))];
            *known = (known.0 + u128::from((row.end - row.start).ps()), known.1 + 1);
        }
    }
    let mut kernels: Vec<_> = kernels.into_iter().collect();
    kernels.sort_by_key(|(_, totals)| totals.first);
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["kernel", "time", "cores", "tasks", "blocks"]).expect("memory takes any text");
    for (name, totals) in kernels {
        let mean = totals.known.iter().filter_map(|&(ps, blocks)| ps.checked_div(blocks)).max();
        let cores = match graph.tasks[totals.first].parts.shape() {
            Shape::Aic => "aic",
            Shape::Aiv => "aiv",
            Shape::Mix => "mix",
        };
        let time = mean.map(|ps| exact_time(Time(ps as u64)));
        table
            .serialize((csv_text(name), time, cores, totals.tasks, totals.blocks))
            .expect("memory takes any text");
    }
    String::from_utf8(table.into_inner().expect("memory takes any text")).expect("every cell is text")
}
