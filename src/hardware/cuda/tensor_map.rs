//! Tensor maps, which only the driver can encode.

use std::mem::MaybeUninit;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{
    self, CUtensorMapDataType as Type, CUtensorMapFloatOOBfill as Fill, CUtensorMapInterleave as Interleave,
    CUtensorMapL2promotion as Promotion, CUtensorMapSwizzle as Swizzle,
};

use crate::hardware::instruction::TensorMap;
use crate::workload::Dtype;

/// `tensors` is the device address from which the map's own counts.
pub(super) fn encode(map: &TensorMap, tensors: u64) -> Result<[u64; 16], DriverError> {
    // Only a store that adds looks at the bits, and it is refused for all but `f32`.
    let dtype = match map.dtype.bytes() {
        _ if map.dtype == Dtype::F32 => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        1 => Type::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => Type::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => Type::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => Type::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let swizzle = match map.swizzle {
        None => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
        Some(32) => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        Some(64) => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        Some(_) => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
    };
    let mut encoded = MaybeUninit::<sys::CUtensorMap>::zeroed();
    // SAFETY: the lists have an entry for each axis, and the strides one fewer. Any bytes are a map.
    unsafe {
        sys::cuTensorMapEncodeTiled(
            encoded.as_mut_ptr(),
            dtype,
            map.sizes.len() as u32,
            (tensors + u64::from(map.address)) as *mut _,
            map.sizes.as_ptr(),
            map.strides.as_ptr(),
            map.tile.as_ptr(),
            [1; 5].as_ptr(),
            Interleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle,
            Promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()?;
        Ok(encoded.assume_init().opaque)
    }
}
