//! A slice apart from what it is a slice of, so that it can be taken of any view with the same shape.

use super::{MAX_AXES, View};

/// On each axis, the start and the end of a slice, counted from the corner of the view around it.
pub(crate) struct Inset([[u32; 2]; MAX_AXES]);

impl View {
    /// Where this view lies in `outer`, of which it is a slice.
    pub fn inset_in(&self, outer: &View) -> Inset {
        Inset(std::array::from_fn(|axis| {
            let (own, corner) = (self.axes[axis], outer.axes[axis].start);
            [own.start - corner, own.end - corner]
        }))
    }

    /// The elements that an inset names in this view.
    #[inline]
    pub fn narrowed_to(mut self, Inset(sides): &Inset) -> View {
        for (number, [start, end]) in sides.iter().enumerate() {
            let axis = &mut self.axes[number];
            (axis.start, axis.end) = (axis.start + start, axis.start + end);
        }
        self
    }

    /// Adds words that are the same for any two views in which the same subscripts give slices of the same shape.
    pub fn write_shape(&self, words: &mut Vec<u64>) {
        words.push((self.dtype as u64) << 16 | u64::from(self.count) << 8 | u64::from(self.indexed));
        words.extend(self.axes().iter().map(|axis| u64::from(axis.end - axis.start)));
    }
}
