//! Trace files of each version.
