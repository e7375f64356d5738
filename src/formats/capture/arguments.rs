//! What `deps.json` says of tensors: each task's arguments, each tensor's address, and who created it.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use smallvec::SmallVec;

use super::fields::{Id, Word};
use crate::error::{Error, Result};
use crate::io::parse_json;
use crate::trace::{Dtype, Role, Slice};

/// No device holds a larger tensor.
const MAX_BYTES: u64 = 1 << 44;

pub(super) struct Arguments {
    /// In the order of the graph's `tasks`.
    pub tasks: Vec<TaskArguments>,
    /// In the order of its `tensors`.
    pub tensors: Vec<TensorEntry>,
    /// The creator of a tensor, by the task that uses it and the tensor's entry. A pair of tasks has
    /// this for only one of the tensors that pass between them.
    pub creators: FxHashMap<(Id, u32), Id>,
}

pub(super) struct TaskArguments {
    pub is_manual: bool,
    /// How many tensors it creates, if the file has its arguments.
    pub outputs: Option<u32>,
    /// Each `tensor` is the index of an entry.
    pub slices: Vec<Slice>,
}

/// The first tensor that was seen at an address. Later ones there share its entry.
pub(super) struct TensorEntry {
    pub address: u64,
    pub bytes: u64,
    /// Whether its type is known, without which `bytes` is only the least that it can hold.
    pub is_sized: bool,
}

#[derive(Deserialize)]
struct File<'a> {
    #[serde(default, borrow)]
    tasks: Vec<Task<'a>>,
    #[serde(default, borrow)]
    tensors: Vec<Tensor<'a>>,
    #[serde(borrow)]
    edges: Vec<Edge<'a>>,
}

#[derive(Deserialize)]
struct Task<'a> {
    #[serde(borrow)]
    scope: Option<Word<'a>>,
    #[serde(borrow)]
    args: Option<Vec<Arg<'a>>>,
}

#[derive(Deserialize)]
struct Arg<'a> {
    #[serde(borrow)]
    r#type: Word<'a>,
    tensor_id: Option<Id>,
    #[serde(borrow)]
    dtype: Option<Word<'a>>,
    #[serde(default)]
    shape: Vec<u32>,
    #[serde(default)]
    start_offset: Id,
    strides: Option<Vec<u32>>,
}

#[derive(Deserialize)]
struct Tensor<'a> {
    tensor_id: Id,
    #[serde(default)]
    buffer_addr: Id,
    #[serde(borrow)]
    dtype: Option<Word<'a>>,
    #[serde(default)]
    buffer_numel: Id,
}

#[derive(Deserialize)]
struct Edge<'a> {
    pred: Id,
    succ: Id,
    #[serde(borrow)]
    source: Option<Word<'a>>,
    tensor_id: Option<Id>,
}

/// The types of upstream's `data_type.h`.
const DTYPES: [(&str, Dtype); 15] = [
    ("float32", Dtype::F32),
    ("int32", Dtype::I32),
    ("bfloat16", Dtype::Bf16),
    ("float16", Dtype::F16),
    ("int8", Dtype::I8),
    ("uint8", Dtype::U8),
    ("int16", Dtype::I16),
    ("uint16", Dtype::U16),
    ("uint32", Dtype::U32),
    ("int64", Dtype::I64),
    ("uint64", Dtype::U64),
    ("bool", Dtype::U8),
    ("fp8e4m3fn", Dtype::F8),
    ("fp8e8m0", Dtype::F8),
    ("fp4e2m1", Dtype::U8),
];

/// Upstream writes `UNKNOWN` for an argument that it does not track, so any other word means that.
const ROLES: [(&str, Role); 4] =
    [("input", Role::In), ("inout", Role::InOut), ("output", Role::New), ("output_existing", Role::Out)];

fn dtype(name: Option<&Word>) -> Option<Dtype> {
    name?.among(&DTYPES)
}

impl Arguments {
    /// `text` is what the graph at `path` holds.
    pub fn read(path: &Path, text: &str) -> Result<Arguments> {
        let file: File = parse_json(path, text)?;
        let refuse = |place: String, cause: &str| Error::new(format!("{} ({place})", path.display()), cause);
        let (mut entries, mut tensors) = (FxHashMap::default(), Vec::new());
        for (index, tensor) in (0..).zip(&file.tensors) {
            let dtype = dtype(tensor.dtype.as_ref());
            let bytes = tensor.buffer_numel.0.saturating_mul(dtype.map_or(1, Dtype::bytes));
            if bytes > MAX_BYTES {
                return Err(refuse(format!("tensors[{index}]"), "a tensor holds at most 16 TiB"));
            }
            entries.entry(tensor.tensor_id).or_insert(index);
            tensors.push(TensorEntry { address: tensor.buffer_addr.0, bytes, is_sized: dtype.is_some() });
        }
        let mut tasks = Vec::with_capacity(file.tasks.len());
        for (index, task) in file.tasks.iter().enumerate() {
            let (mut outputs, mut slices) = (0, Vec::new());
            for (nth, arg) in task.args.iter().flatten().enumerate() {
                let role = arg.r#type.among(&ROLES).unwrap_or(Role::NoDep);
                let entry = arg.tensor_id.and_then(|id| entries.get(&id));
                if role == Role::New {
                    outputs += 1;
                } else if let Some(&entry) = entry {
                    let slice = arg.slice(entry, role);
                    slices
                        .extend(slice.map_err(|cause| refuse(format!("tasks[{index}].args[{nth}]"), cause))?);
                }
            }
            let is_manual = task.scope.as_ref().is_some_and(|scope| scope.is("manual"));
            tasks.push(TaskArguments { is_manual, outputs: task.args.as_ref().map(|_| outputs), slices });
        }
        let creations =
            file.edges.iter().filter(|edge| edge.source.as_ref().is_some_and(|by| by.is("creator")));
        let creators =
            creations.filter_map(|edge| Some(((edge.succ, *entries.get(&edge.tensor_id?)?), edge.pred)));
        Ok(Arguments { tasks, tensors, creators: creators.collect() })
    }
}

impl Arg<'_> {
    /// There is no slice if it has no elements, or is from before strides were recorded.
    fn slice(&self, tensor: u32, role: Role) -> Result<Option<Slice>, &'static str> {
        let Some(strides) = self.strides.as_ref().filter(|_| !self.shape.contains(&0)) else {
            return Ok(None);
        };
        if strides.len() != self.shape.len() {
            return Err("`shape` and `strides` differ in length");
        }
        let axes: SmallVec<_> = self.shape.iter().copied().zip(strides.iter().copied()).collect();
        let dtype = dtype(self.dtype.as_ref()).unwrap_or(Dtype::U8);
        let slice = Slice { tensor, role, dtype, offset: self.start_offset.0, axes };
        if slice.end().saturating_mul(dtype.bytes()) > MAX_BYTES {
            return Err("the slice reaches past 16 TiB, which no tensor holds");
        }
        Ok(Some(slice))
    }
}
