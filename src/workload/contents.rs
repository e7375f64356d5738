//! What tensors hold before a run, and what they must hold after it.

use super::error::ProgramError;
use super::program::{Contents, Program};
use crate::engine::units::count;
use crate::trace::Diagnostic;

/// The most elements whose values are worked out at once. Each takes 8 bytes, whatever its type.
pub(crate) const MAX_ELEMENTS: u64 = 1 << 27;

/// The names of an element's coordinates, outermost first.
pub(crate) const COORDINATES: [&str; 6] = ["i0", "i1", "i2", "i3", "i4", "i5"];

impl Contents {
    /// How many entries of `expect` a run reports as wrong.
    pub const MAX_WRONG: usize = 8;

    /// The region's values on one rank, given the whole of each of its `inputs`.
    pub fn evaluate(&self, rank: u32, inputs: &[Vec<f64>]) -> Result<Vec<f64>, ProgramError> {
        if inputs.iter().flatten().any(|value| value.fract() != 0.0) {
            return Err(ProgramError::new(
                self.place,
                "a formula works in integers, and a tensor that this one reads holds other numbers",
            ));
        }
        let value = |(nth, index): (usize, usize)| {
            let inputs = inputs.iter().map(|input| input[index] as i64);
            Ok(self.view.dtype.round(self.value(rank, nth, index as u64, inputs)?))
        };
        self.view.indices().enumerate().map(value).collect()
    }

    /// What is wrong with the values that a run left in the region, if anything.
    pub fn judge(&self, program: &Program, rank: u32, found: &[f64], expected: &[f64]) -> Option<Diagnostic> {
        let mut wrong = (0..found.len()).filter(|&nth| !self.view.dtype.is_close(found[nth], expected[nth]));
        let (first, wrong) = (wrong.next()?, 1 + wrong.count() as u64);
        let name = program.symbol(program.tensors[self.tensor].name);
        let at = self.view.coordinates(self.view.indices().nth(first)? as u64);
        let on = if program.ranks > 1 { format!(" on rank {rank}") } else { String::new() };
        let message = format!(
            "{} of {} elements of `{name}`{on} are wrong; the first is `{name}{at:?}`, which is {} and should be {}",
            count(wrong),
            count(found.len() as u64),
            found[first],
            expected[first]
        );
        let diagnostic = Diagnostic::error("wrong_value", message).with("tensor", name).with("rank", rank);
        let diagnostic = diagnostic.with("expected", expected[first]).with("observed", found[first]);
        Some(diagnostic.with("place", program.places.describe(self.place)))
    }

    /// The value of the region's element number `nth`, which is number `index` of its tensor.
    fn value(
        &self,
        rank: u32,
        nth: usize,
        index: u64,
        inputs: impl Iterator<Item = i64>,
    ) -> Result<f64, ProgramError> {
        let mut variables = smallvec::SmallVec::<[i64; 16]>::from_slice(&[rank.into(), index as i64]);
        variables.extend(self.view.coordinates(index).into_iter().map(i64::from));
        variables.resize(2 + COORDINATES.len(), 0);
        variables.extend(inputs);
        self.values[nth % self.values.len()].value(&variables)
    }
}
