//! Tells a run of simpler's CPU simulator from one on a chip.
//!
//! Both write the same files, with the same counter frequency. But the simulator has a fixed width,
//! and its cores and schedulers are threads that wait for the host's operating system.

use crate::engine::Time;
use crate::trace::{BlockExecution, Trace};

/// `SIM_AUTO_BLOCKDIM`, in upstream's `device_runner_base.h`. On a chip, a run takes every cluster.
const CLUSTERS: u32 = 8;
/// A chip's quickest hand-offs take about 1 us, and a core's very first takes up to 9.
const SLOW_HAND_OFF: Time = Time::from_us(20);
const LONG_KERNEL: Time = Time::from_us(10_000);

/// Sets `cpu_simulator` only if two signs agree, since a chip can show any one. A lone sign gets a note.
pub(super) fn judge(trace: &mut Trace, platform: Option<&str>) {
    let mut signs = Vec::new();
    let stated = platform.filter(|platform| platform.ends_with("sim"));
    signs.extend(stated.map(|platform| format!("its platform is `{platform}`")));
    if trace.layout.clusters == CLUSTERS {
        signs.push(format!("it has the simulator's {CLUSTERS} clusters"));
    }
    if let Some(time) = slow_hand_off(trace, |row| Some(row.start - row.dispatch?)) {
        signs.push(format!("90% of kernels start {time} or more after their dispatch"));
    }
    if let Some(time) = slow_hand_off(trace, |row| Some(row.finish? - row.end)) {
        signs.push(format!("90% of ends take {time} or more to be noticed"));
    }
    let long = trace.rows.iter().filter(|row| row.end - row.start >= LONG_KERNEL).count();
    if 2 * long > trace.rows.len() {
        signs.push(format!("most kernels last over {LONG_KERNEL}"));
    }
    trace.origin.cpu_simulator = stated.is_some() || signs.len() >= 2;
    let signs = signs.join("; ");
    if trace.origin.cpu_simulator {
        let note = format!("this looks like simpler's CPU simulator, so its times are not a chip's: {signs}");
        trace.notes.insert(0, note);
    } else if !signs.is_empty() {
        trace
            .notes
            .push(format!("one sign, which a chip can show too, points to simpler's CPU simulator: {signs}"));
    }
}

/// The tenth percentile of the hand-off times, if it is slow. A busy chip has many slow ones too,
/// behind pending slots and gates, so only the quickest tell.
fn slow_hand_off(trace: &Trace, time: fn(&BlockExecution) -> Option<Time>) -> Option<Time> {
    let mut times: Vec<Time> = trace.rows.iter().filter_map(time).collect();
    if times.is_empty() {
        return None;
    }
    let tenth = times.len() / 10;
    Some(*times.select_nth_unstable(tenth).1).filter(|&time| time > SLOW_HAND_OFF)
}
