//! What the model's own uncertainty does to a verdict, and to a predicted time.

mod attribution;
mod corners;
mod figures;
mod likely;
mod robustness;
mod saved;
mod trials;
mod varied;

pub(crate) use attribution::Upset;
pub(crate) use figures::Figure;
pub(crate) use likely::{Likely, LikelyMakespan};
pub(crate) use robustness::{Question, Robustness};
pub(crate) use saved::SavedCorners;
pub(crate) use varied::Varied;

/// When a call repeats its runs with other values for the costs that are not exactly known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum VaryCosts {
    /// It does, unless the runs are too long. The result then says so.
    #[default]
    Auto,
    /// It does, however long that takes.
    Always,
    /// It does not, and takes every cost as exact.
    Never,
}
