//! End-to-end tests, in one binary to keep linking quick.

mod bad_input;
mod calibrate;
mod collectives;
mod compare;
mod endpoints;
mod explain;
mod fabric;
mod hangs;
mod hardware;
mod hazards;
mod kernels;
mod outputs;
mod policies;
mod robust;
mod runtime;
mod size_rings;
mod support;
mod sweep;
mod waitcnt;
