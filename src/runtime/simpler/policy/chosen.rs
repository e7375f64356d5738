//! The policy that a run has chosen. The default one is called directly, as nearly every run uses it.

use super::fifo::Fifo;
use super::interface::{Context, Policy, Ready, Request};

pub(crate) enum ChosenPolicy {
    Fifo(Fifo),
    /// Another built-in policy. All of them take the lowest free core.
    BuiltIn(Box<dyn Policy>),
    Custom(Box<dyn Policy>),
}

impl ChosenPolicy {
    #[inline]
    pub fn push(&mut self, task: Ready, context: &mut Context) {
        match self {
            ChosenPolicy::Fifo(fifo) => fifo.push(task, context),
            ChosenPolicy::BuiltIn(policy) | ChosenPolicy::Custom(policy) => policy.push(task, context),
        }
    }

    #[inline]
    pub fn pop(&mut self, request: &Request, context: &mut Context) -> Option<Ready> {
        match self {
            ChosenPolicy::Fifo(fifo) => fifo.pop(request, context),
            ChosenPolicy::BuiltIn(policy) | ChosenPolicy::Custom(policy) => policy.pop(request, context),
        }
    }

    #[inline]
    pub fn place(&mut self, task: &Ready, free: &[u32], context: &mut Context) -> usize {
        match self {
            ChosenPolicy::Fifo(fifo) => fifo.place(task, free, context),
            ChosenPolicy::BuiltIn(policy) | ChosenPolicy::Custom(policy) => policy.place(task, free, context),
        }
    }

    pub fn flush(&mut self, context: &mut Context) {
        match self {
            ChosenPolicy::Fifo(fifo) => fifo.flush(context),
            ChosenPolicy::BuiltIn(policy) | ChosenPolicy::Custom(policy) => policy.flush(context),
        }
    }

    pub fn migrates(&self) -> bool {
        match self {
            ChosenPolicy::Fifo(fifo) => fifo.migrates(),
            ChosenPolicy::BuiltIn(policy) | ChosenPolicy::Custom(policy) => policy.migrates(),
        }
    }

    pub fn declares_touches(&self) -> bool {
        match self {
            ChosenPolicy::Fifo(fifo) => fifo.declares_touches(),
            ChosenPolicy::BuiltIn(policy) | ChosenPolicy::Custom(policy) => policy.declares_touches(),
        }
    }

    pub fn takes_lowest(&self) -> bool {
        !matches!(self, ChosenPolicy::Custom(_))
    }
}
