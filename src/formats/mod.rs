//! The files that users bring.

pub(crate) mod capture;
pub(crate) mod scenario;
pub(crate) mod waitcnt;
