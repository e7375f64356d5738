//! The files that users bring.

pub(crate) mod capture;
pub(crate) mod scenario;
mod source;
pub(crate) mod waitcnt;

#[allow(unused_imports)]
pub(crate) use source::WorkloadSource;
