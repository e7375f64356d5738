//! Where tensors lie on the device, and regions as addresses.

use rustc_hash::FxHashMap;

use super::refusal;
use crate::engine::units::size;
use crate::hardware::instruction::{Region, TensorMap};
use crate::io::SourceSpan;
use crate::workload::body::Buffer;
use crate::workload::{Program, ProgramError, View};

/// Addresses have 32 bits.
const MAX_BYTES: u64 = 2 << 30;
/// This alignment suits a tensor map, and keeps any two tensors from sharing a cache line.
const ALIGNMENT: u64 = 256;

/// One stretch of memory for the tensors of all ranks. Only those in use get an address.
pub(super) struct Tensors<'p> {
    program: &'p Program,
    /// Each tensor's address, by rank and buffer.
    addresses: FxHashMap<(u32, u64), u32>,
    bytes: u64,
}

fn whole_bytes(view: &View) -> u64 {
    view.axes().iter().map(|axis| u64::from(axis.size)).product::<u64>() * view.dtype.bytes()
}

impl<'p> Tensors<'p> {
    pub(super) fn new(program: &'p Program) -> Tensors<'p> {
        Tensors { program, addresses: FxHashMap::default(), bytes: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where the tensor that `view` is part of starts.
    pub fn address(&mut self, rank: u32, view: &View, place: SourceSpan) -> Result<u32, ProgramError> {
        if let Some(&address) = self.addresses.get(&(rank, view.buffer)) {
            return Ok(address);
        }
        // Several of the scenario's tensors may view the same memory.
        let views = self.program.tensors.iter().map(|tensor| &tensor.view);
        let bytes = views.filter(|other| other.buffer == view.buffer).map(whole_bytes).max();
        let address = self.bytes;
        self.bytes += bytes.unwrap_or_else(|| whole_bytes(view)).next_multiple_of(ALIGNMENT);
        if self.bytes > MAX_BYTES {
            let what = format!("bodies that use more than {} of tensors", size(MAX_BYTES));
            return Err(refusal(place, &what, "make the workload smaller"));
        }
        Ok(*self.addresses.entry((rank, view.buffer)).or_insert(address as u32))
    }

    pub(super) fn region(
        &mut self,
        rank: u32,
        view: &View,
        place: SourceSpan,
    ) -> Result<Region, ProgramError> {
        region(self.address(rank, view, place)?, view, place)
    }

    /// The map that copies between `global` and the whole of `local`, and the corner of that box.
    pub(super) fn map(
        &mut self,
        rank: u32,
        [global, local]: [&View; 2],
        buffer: &Buffer,
        place: SourceSpan,
    ) -> Result<(TensorMap, [u32; 5]), ProgramError> {
        let (dtype, swizzle) = (global.dtype, buffer.swizzle);
        let mut sizes: Vec<u64> = global.axes().iter().rev().map(|axis| axis.size.into()).collect();
        let mut tile: Vec<u32> = global.tile_of(local).into_iter().rev().collect();
        if swizzle.is_some_and(|swizzle| u64::from(tile[0]) * dtype.bytes() != swizzle) {
            return Err(refusal(
                place,
                "a swizzled box whose rows are narrower than the swizzle",
                "widen them",
            ));
        }
        let axes = if sizes.len() <= 2 { 2 } else { 5 };
        sizes.resize(axes, 1);
        tile.resize(axes, 1);
        // A tensor with one axis may end anywhere, and the stride of the axis added to it is never used.
        let stride = |axis| (sizes[..axis].iter().product::<u64>() * dtype.bytes()).next_multiple_of(16);
        let (strides, mut corner) = ((1..axes).map(stride).collect(), [0; 5]);
        corner.iter_mut().zip(global.axes().iter().rev()).for_each(|(corner, axis)| *corner = axis.start);
        if !(u64::from(corner[0]) * dtype.bytes()).is_multiple_of(16) {
            let what = "a tensor-map copy whose rows do not start at a multiple of 16 bytes";
            return Err(refusal(place, what, "align the region, or use `copy`"));
        }
        let address = self.address(rank, global, place)?;
        Ok((TensorMap { address, dtype, sizes, strides, tile, swizzle }, corner))
    }
}

/// A region of a buffer in shared memory.
pub(super) fn shared(buffer: &Buffer, view: &View, place: SourceSpan) -> Result<Region, ProgramError> {
    let swizzle = buffer.swizzle.map_or(0, |bytes| bytes / 16 - 1) as u16;
    Ok(Region { is_shared: true, swizzle, ..region(buffer.offset as u32, view, place)? })
}

fn region(start: u32, view: &View, place: SourceSpan) -> Result<Region, ProgramError> {
    let element = view.dtype.bytes() as u32;
    // The axes are listed from the innermost, each with its length and stride. An axis whose elements
    // continue those of the one before is merged with it.
    let (mut levels, mut stride) =
        (smallvec::SmallVec::<[(u32, u32); 8]>::from_slice(&[(1, element)]), element);
    for axis in view.axes().iter().rev() {
        match (levels.last_mut(), axis.end - axis.start) {
            (_, 1) => {}
            (Some(last), length) if last.0 * last.1 == stride => last.0 *= length,
            (_, length) => levels.push((length, stride)),
        }
        stride *= axis.size;
    }
    if levels.len() > 3 {
        return Err(refusal(place, "a region with more than two strides", "loop over its outer axes"));
    }
    levels.resize(3, (1, 0));
    Ok(Region {
        address: start + view.extent().start as u32,
        row_stride: levels[1].1,
        plane_stride: levels[2].1,
        run: levels[0].0,
        rows: levels[1].0,
        elements: view.elements() as u32,
        dtype: view.dtype,
        ..Region::default()
    })
}
