//! A tensor's values as a NumPy file, in version 1.0 of that format.

use std::io::{self, Write};

use crate::workload::Dtype;

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// The data starts at a multiple of this many bytes.
const ALIGNMENT: usize = 64;

/// Floating-point types of under 32 bits are written as `f32`, which holds them exactly.
pub(crate) fn write(dtype: Dtype, shape: &[u32], values: &[f64], out: &mut dyn Write) -> io::Result<()> {
    let (kind, width) = match dtype {
        Dtype::I64 | Dtype::I32 | Dtype::I16 | Dtype::I8 => ('i', dtype.bytes()),
        Dtype::U64 | Dtype::U32 | Dtype::U16 | Dtype::U8 => ('u', dtype.bytes()),
        Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::Bf16 | Dtype::F8 => ('f', dtype.bytes().max(4)),
    };
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '<{kind}{width}', 'fortran_order': False, 'shape': ({shape})}}");
    let lead = MAGIC.len() + size_of::<u16>();
    let length = (lead + header.len() + 1).next_multiple_of(ALIGNMENT) - lead;
    out.write_all(MAGIC)?;
    out.write_all(&(length as u16).to_le_bytes())?;
    writeln!(out, "{header:0$}", length - 1)?;
    values.iter().try_for_each(|&value| {
        let bits = match (kind, width) {
            ('f', 8) => value.to_bits(),
            ('f', _) => (value as f32).to_bits().into(),
            _ => value as i128 as u64,
        };
        out.write_all(&bits.to_le_bytes()[..width as usize])
    })
}
