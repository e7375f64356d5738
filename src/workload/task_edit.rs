//! The edits that change one task at a time. A cursor makes them as it reads, so an edited script still streams.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::body::Call;
use super::submit::{Durations, Submit};
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::trace::TaskKind;

pub(crate) type SliceLimits = FxHashMap<SourceSpan, u64>;

/// What becomes of each task of one kernel. The fields apply in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TaskEdit {
    pub blocks: Option<u32>,
    pub time: Option<Time>,
    /// A body is scaled through its own `scale`.
    pub scale: Option<f64>,
    pub bytes: Option<Bytes>,
    pub sync_start: Option<bool>,
    pub early: Option<bool>,
}

/// How many bytes a task moves to and from HBM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bytes {
    Stated(u64),
    /// As many as its tensor slices hold.
    Slices,
}

impl TaskEdit {
    #[inline(never)]
    pub fn apply(&self, task: &mut Submit, limits: &SliceLimits) {
        if task.kind != TaskKind::Kernel || task.collective.is_some() || *self == TaskEdit::default() {
            return;
        }
        let blocks = self.blocks.unwrap_or(task.blocks);
        task.sync_start = self.sync_start.unwrap_or(task.sync_start) && blocks > 1;
        task.early = self.early.unwrap_or(task.early);
        task.durations = match (&task.durations, self.time) {
            (Durations::Body(call), None) => {
                let (args, scalars) = (call.args.clone(), call.scalars.clone());
                Durations::Body(Arc::new(Call {
                    blocks,
                    sync_start: task.sync_start,
                    args,
                    scalars,
                    ..**call
                }))
            }
            _ => self.times(task, blocks).moving(self.bytes(task, limits), blocks, task.parts),
        };
        task.blocks = blocks;
    }

    fn times(&self, task: &Submit, blocks: u32) -> Durations {
        let times = match self.time {
            Some(time) => Durations::Same(time),
            None if blocks == task.blocks => task.durations.times().clone(),
            None => {
                let row = [0, 1, 2].map(|part| share(task.durations.work(task.blocks, part), blocks));
                Durations::ByBlock(Arc::new(vec![row]))
            }
        };
        if let Some(scale) = self.scale { times.scaled(scale) } else { times }
    }

    fn bytes(&self, task: &Submit, limits: &SliceLimits) -> u64 {
        match self.bytes {
            Some(Bytes::Stated(bytes)) => bytes,
            Some(Bytes::Slices) => match task.slice_bytes() {
                0 => task.durations.bytes(),
                bytes => limits.get(&task.place).map_or(bytes, |&limit| limit.min(bytes)),
            },
            None => task.durations.bytes(),
        }
    }
}

/// One block's equal share of `work` picoseconds.
pub(super) fn share(work: u128, blocks: u32) -> Time {
    let ps = (work + u128::from(blocks / 2)) / u128::from(blocks);
    Time::from_ps(ps.min(Time::LIMIT.ps().into()) as u64)
}
