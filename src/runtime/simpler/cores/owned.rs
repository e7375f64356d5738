//! One thread's summary of its cores, which saves it from looking at each of them.

use super::set::CoreSet;
use super::slots::Core;
use crate::engine::Time;
use crate::trace::Layout;

pub(crate) struct OwnedCores {
    pub clusters: Vec<u32>,
    /// The cores in the order that the thread polls them. A core's position here is its turn.
    pub sweep: Vec<u32>,
    /// The turns of the busy cores, which are the ones that a pass polls.
    pub polled: CoreSet,
    /// What `polled` was before another actor changed one of the cores.
    pub polled_before: CoreSet,
    /// By turn, the time from which a poll finds something new.
    pub next_events: Vec<Time>,
    /// The idle cores, by [`crate::trace::CoreKind`].
    pub idle: [CoreSet; 2],
    /// The cores whose pending slot can take a block, by kind.
    pub open: [CoreSet; 2],
}

impl OwnedCores {
    pub fn new(layout: &Layout, thread: u16) -> OwnedCores {
        let sweep = layout.sweep(thread);
        let no_turns = CoreSet::new(sweep.len() as u32);
        let no_cores = || std::array::from_fn(|_| CoreSet::new(layout.cores()));
        OwnedCores {
            clusters: (0..layout.clusters).filter(|&cluster| layout.owner(cluster) == Some(thread)).collect(),
            polled: no_turns.clone(),
            polled_before: no_turns,
            next_events: vec![Time::NEVER; sweep.len()],
            idle: no_cores(),
            open: no_cores(),
            sweep,
        }
    }

    /// Brings the summary in line with a core's slots. Every change to a core ends here.
    #[inline(always)]
    pub fn refresh(&mut self, core: &Core) {
        self.next_events[core.turn as usize] = core.next_event();
        self.polled.set(core.turn, core.is_busy());
        self.idle[core.kind as usize].set(core.index, core.is_idle());
        self.open[core.kind as usize].set(core.index, core.is_open());
    }
}
