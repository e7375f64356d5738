//! What tensors hold before a run, and what they must hold after it.

use std::collections::BTreeMap;

use super::body::Real;
use super::file::List;
use super::names::Names;
use super::{Program, ProgramError, View, syntax};
use crate::engine::units::{Dimension, count};
use crate::error::unknown;
use crate::io::SourceSpan;
use crate::trace::Diagnostic;

/// The most elements whose values are worked out at once. Each takes 8 bytes, whatever its type.
pub(crate) const MAX_ELEMENTS: u64 = 1 << 27;

/// The names of an element's coordinates, outermost first.
const COORDINATES: [&str; 6] = ["i0", "i1", "i2", "i3", "i4", "i5"];

/// A value for each element of a region of an external tensor.
#[derive(Debug)]
pub(crate) struct Contents {
    /// An index into the program's tensors.
    pub tensor: usize,
    pub view: View,
    /// The tensors whose initial element at the same `index` the formula reads.
    pub inputs: Vec<usize>,
    /// One formula, or a list that repeats.
    values: Vec<Real>,
    pub place: SourceSpan,
}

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

impl Names {
    /// Compiles a real number or an integer expression.
    pub(super) fn real(&self, text: &str, place: SourceSpan) -> Result<Real, ProgramError> {
        match text.trim().parse() {
            Ok(value) if !self.is_bound(text.trim()) => Ok(Real::Literal(value)),
            _ => self.number(text, place).map(Real::Integer),
        }
    }
}

/// Compiles the scenario's `init` or its `expect`, as `key` says.
pub(super) fn compile(
    given: &BTreeMap<String, List>,
    key: &str,
    params: &Names,
    program: &mut Program,
) -> Result<Vec<Contents>, ProgramError> {
    let at = program.places.key(SourceSpan::ROOT, key);
    let one = |(region, list): (&String, &List)| {
        let place = program.places.key(at, region);
        one(region, list, key == "expect", params, program, place)
    };
    given.iter().map(one).collect()
}

fn one(
    region: &str,
    list: &List,
    sees_inputs: bool,
    params: &Names,
    program: &Program,
    place: SourceSpan,
) -> Result<Contents, ProgramError> {
    let region = syntax::reference(region).map_err(|cause| ProgramError::new(place, cause))?;
    let tensors = || program.tensors.iter().map(|tensor| program.symbol(tensor.name));
    let tensor = tensors().position(|name| name == region.name);
    let tensor = tensor.ok_or_else(|| ProgramError::new(place, unknown("tensor", region.name, tensors())))?;
    let mut view = program.tensors[tensor].view;
    view.slice(|| region.name, &params.subscripts(&region.subscripts, place)?, &[], place)?;
    if list.items.is_empty() {
        return Err(ProgramError::new(place, "the list of values is empty"));
    }
    let mut names = params.clone();
    names.slots = 0;
    for name in ["rank", "index"].into_iter().chain(COORDINATES) {
        names.variable(name, Dimension::Number);
    }
    let trees: Vec<_> = list.items.iter().filter_map(|item| syntax::expression(&item.0).ok()).collect();
    let mut inputs = Vec::new();
    for (input, name) in tensors().enumerate().filter(|_| sees_inputs) {
        if !names.is_bound(name) && trees.iter().any(|tree| tree.mentions(name)) {
            if program.tensors[input].view.elements() != program.tensors[tensor].view.elements() {
                return Err(ProgramError::new(
                    place,
                    format!("`{name}` and `{}` differ in size", region.name),
                ));
            }
            names.variable(name, Dimension::Number);
            inputs.push(input);
        }
    }
    let values = list.items.iter().map(|item| names.real(&item.0, place)).collect::<Result<_, _>>()?;
    Ok(Contents { tensor, view, inputs, values, place })
}
