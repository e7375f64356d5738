//! `--dump`: tensors as they are at the end of a run.

use std::path::PathBuf;

use crate::error::{Error, Result, unknown};
use crate::io::write_whole;
use crate::report::{self, npy};
use crate::workload::Program;

#[derive(clap::Args)]
pub(super) struct Dumps {
    /// Writes a tensor's final values for NumPy, by default to TENSOR.npy
    #[arg(long = "dump", value_name = "TENSOR[=FILE]")]
    dumps: Vec<String>,
}

impl Dumps {
    fn each(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        self.dumps.iter().map(|dump| match dump.split_once('=') {
            Some((name, path)) => (name.trim(), path.into()),
            None => (dump.trim(), format!("{}.npy", dump.trim()).into()),
        })
    }

    pub fn refuse(&self, why: &str) -> Result<()> {
        if self.dumps.is_empty() { Ok(()) } else { Err(Error::new("--dump", why)) }
    }

    /// The tensors' numbers. Refuses a bad name or path before any time is spent.
    pub fn tensors(&self, program: &Program) -> Result<Vec<usize>> {
        let names = || program.tensors.iter().map(|tensor| program.symbol(tensor.name));
        let find = |(name, path): (&str, PathBuf)| {
            let found = names().position(|known| known == name);
            let tensor = found.ok_or_else(|| Error::new("--dump", unknown("tensor", name, names())))?;
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
                return Err(Error::new("--dump", format!("`{}` does not end in .npy", path.display())));
            }
            report::check_folder(&path).map(|()| tensor)
        };
        self.each().map(find).collect()
    }

    /// Writes every file, and returns a line about each. Several ranks make a first axis.
    pub fn write(&self, program: &Program, values: &[Vec<f64>]) -> Result<String> {
        let mut text = String::from(if self.dumps.is_empty() { "" } else { "\n" });
        for (((_, path), tensor), values) in self.each().zip(self.tensors(program)?).zip(values) {
            let view = program.tensors[tensor].view;
            let ranks = Some(program.ranks).filter(|&ranks| ranks > 1);
            let shape: Vec<u32> = ranks.into_iter().chain(view.shape()).collect();
            write_whole(&path, |out| npy::write(view.dtype, &shape, values, out))?;
            text += &format!("wrote {}\n", path.display());
        }
        Ok(text)
    }
}
