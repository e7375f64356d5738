//! Runtimes, which decide when and where a workload's operations run.

pub(crate) mod simpler;
