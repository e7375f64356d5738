//! CUDA logical endpoints: bounded offset spaces that a device reaches by an id.

mod ids;
mod registry;

pub(in crate::device) use ids::Id;
pub(in crate::device) use registry::{Claim, Extent, Registry, Spec, Use, multiple};

use crate::trace::Diagnostic;

/// The caller's number for a range of ids, or for an exported handle.
pub(in crate::device) type Name = u32;

/// An illegal use. Its message follows the endpoint's name.
pub(in crate::device) type Misuse = Diagnostic;

pub(in crate::device) fn misuse(
    kind: &'static str,
    cause: impl Into<String>,
    fix: impl Into<String>,
) -> Misuse {
    Diagnostic::error(kind, cause).with("fix", fix.into())
}
