//! The layered task graph and its list scheduler, without a clock. Each binary brings its own.

use std::collections::VecDeque;

const WIDTH: u32 = 256;
const CORES: u32 = 72;

/// One FIFO queue in front of identical cores.
pub struct Scheduler {
    /// Task `i`'s successors are `successors[offsets[i]..offsets[i + 1]]`, in rising order.
    offsets: Vec<u32>,
    successors: Vec<u32>,
    unmet: Vec<u8>,
    ready: VecDeque<u32>,
    idle: u32,
    makespan: u64,
    sum_of_ends: u64,
}

fn predecessors(task: u32) -> [usize; 3] {
    let (layer, column) = (task / WIDTH, task % WIDTH);
    [0, 85, 170].map(|shift| (WIDTH * (layer - 1) + (5 * column + layer + shift) % WIDTH) as usize)
}

impl Scheduler {
    /// Builds a graph with as many tasks as the first argument says.
    pub fn from_arguments() -> Scheduler {
        let tasks: u32 = std::env::args().nth(1).and_then(|text| text.parse().ok()).expect("a task count");
        let mut offsets = vec![0; tasks as usize + 1];
        (WIDTH..tasks).flat_map(predecessors).for_each(|before| offsets[before] += 1);
        (1..offsets.len()).for_each(|task| offsets[task] += offsets[task - 1]);
        let mut successors = vec![0; offsets[tasks as usize] as usize];
        for task in (WIDTH..tasks).rev() {
            for before in predecessors(task) {
                offsets[before] -= 1;
                successors[offsets[before] as usize] = task;
            }
        }
        let unmet = (0..tasks).map(|task| if task < WIDTH { 0 } else { 3 }).collect();
        let ready = (0..tasks.min(WIDTH)).collect();
        Scheduler { offsets, successors, unmet, ready, idle: CORES, makespan: 0, sum_of_ends: 0 }
    }

    /// Gives the next ready task to an idle core, and returns it with its duration in microseconds.
    #[inline]
    pub fn dispatch(&mut self) -> Option<(u32, u64)> {
        let idle = self.idle.checked_sub(1)?;
        let task = self.ready.pop_front()?;
        self.idle = idle;
        Some((task, u64::from(1 + (task.wrapping_mul(2_654_435_761) >> 16) % 20)))
    }

    /// Frees a task's core and queues what it was the last to hold back.
    #[inline]
    pub fn retire(&mut self, task: u32, now: u64) {
        (self.idle, self.makespan, self.sum_of_ends) = (self.idle + 1, now, self.sum_of_ends + now);
        let range = self.offsets[task as usize] as usize..self.offsets[task as usize + 1] as usize;
        for &next in &self.successors[range] {
            self.unmet[next as usize] -= 1;
            if self.unmet[next as usize] == 0 {
                self.ready.push_back(next);
            }
        }
    }

    /// Prints the result as every peer does.
    pub fn print(&self) {
        println!(r#"{{"makespan_ns": {}, "sum_of_ends_us": {}}}"#, self.makespan * 1000, self.sum_of_ends);
    }
}
