//! End-to-end tests, in one binary to keep linking quick.

mod advice;
mod bad_input;
mod calibrate;
mod captures;
mod collectives;
mod compare;
mod digests;
mod endpoints;
mod explain;
mod fabric;
mod hangs;
mod hardware;
mod hazards;
mod honesty;
mod input;
mod kernels;
mod outputs;
mod policies;
mod robust;
mod runtime;
mod size_rings;
mod support;
mod sweep;
mod waitcnt;
