//! Cutting one region out of another of the same shape of tensor.

use smallvec::SmallVec;

use super::{Axis, View};

impl View {
    /// How many bytes lie in both views. It is 0 for views that reshape a buffer differently.
    #[inline]
    pub fn common_bytes(&self, other: &View) -> u64 {
        if self.buffer != other.buffer || !self.shares_axes(other) {
            return 0;
        }
        let side = |a: Axis, b: Axis| u64::from(a.end.min(b.end).saturating_sub(a.start.max(b.start)));
        let elements: u64 =
            (0..self.axes().len()).map(|axis| side(self.axes[axis], other.axes[axis])).product();
        elements * self.dtype.bytes()
    }

    /// Disjoint boxes that together are this view less `hole`, which must overlap it.
    pub fn without(mut self, hole: &View) -> SmallVec<[View; 2]> {
        let mut pieces = SmallVec::new();
        for (axis, cut) in hole.axes().iter().enumerate() {
            let own = self.axes[axis];
            for (start, end) in [(own.start, cut.start), (cut.end, own.end)] {
                if start < end {
                    (self.axes[axis].start, self.axes[axis].end) = (start, end);
                    pieces.push(self);
                }
            }
            (self.axes[axis].start, self.axes[axis].end) = (own.start.max(cut.start), own.end.min(cut.end));
        }
        pieces
    }
}
