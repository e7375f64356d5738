//! Compiling `init` and `expect`.

use std::collections::BTreeMap;

use crate::engine::units::Dimension;
use crate::error::unknown;
use crate::formats::scenario::file::List;
use crate::formats::scenario::names::Names;
use crate::formats::scenario::syntax;
use crate::io::SourceSpan;
use crate::workload::contents::COORDINATES;
use crate::workload::{Contents, Program, ProgramError};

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
