//! Running out of memory is a refusal with advice, not an abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const ADVICE: &str =
    "Use a smaller workload, or leave out `-o` and `--explain`, which keep a record of every task";

static WANTS_JSON: AtomicBool = AtomicBool::new(false);

/// Makes the refusal appear on standard output too, as the object that any bad input gives.
pub(crate) fn refuse_in_json() {
    // This allocates the buffer of standard output while there is still memory for it.
    let _ = std::io::stdout();
    WANTS_JSON.store(true, Relaxed);
}

/// The system's allocator, except that a failure ends the process with exit status 2.
pub(crate) struct Allocator;

#[inline]
fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        refuse();
    }
    block
}

#[cold]
fn refuse() -> ! {
    // Several threads may run out together. The first one speaks, and the others wait for it.
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        // Neither write allocates.
        let _ = writeln!(std::io::stderr(), "error: out of memory. {ADVICE}");
        if WANTS_JSON.load(Relaxed) {
            let _ = writeln!(
                std::io::stdout(),
                r#"{{"error": {{"place": "memory", "cause": "out of memory", "message": "out of memory. {ADVICE}"}}}}"#
            );
        }
    });
    std::process::exit(2);
}

// SAFETY: every call passes its arguments to `System` and returns its block, and nothing unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
