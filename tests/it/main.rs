//! End-to-end tests, in one binary to keep linking quick.

mod bad_input;
mod hangs;
mod runtime;
mod support;
