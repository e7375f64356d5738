//! The rings that give tasks their slots, heap blocks and pool entries, and the sizes that they need.

mod heap;
mod heap_size;
mod holds;
pub(super) mod remedy;
mod ring;
pub(crate) mod sizing;

use std::ops::{Index, IndexMut};

use super::stall::OrchestratorWait;
use super::task::{Task, TaskTable};
use crate::context::Env;
use crate::model::Model;
use crate::trace::RINGS;
pub(super) use holds::HoldList;
pub(super) use ring::{INLINE_EDGES, Ring};

pub(super) struct Rings {
    rank: u32,
    rings: [Ring; RINGS],
    /// Whether a watermark has been published since [`Rings::take_new_watermarks`].
    has_published: bool,
}

impl Rings {
    pub fn new(rank: u32, model: &Model) -> Rings {
        Rings { rank, rings: std::array::from_fn(|ring| Ring::new(model, ring)), has_published: false }
    }

    /// Frees the consumed tasks at a ring's old end, each after `reset`. Returns whether it published
    /// the watermark.
    #[inline]
    pub fn reclaim(
        &mut self,
        ring: usize,
        tasks: &mut TaskTable,
        mut reset: impl FnMut(&mut Task),
        wait: &mut OrchestratorWait,
        env: &mut Env,
    ) -> bool {
        if !tasks.head(ring).is_some_and(Task::is_consumed) {
            return false;
        }
        while let Some(task) = tasks.reclaim(ring) {
            reset(task);
            self.rings[ring].reclaim(task);
        }
        let is_due = self.rings[ring].is_due();
        if is_due {
            self.publish(ring, wait, env);
        }
        wait.on_reclaim(env);
        is_due
    }

    /// Shows the orchestrator a ring's true watermark.
    pub fn publish(&mut self, ring: usize, wait: &mut OrchestratorWait, env: &mut Env) {
        self.rings[ring].publish();
        self.has_published = true;
        self.record_level(ring, env);
        wait.on_watermark(ring, env);
    }

    /// Each ring's watermark, if any has been published since the last call.
    #[inline]
    pub fn take_new_watermarks(&mut self) -> Option<[u32; RINGS]> {
        std::mem::take(&mut self.has_published).then(|| self.rings.each_ref().map(Ring::watermark))
    }

    /// Empties the rings, as the runtime does before each round.
    pub fn reset(&mut self, env: &mut Env) {
        for ring in 0..RINGS {
            let was_in_use = self.rings[ring].level().tasks > 0;
            self.rings[ring].reset(env.model, ring);
            if was_in_use {
                self.record_level(ring, env);
            }
        }
    }

    fn record_level(&self, ring: usize, env: &mut Env) {
        env.recorder.level(self.rank, ring, self.rings[ring].level(), env.clock.now);
    }
}

impl Index<usize> for Rings {
    type Output = Ring;

    fn index(&self, ring: usize) -> &Ring {
        &self.rings[ring]
    }
}

impl IndexMut<usize> for Rings {
    fn index_mut(&mut self, ring: usize) -> &mut Ring {
        &mut self.rings[ring]
    }
}
