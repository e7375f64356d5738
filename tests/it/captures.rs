//! Captures as users bring them.
