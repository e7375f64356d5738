//! What a kernel needs to know of a region: its shape, its layout and its elements.

use smallvec::SmallVec;

use super::{Axis, MAX_AXES, View};

/// A number for each axis.
type PerAxis = SmallVec<[u32; MAX_AXES]>;

impl Axis {
    fn length(&self) -> u32 {
        self.end - self.start
    }
}

impl View {
    /// The numbers of the axes that no single index has removed.
    fn free(&self) -> impl Iterator<Item = usize> + use<> {
        let indexed = self.indexed;
        (0..usize::from(self.count)).filter(move |axis| indexed >> axis & 1 == 0)
    }

    pub fn shape(&self) -> PerAxis {
        self.free().map(|axis| self.axes[axis].length()).collect()
    }

    pub fn is_contiguous(&self) -> bool {
        self.extent().end - self.extent().start == self.bytes()
    }

    /// A range of `bytes` of a contiguous view, as a view with one axis. It is none if no axis can be that long.
    pub fn flat(&self, bytes: std::ops::Range<u64>) -> Option<View> {
        let size =
            u32::try_from(self.axes().iter().map(|axis| u64::from(axis.size)).product::<u64>()).ok()?;
        let [start, end] =
            [bytes.start, bytes.end].map(|at| ((self.extent().start + at) / self.dtype.bytes()) as u32);
        let mut view = View { buffer: self.buffer, dtype: self.dtype, count: 1, ..View::default() };
        view.axes[0] = Axis { start, end, size };
        Some(view)
    }

    /// Piece number `index` of `pieces` equal ones along an axis, if the axis divides so.
    pub fn share(mut self, axis: usize, index: u32, pieces: u32) -> Option<View> {
        let axis = self.axes[..usize::from(self.count)].get_mut(axis)?;
        let length = axis.length().is_multiple_of(pieces).then(|| axis.length() / pieces)?;
        axis.start += index * length;
        axis.end = axis.start + length;
        Some(self)
    }

    /// Whether this view is what remains of a box of `tile`'s shape that reaches past the tensor's edge.
    pub fn is_clipped_from(&self, tile: &View) -> bool {
        let fits = |(axis, side): (usize, u32)| {
            let axis = self.axes[axis];
            axis.length() == side || (axis.length() < side && axis.end == axis.size)
        };
        self.free().count() == tile.free().count() && self.free().zip(tile.shape()).all(fits)
    }

    /// This view may be a box that was clipped at the tensor's edge. Returns that box's length on each
    /// axis, given the `tile` that it fills.
    pub fn tile_of(&self, tile: &View) -> PerAxis {
        let mut sides: PerAxis = self.axes().iter().map(Axis::length).collect();
        if self.elements() != tile.elements() {
            self.free().zip(tile.shape()).for_each(|(axis, side)| sides[axis] = side);
        }
        sides
    }

    /// The corner of this view that has `other`'s shape, if `other` is smaller.
    pub fn clipped_to(mut self, other: &View) -> View {
        if other.elements() < self.elements() {
            for (axis, side) in self.free().zip(other.shape()) {
                self.axes[axis].end = self.axes[axis].start + side;
            }
        }
        self
    }

    /// The positions of its elements in the whole buffer, in row-major order.
    pub fn indices(&self) -> impl Iterator<Item = usize> + use<> {
        let view = *self;
        let run = view.axes().last().map_or(1, |axis| axis.length() as usize);
        let start = move |row: usize| {
            let (mut rest, mut stride, mut index) = (row * run, 1, 0);
            for axis in view.axes().iter().rev() {
                index += (axis.start as usize + rest % axis.length() as usize) * stride;
                (rest, stride) = (rest / axis.length() as usize, stride * axis.size as usize);
            }
            index
        };
        (0..view.elements() as usize / run).map(start).flat_map(move |first| first..first + run)
    }

    /// The coordinates of the whole buffer's element number `index`.
    pub fn coordinates(&self, mut index: u64) -> PerAxis {
        let mut coordinates = PerAxis::from_elem(0, self.axes().len());
        for (coordinate, axis) in coordinates.iter_mut().zip(self.axes()).rev() {
            (*coordinate, index) = ((index % u64::from(axis.size)) as u32, index / u64::from(axis.size));
        }
        coordinates
    }
}
