//! Strided slices, as simpler records them, put as boxes.

use smallvec::SmallVec;

use super::{Axis, MAX_AXES, View};
use crate::trace::Dtype;

/// The length of a row where a flat range is too long for one axis.
const LONG_ROW: u64 = 1 << 16;

impl View {
    /// The slice with these lengths and strides, `offset` elements into a buffer of `elements` that holds
    /// it. One that is no box in any row-major shape becomes the range from its first element to its last.
    pub fn strided(buffer: u64, dtype: Dtype, elements: u64, offset: u64, axes: &[(u32, u32)]) -> View {
        let mut axes: SmallVec<[(u64, u64); MAX_AXES]> =
            axes.iter().map(|&(length, stride)| (length.into(), stride.into())).collect();
        axes.retain(|&mut (_, stride)| stride > 0);
        // A transposed slice has the same elements.
        axes.sort_by_key(|&(length, stride)| std::cmp::Reverse((stride, length)));
        let end = offset + 1 + axes.iter().map(|&(length, stride)| (length - 1) * stride).sum::<u64>();
        if axes.last().is_none_or(|&(_, stride)| stride > 1) {
            axes.push((1, 1));
        }
        let first_row = offset / LONG_ROW;
        let rows = [(end.div_ceil(LONG_ROW) - first_row, LONG_ROW), (LONG_ROW, 1)];
        let (count, axes) = boxed(elements, offset, &axes)
            .or_else(|| boxed(elements, offset, &[(end - offset, 1)]))
            .or_else(|| boxed(elements, first_row * LONG_ROW, &rows))
            .expect("no tensor has 2^32 long rows");
        View { buffer, dtype, count, indexed: 0, axes }
    }

    /// All of the tensor that this view is a part of.
    pub fn unsliced(mut self) -> View {
        self.axes.iter_mut().for_each(|axis| (axis.start, axis.end) = (0, axis.size));
        View { indexed: 0, ..self }
    }
}

/// The axes of a box, if each of these falling strides divides the one before and no row overflows.
fn boxed(elements: u64, mut offset: u64, strided: &[(u64, u64)]) -> Option<(u8, [Axis; MAX_AXES])> {
    let (mut axes, mut outer) = ([Axis::default(); MAX_AXES], elements.next_multiple_of(strided[0].1));
    for (index, &(length, stride)) in strided.iter().enumerate() {
        let (start, size) = (offset / stride, outer / stride);
        if !outer.is_multiple_of(stride) || start + length > size {
            return None;
        }
        let size = u32::try_from(size).ok()?;
        *axes.get_mut(index)? = Axis { start: start as u32, end: (start + length) as u32, size };
        (offset, outer) = (offset % stride, stride);
    }
    Some((strided.len() as u8, axes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axes(elements: u64, offset: u64, strided: &[(u32, u32)]) -> Vec<[u32; 3]> {
        let view = View::strided(0, Dtype::F32, elements, offset, strided);
        view.axes().iter().map(|axis| [axis.start, axis.end, axis.size]).collect()
    }

    #[test]
    fn a_tile_is_a_box_whichever_way_it_is_transposed() {
        let tile = [[2, 6, 8], [16, 24, 32]];
        assert_eq!(axes(256, 2 * 32 + 16, &[(4, 32), (8, 1)]), tile);
        assert_eq!(axes(256, 2 * 32 + 16, &[(8, 1), (4, 32)]), tile);
        assert_eq!(axes(256, 5, &[(8, 32)]), [[0, 8, 8], [5, 6, 32]], "a column");
    }

    #[test]
    fn any_other_slice_is_the_range_that_holds_it() {
        assert_eq!(axes(256, 28, &[(2, 32), (8, 1)]), [[28, 68, 256]], "its rows overflow");
        assert_eq!(
            axes(1 << 33, 1 << 32, &[(10, 1)]),
            [[1 << 16, (1 << 16) + 1, 1 << 17], [0, 1 << 16, 1 << 16]]
        );
    }
}
