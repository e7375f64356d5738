//! The order in which a thread offers its free cores to the queues, and the rules that skip a stage.

use crate::context::Env;
use crate::runtime::simpler::cores::Slots;
use crate::runtime::simpler::policy;
use crate::runtime::simpler::shared::Shared;
use crate::trace::Shape;

/// One offer of free cores to one queue.
#[derive(Clone, Copy)]
pub(super) struct DispatchStage {
    pub shape: Shape,
    pub slots: Slots,
    pub sync_start: bool,
    /// Whether it takes candidates for early dispatch, and not ready tasks.
    pub early: bool,
    /// The queue of its shape and `sync_start`.
    pub queue: usize,
}

/// A thread's stages for the ready queues, or for the candidates for early dispatch.
///
/// `sync_start` tasks go before others, idle cores before pending slots, and MIX before AIC and AIV.
/// Odd threads take AIV before AIC.
pub(super) fn in_order(thread: usize, early: bool) -> Vec<DispatchStage> {
    let shapes = match thread % 2 {
        0 => [Shape::Mix, Shape::Aic, Shape::Aiv],
        _ => [Shape::Mix, Shape::Aiv, Shape::Aic],
    };
    // The blocks of a `sync_start` task can wait in pending slots only behind a gate.
    let sync_start_slots = if early { Slots::Any } else { Slots::Idle };
    let mut stages = Vec::new();
    for (sync_start, slots) in [(true, sync_start_slots), (false, Slots::Idle), (false, Slots::Pending)] {
        for shape in shapes {
            stages.push(DispatchStage {
                shape,
                slots,
                sync_start,
                early,
                queue: policy::queue(shape, sync_start),
            });
        }
    }
    stages
}

impl DispatchStage {
    /// Whether the stage has a task to dispatch, and the runtime's rules let it run.
    #[inline]
    pub fn may_run(&self, thread: usize, shared: &Shared, env: &Env) -> bool {
        let (lengths, cores) = (shared.queues.lengths(self.early), &shared.cores);
        if lengths.of(self.queue) == 0 {
            return false;
        }
        if self.shape != Shape::Mix {
            let is_full = !self.sync_start && cores.free_cores(thread, self.shape, self.slots) == 0;
            let mix_goes_first = lengths.of(policy::queue(Shape::Mix, self.sync_start)) > 0;
            if is_full || mix_goes_first {
                return false;
            }
        }
        // A pending block is not moved, so none is posted while another thread could start it at once.
        let could_start_it = |peer| peer != thread && cores.has_idle(peer, self.shape);
        self.slots != Slots::Pending
            || !env.model.runtime.idle_cores_first
            || !(0..cores.threads()).any(could_start_it)
    }
}
