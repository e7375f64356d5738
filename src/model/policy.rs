//! The keys of the work that the alternative scheduling policies do.

use super::key::section;
use super::setting::Cost;

section! {
    PolicyCosts "policy" {
        /// One level of a sift through a priority queue.
        compare: Cost,
        /// Moving one task from a thread's own queue to the shared one.
        spill: Cost,
        /// One try at another thread's queue.
        steal: Cost,
        /// Taking a block back from one core's pending slot.
        migrate: Cost,
    }
}
