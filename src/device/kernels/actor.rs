//! How messages and traces name a thread.

use std::fmt;

use crate::trace::Parts;
use crate::workload::body::Pipe;

/// A thread, in terms that outlive it.
#[derive(Clone, Copy)]
pub(super) struct Actor<'p> {
    pub block: u32,
    /// The core's position in its cluster.
    pub core: usize,
    pub pipe: Pipe,
    /// A role's name, or a pipe's.
    pub name: &'p str,
    /// The lane has no number where a core runs the role only once.
    pub lane: Option<u32>,
}

impl Actor<'_> {
    /// The thread's name, with whatever it takes to tell it from `other`.
    pub fn beside(&self, other: &Actor) -> String {
        match self {
            _ if self.block != other.block => format!("{self} of block {}", self.block),
            _ if self.core != other.core => format!("{self} of {}", Parts::NAMES[self.core]),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Actor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.pipe, self.lane) {
            (Pipe::Scalar, Some(lane)) => write!(f, "lane {lane} of role `{}`", self.name),
            (Pipe::Scalar, None) => write!(f, "role `{}`", self.name),
            _ => write!(f, "pipe `{}`", self.name),
        }
    }
}
