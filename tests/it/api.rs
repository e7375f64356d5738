//! The library, as another crate uses it.
