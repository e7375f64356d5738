//! What a program's signal handlers must share with the library.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::io::{HELD_SIGNAL, MAY_DIE};

/// The flags through which a signal handler can end the process without leaving a draft file behind.
/// The library installs no handler itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Interrupts {
    /// This is false while a file is being written. Only when it is true should a handler end the process.
    pub may_exit: Arc<AtomicBool>,
    /// A handler stores its signal's number here. The write then fails, and removes its draft.
    pub held_signal: Arc<AtomicUsize>,
}

impl Interrupts {
    /// The flags of this process.
    pub fn of_process() -> Interrupts {
        Interrupts { may_exit: MAY_DIE.clone(), held_signal: HELD_SIGNAL.clone() }
    }
}
