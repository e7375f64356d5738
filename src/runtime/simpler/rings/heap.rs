//! Where a ring's heap puts a block, as in `try_bump_heap` of simpler's pto_ring_buffer.h.

/// Blocks are taken at `top`, and come free in order at `tail`. The two are equal when it is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Heap {
    pub size: u64,
    pub top: u64,
    /// The end of the newest block that is known to be free.
    pub tail: u64,
}

impl Heap {
    pub fn new(size: u64) -> Heap {
        Heap { size, top: 0, tail: 0 }
    }

    /// The bytes in use. An end that a block has skipped counts until the tail passes it.
    pub fn used(&self) -> u64 {
        if self.top >= self.tail { self.top - self.tail } else { self.size - self.tail + self.top }
    }

    /// Takes a block if there is room, and returns where it ends.
    ///
    /// A block never wraps, and it must stop short of the tail, or full would look like empty. An
    /// empty heap starts again only as a last resort. So a block that goes to the start of an empty
    /// heap leaves the old tail standing, and the end beyond it stays out of use.
    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let Heap { size, top, tail } = *self;
        self.top = if top < tail {
            (tail - top > bytes).then_some(top + bytes)?
        } else if size - top >= bytes {
            top + bytes
        } else if tail > bytes {
            bytes
        } else if top == tail && bytes <= size {
            self.tail = 0;
            bytes
        } else {
            return None;
        };
        Some(self.top)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_never_wraps_or_touches_the_tail() {
        let mut heap = Heap::new(10);
        assert_eq!([heap.take(4), heap.take(4), heap.take(3)], [Some(4), Some(8), None]);
        heap.tail = 4;
        assert_eq!([heap.take(4), heap.take(3), heap.take(1)], [None, Some(3), None]);
        assert_eq!(heap.used(), 9, "two blocks and the skipped end");
    }

    #[test]
    fn an_empty_heap_starts_again_only_for_a_block_that_fits_nowhere_else() {
        let empty = Heap { size: 10, top: 7, tail: 7 };
        let after = |bytes| {
            let mut heap = empty;
            heap.take(bytes).map(|end| (end, heap.tail))
        };
        assert_eq!(
            [3, 6, 7, 10, 11].map(after),
            [Some((10, 7)), Some((6, 7)), Some((7, 0)), Some((10, 0)), None]
        );
    }
}
