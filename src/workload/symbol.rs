//! Names by number.

/// The name of a tensor, an id or an argument, as an index into its program's `symbols`.
pub(crate) type Symbol = u32;
