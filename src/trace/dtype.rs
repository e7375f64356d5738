//! The types of a tensor's elements.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Dtype {
    #[serde(alias = "fp64", alias = "float64")]
    F64,
    #[default]
    #[serde(alias = "fp32", alias = "float32")]
    F32,
    #[serde(alias = "fp16", alias = "float16")]
    F16,
    #[serde(alias = "bfloat16")]
    Bf16,
    #[serde(alias = "fp8")]
    F8,
    #[serde(alias = "int64")]
    I64,
    #[serde(alias = "int32")]
    I32,
    #[serde(alias = "int16")]
    I16,
    #[serde(alias = "int8")]
    I8,
    #[serde(alias = "uint64")]
    U64,
    #[serde(alias = "uint32")]
    U32,
    #[serde(alias = "uint16")]
    U16,
    #[serde(alias = "uint8")]
    U8,
}

impl Dtype {
    pub fn bytes(self) -> u64 {
        match self {
            Dtype::F64 | Dtype::I64 | Dtype::U64 => 8,
            Dtype::F32 | Dtype::I32 | Dtype::U32 => 4,
            Dtype::F16 | Dtype::Bf16 | Dtype::I16 | Dtype::U16 => 2,
            Dtype::F8 | Dtype::I8 | Dtype::U8 => 1,
        }
    }
}
