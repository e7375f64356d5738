//! Holding back Ctrl-C while a draft file exists, so that none is left behind.

use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

/// Whether a signal may end the process on the spot.
pub(crate) static MAY_DIE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));
/// The number of a signal that had to wait, or 0. Only the command line installs handlers.
pub(crate) static HELD_SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Runs `work` with signals held back. It should stop early if [`check`] fails.
pub(super) fn held_back(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    MAY_DIE.store(false, SeqCst);
    let result = work();
    MAY_DIE.store(true, SeqCst);
    result.and_then(|()| check())
}

fn check() -> io::Result<()> {
    // Not `ErrorKind::Interrupted`, on which writers try again.
    if HELD_SIGNAL.load(SeqCst) == 0 { Ok(()) } else { Err(io::Error::other("interrupted")) }
}

/// A writer that fails once a signal is waiting.
pub(super) struct Interruptible<W>(pub W);

impl<W: Write> Write for Interruptible<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check().and_then(|()| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        check().and_then(|()| self.0.flush())
    }
}
