//! Numbers as the bytes that a device holds.

use half::{bf16, f16};

use crate::workload::Dtype;

/// The element at the start of `bytes`. A plan refuses to compute in `f8`, which reads as a byte.
pub(super) fn read(dtype: Dtype, bytes: &[u8]) -> f64 {
    macro_rules! get {
        ($type:ty) => {
            <$type>::from_le_bytes(*bytes.first_chunk().expect("a whole element"))
        };
    }
    match dtype {
        Dtype::F64 => get!(f64),
        Dtype::F32 => get!(f32).into(),
        Dtype::F16 => get!(f16).into(),
        Dtype::Bf16 => get!(bf16).into(),
        Dtype::I64 => get!(i64) as f64,
        Dtype::I32 => get!(i32).into(),
        Dtype::I16 => get!(i16).into(),
        Dtype::I8 => get!(i8).into(),
        Dtype::U64 => get!(u64) as f64,
        Dtype::U32 => get!(u32).into(),
        Dtype::U16 => get!(u16).into(),
        Dtype::U8 | Dtype::F8 => get!(u8).into(),
    }
}

/// Stores `value` at the start of `bytes`, rounded as the simulator rounds it.
pub(super) fn write(dtype: Dtype, value: f64, bytes: &mut [u8]) {
    let mut put = |from: &[u8]| bytes[..from.len()].copy_from_slice(from);
    match dtype {
        Dtype::F64 => put(&value.to_le_bytes()),
        Dtype::F32 => put(&(value as f32).to_le_bytes()),
        Dtype::F16 => put(&f16::from_f64(dtype.round(value)).to_le_bytes()),
        Dtype::Bf16 => put(&bf16::from_f64(dtype.round(value)).to_le_bytes()),
        Dtype::U64 => put(&(value as i128 as u64).to_le_bytes()),
        _ => put(&(value as i64).to_le_bytes()[..dtype.bytes() as usize]),
    }
}
