//! One line for each run of a block on a core, and one for each other task.

use std::io::{self, Write};

use crate::engine::Time;
use crate::io::text::csv_text;
use crate::trace::{BlockExecution, Interval, Parts, Shape, Trace};

const HEADER: [&str; 16] = [
    "rank",
    "task",
    "kernel",
    "block",
    "core",
    "core_kind",
    "submitted_ns",
    "ready_ns",
    "dispatch_ns",
    "receive_ns",
    "start_ns",
    "end_ns",
    "finish_ns",
    "completed_ns",
    "duration_ns",
    "part",
];

pub(super) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    let has_tracks = trace.tasks.iter().any(|task| task.track.is_some());
    table.write_record(HEADER.into_iter().chain(has_tracks.then_some("track")))?;
    let mut rows: Vec<&BlockExecution> = trace.rows.iter().collect();
    rows.sort_by_key(|row| (row.task, row.block, row.core));
    let mut executions = vec![None; trace.tasks.len()];
    for execution in &trace.executions {
        executions[execution.task as usize] = Some(execution.interval());
    }
    let mut rest = &rows[..];
    for (index, task) in (0..).zip(&trace.tasks) {
        let (own, later) = rest.split_at(rest.iter().take_while(|row| row.task == index).count());
        rest = later;
        let track = trace.track_of(index).map(|track| csv_text(&track.name));
        for row in own.iter().map(|&row| Some(row)).chain(own.is_empty().then_some(None)) {
            let run = row.map(BlockExecution::interval).or(executions[index as usize]);
            let times = [
                task.submit.map(|submit| submit.end),
                task.ready,
                row.and_then(|row| row.dispatch),
                row.and_then(|row| row.receive),
                run.map(|run| run.start),
                run.map(|run| run.end),
                row.and_then(|row| row.finish),
                task.completed,
                run.map(Interval::length),
            ];
            table.serialize((
                task.rank,
                task.label(),
                csv_text(trace.kernel_name(task)),
                row.map(|row| row.block),
                row.map(|row| row.core),
                row.map(|row| csv_text(trace.layout.kind_name(trace.layout.kind(row.core)))),
                times.map(|time| time.map(Time::ns)),
                row.map(|row| part(trace, row)),
                has_tracks.then_some(&track).as_slice(),
            ))?;
        }
    }
    table.flush()
}

/// Which of its block's kernels a row ran. Unlike its core, that is the same on every schedule.
fn part(trace: &Trace, row: &BlockExecution) -> &'static str {
    let parts = trace.tasks[row.task as usize].parts;
    match parts.shape() {
        _ if trace.layout.unit.is_some() => "core",
        Shape::Aic => "aic",
        Shape::Aiv => "aiv",
        Shape::Mix => Parts::NAMES[parts.run_by(trace.layout.part(row.core))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixtures::{HOSTILE, chain};

    fn lines(trace: &Trace) -> Vec<csv::StringRecord> {
        let mut bytes = Vec::new();
        write(trace, &mut bytes).unwrap();
        csv::Reader::from_reader(&bytes[..]).records().map(Result::unwrap).collect()
    }

    #[test]
    fn rows_come_in_task_order_and_a_task_that_never_ran_keeps_its_line() {
        let mut trace = chain(&["a", "b", "c"]);
        trace.rows.pop();
        trace.rows.reverse();
        let found: Vec<_> =
            lines(&trace).iter().map(|line| [1, 2, 10, 14].map(|i| &line[i]).join(" ")).collect();
        assert_eq!(found, ["t0 a 2000.0 8000.0", "t1 b 12000.0 8000.0", "t2 c  "]);
    }

    #[test]
    fn names_stay_text() {
        let lines = lines(&chain(&[HOSTILE, "=1+1"]));
        assert_eq!([&lines[0][2], &lines[1][2]], [HOSTILE, "'=1+1"]);
    }
}
