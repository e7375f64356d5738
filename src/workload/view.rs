//! Rectangular regions of row-major tensors.

mod boxes;
mod geometry;
mod inset;
mod rounding;
mod runs;
mod strided;

use std::ops::Range;

use super::error::ProgramError;
use super::expr::{Expr, Subscript};
use crate::io::SourceSpan;
pub(crate) use crate::trace::Dtype;
pub(crate) use inset::Inset;

pub(crate) const MAX_AXES: usize = 6;
const MAX_BYTES: u64 = 1 << 48;

/// One axis of a view: `start..end` out of `size`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub start: u32,
    pub end: u32,
    pub size: u32,
}

/// A box within a row-major buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct View {
    /// External tensors count from 0, and each allocation takes the next number.
    pub buffer: u64,
    pub dtype: Dtype,
    count: u8,
    /// A bit for each axis that a single index removed, which later subscripts skip.
    indexed: u8,
    axes: [Axis; MAX_AXES],
}

/// How one region lies against another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    None,
    Partial,
    /// The first region holds all of the second.
    Covers,
}

impl View {
    /// All of a tensor of the given shape.
    pub fn whole(
        buffer: u64,
        dtype: Dtype,
        shape: &[Expr],
        variables: &[i64],
        place: SourceSpan,
    ) -> Result<View, ProgramError> {
        if shape.len() > MAX_AXES {
            return Err(ProgramError::limit(
                place,
                format!("a tensor has at most {MAX_AXES} axes, and this has {}", shape.len()),
            ));
        }
        let mut view = View { buffer, dtype, count: shape.len() as u8, ..View::default() };
        let mut bytes = dtype.bytes();
        for (axis, size) in view.axes.iter_mut().zip(shape) {
            let size = size.within(variables, "an axis's size", 1..=u32::MAX.into())? as u32;
            *axis = Axis { start: 0, end: size, size };
            bytes = bytes.saturating_mul(size.into());
        }
        if bytes > MAX_BYTES {
            return Err(ProgramError::limit(place, "a tensor holds at most 256 TiB"));
        }
        Ok(view)
    }

    /// Narrows the view, whose name is for messages. Indices count from its own corner.
    #[inline]
    pub fn slice<'n>(
        &mut self,
        name: impl Fn() -> &'n str,
        subscripts: &[Subscript<Expr>],
        variables: &[i64],
        place: SourceSpan,
    ) -> Result<(), ProgramError> {
        let mut free = !self.indexed & ((1 << self.count) - 1);
        for (position, subscript) in subscripts.iter().enumerate() {
            let Some(axis) = self.axes.get_mut(free.trailing_zeros() as usize) else {
                return Err(too_many_indices(name(), position, subscripts.len(), place));
            };
            let extent = i64::from(axis.end - axis.start);
            let (start, end) = match subscript {
                Subscript::At(index) => {
                    self.indexed |= free & free.wrapping_neg();
                    index.value(variables).map(|index| (index, index.saturating_add(1)))?
                }
                Subscript::Range(start, end) => (
                    if let Some(start) = start { start.value(variables)? } else { 0 },
                    if let Some(end) = end { end.value(variables)? } else { extent },
                ),
            };
            if start < 0 || end > extent || start >= end {
                return Err(misfit(name(), position, subscript, start..end, extent, place));
            }
            (axis.start, axis.end) = (axis.start + start as u32, axis.start + end as u32);
            free &= free - 1;
        }
        Ok(())
    }

    #[inline]
    pub fn axes(&self) -> &[Axis] {
        &self.axes[..usize::from(self.count)]
    }

    #[inline]
    pub fn elements(&self) -> u64 {
        self.axes().iter().map(|axis| u64::from(axis.end - axis.start)).product()
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.elements() * self.dtype.bytes()
    }

    /// The bytes of the buffer from its first element to its last.
    pub fn extent(&self) -> Range<u64> {
        let (first, last) = self.axes().iter().fold((0, 0), |(first, last), axis| {
            let size = u64::from(axis.size);
            (first * size + u64::from(axis.start), last * size + u64::from(axis.end - 1))
        });
        first * self.dtype.bytes()..(last + 1) * self.dtype.bytes()
    }

    /// Whether the same indices name the same bytes in both views.
    pub fn shares_axes(&self, other: &View) -> bool {
        let has_same_size = |axis: usize| self.axes[axis].size == other.axes[axis].size;
        self.dtype == other.dtype && self.count == other.count && (1..self.axes().len()).all(has_same_size)
    }

    /// The runtime's test of overlap. It is exact for views of one shape, and compares only the extents of
    /// reshaped ones.
    pub fn overlap(&self, other: &View) -> Overlap {
        if self.buffer != other.buffer {
            return Overlap::None;
        } else if (self.dtype, self.axes()) == (other.dtype, other.axes()) {
            return Overlap::Covers;
        }
        let pairs = || (0..self.axes().len()).map(|axis| (self.axes[axis], other.axes[axis]));
        if !self.shares_axes(other) {
            let (a, b) = (self.extent(), other.extent());
            return if a.start < b.end && b.start < a.end { Overlap::Partial } else { Overlap::None };
        }
        if pairs().any(|(a, b)| a.end <= b.start || b.end <= a.start) {
            Overlap::None
        } else if pairs().all(|(a, b)| a.start <= b.start && b.end <= a.end) {
            Overlap::Covers
        } else {
            Overlap::Partial
        }
    }
}

#[cold]
fn too_many_indices(name: &str, takes: usize, given: usize, place: SourceSpan) -> ProgramError {
    ProgramError::new(place, format!("too many indices: `{name}` takes {takes}, and this gives {given}"))
}

#[cold]
fn misfit(
    name: &str,
    axis: usize,
    subscript: &Subscript<Expr>,
    Range { start, end }: Range<i64>,
    size: i64,
    place: SourceSpan,
) -> ProgramError {
    let what = match subscript {
        Subscript::At(_) => format!("index {start}"),
        Subscript::Range(..) => format!("slice {start}:{end}"),
    };
    let how = if start < 0 || end > size { "out of range" } else { "empty" };
    ProgramError::new(place, format!("{what} is {how}: axis {axis} of `{name}` has size {size}"))
}

/// Prints the subscripts alone, as `[3, 0:64]`, and nothing for a whole tensor.
impl std::fmt::Display for View {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Some(last) = self.axes().iter().rposition(|axis| axis.end - axis.start != axis.size) else {
            return Ok(());
        };
        let parts = self.axes()[..=last].iter().map(|axis| match axis.end - axis.start {
            1 => axis.start.to_string(),
            _ => format!("{}:{}", axis.start, axis.end),
        });
        write!(f, "[{}]", parts.collect::<Vec<_>>().join(", "))
    }
}
