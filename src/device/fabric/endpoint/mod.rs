//! CUDA logical endpoints: bounded offset spaces that a device reaches by an id.

mod ids;
mod registry;

pub(crate) use ids::Id;
pub(crate) use registry::{Claim, Extent, Registry, Spec, Use, multiple};

use crate::trace::Diagnostic;

/// The caller's number for a range of ids, or for an exported handle.
pub(crate) type Name = u32;

/// An illegal use. Its message follows the endpoint's name.
pub(crate) type Misuse = Diagnostic;

pub(crate) fn misuse(kind: &'static str, cause: impl Into<String>, fix: impl Into<String>) -> Misuse {
    Diagnostic::error(kind, cause).with("fix", fix.into())
}
