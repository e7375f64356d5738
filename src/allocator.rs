//! Running out of memory is a refusal with advice, not an abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

const ADVICE: &[u8] = b"error: out of memory. Use a smaller workload, or leave out `-o` and `--explain`, \
    which keep a record of every task\n";

/// The system's allocator, except that a failure ends the process with exit status 2.
pub(crate) struct Allocator;

#[inline]
fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        // Standard error has no buffer, so this allocates nothing.
        let _ = std::io::stderr().write_all(ADVICE);
        std::process::exit(2);
    }
    block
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
