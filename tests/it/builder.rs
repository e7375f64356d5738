//! Workloads that a program builds.
