//! Compiling `domains`: which ranks form groups, and which tensors they open to one another.

use std::collections::BTreeMap;

use crate::engine::units::{self, Dimension};
use crate::error::unknown;
use crate::formats::scenario::file::DomainFile;
use crate::formats::scenario::names::Names;
use crate::io::SourceSpan;
use crate::workload::domain::{Domain, WORLD};
use crate::workload::{Program, ProgramError};

/// Compiles `domains`. A scenario that has none opens all its tensors to all ranks.
pub(super) fn compile(
    given: &BTreeMap<String, DomainFile>,
    params: &Names,
    program: &mut Program,
) -> Result<Vec<Domain>, ProgramError> {
    let (at, mut domains) = (program.places.key(SourceSpan::ROOT, "domains"), Vec::new());
    for (name, domain) in given {
        let place = program.places.key(at, name);
        domains.push(one(name, domain, params, program, place)?);
    }
    if !given.contains_key(WORLD) {
        let mut world = one(WORLD, &DomainFile::default(), params, program, at)?;
        if given.is_empty() {
            world.window = (0..program.tensors.len() as u64).collect();
        }
        domains.push(world);
    }
    Ok(domains)
}

fn one(
    name: &str,
    given: &DomainFile,
    params: &Names,
    program: &mut Program,
    place: SourceSpan,
) -> Result<Domain, ProgramError> {
    let [group_at, window_at, bytes_at] =
        ["group", "window", "bytes"].map(|key| program.places.key(place, key));
    let mut names = params.clone();
    names.expose("rank", 0, Dimension::Number);
    let group = names.number(given.group.as_ref().map_or("0", |group| &group.0), group_at)?;
    let mut by_value = BTreeMap::<i64, Vec<u32>>::new();
    for rank in 0..program.ranks {
        by_value.entry(group.value(&[rank.into()])?).or_default().push(rank);
    }
    let groups: Vec<_> = by_value.split_off(&0).into_values().collect();
    let tensors = || program.tensors.iter().map(|tensor| (program.symbol(tensor.name), tensor.view.buffer));
    let find = |name: &String| match tensors().find(|tensor| tensor.0 == name) {
        Some((_, buffer)) => Ok(buffer),
        None => Err(ProgramError::new(window_at, unknown("tensor", name, tensors().map(|tensor| tensor.0)))),
    };
    let mut window = given.window.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    window.sort_unstable();
    window.dedup();
    if let Some(bytes) = &given.bytes {
        let room = params.number(&bytes.0, bytes_at)?.within(&[], "`bytes`", 0..=i64::MAX)? as u64;
        let used = window
            .iter()
            .map(|&buffer| program.tensors[buffer as usize].view.bytes())
            .fold(0, u64::saturating_add);
        if used > room {
            let (room, used) = (units::exact_size(room), units::exact_size(used));
            return Err(ProgramError::new(
                bytes_at,
                format!("the window has {room}, and its tensors need {used}"),
            ));
        }
    }
    Ok(Domain::new(name, program.ranks, groups, window))
}
