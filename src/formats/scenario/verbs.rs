//! Telling which kind of step an object is, and that it has the keys of that kind.

use crate::io::{SourceSpan, SourceSpans};
use crate::workload::ProgramError;

/// Which of `verbs` a step is, given its keys. Keys of another verb are refused.
pub(super) fn verb(
    verbs: &[(&'static str, &[&str])],
    given: &[&str],
    places: &mut SourceSpans,
    place: SourceSpan,
) -> Result<&'static str, ProgramError> {
    let mut found = verbs.iter().filter(|(verb, _)| given.contains(verb));
    match (found.next(), found.next()) {
        (Some(&(verb, takes)), None) => {
            match given.iter().find(|&key| ![verb, "description"].contains(key) && !takes.contains(key)) {
                Some(key) => Err(ProgramError::new(
                    places.key(place, key),
                    format!("`{key}` does not go with `{verb}`"),
                )),
                None => Ok(verb),
            }
        }
        (Some((first, _)), Some((second, _))) => Err(ProgramError::new(
            place,
            format!("a step cannot be both `{first}` and `{second}`; make it two steps"),
        )),
        (None, _) => {
            let verbs: Vec<_> = verbs.iter().map(|(verb, _)| *verb).collect();
            Err(ProgramError::new(place, format!("a step needs one of these keys: {}", verbs.join(", "))))
        }
    }
}

pub(super) fn required<'v, T>(
    value: &'v Option<T>,
    verb: &str,
    key: &str,
    place: SourceSpan,
) -> Result<&'v T, ProgramError> {
    value.as_ref().ok_or_else(|| ProgramError::new(place, format!("`{verb}` needs `{key}`")))
}
