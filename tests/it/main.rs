//! End-to-end tests, in one binary to keep linking quick.

mod support;
