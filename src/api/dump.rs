//! Tensors as they are at the end of a run.

use std::path::PathBuf;

use super::answer::has_extension;
use crate::error::{Error, Result, unknown};
use crate::io::write_whole;
use crate::report::{self, npy};
use crate::workload::Program;

/// A request for a tensor's final values, which [`Prediction::tensor`](crate::Prediction::tensor) then gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Dump {
    pub(super) tensor: String,
    file: Option<PathBuf>,
}

impl Dump {
    /// Asks for the tensor of this name. With a `file`, the values are also written there as `.npy`.
    pub fn new(tensor: &str, file: Option<PathBuf>) -> Dump {
        Dump { tensor: tensor.to_owned(), file }
    }
}

/// Finds the index of each dump's tensor. It refuses a bad name or path before any time is spent.
pub(super) fn tensors(dumps: &[Dump], program: &Program) -> Result<Vec<usize>> {
    let names = || program.tensors.iter().map(|tensor| program.symbol(tensor.name));
    let mut indices = Vec::new();
    for Dump { tensor, file } in dumps {
        let found = names().position(|known| known == tensor);
        indices.push(found.ok_or_else(|| Error::new("--dump", unknown("tensor", tensor, names())))?);
        if let Some(path) = file {
            if !has_extension(path, "npy") {
                return Err(Error::new("--dump", format!("`{}` does not end in .npy", path.display())));
            }
            report::check_folder(path)?;
        }
    }
    Ok(indices)
}

/// Writes the dumps that have a file, and returns their paths. Several ranks make a first axis.
pub(super) fn write(
    dumps: &[Dump],
    program: &Program,
    values: &[(String, Vec<f64>)],
) -> Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    for ((dump, index), (_, values)) in dumps.iter().zip(tensors(dumps, program)?).zip(values) {
        let Some(path) = &dump.file else { continue };
        let view = program.tensors[index].view;
        let ranks = Some(program.ranks).filter(|&ranks| ranks > 1);
        let shape: Vec<u32> = ranks.into_iter().chain(view.shape()).collect();
        write_whole(path, |out| npy::write(view.dtype, &shape, values, out))?;
        written.push(path.clone());
    }
    Ok(written)
}
