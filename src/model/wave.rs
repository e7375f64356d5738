//! The keys of one wave of an AMD GPU, by which a wait-count schedule is timed.

use super::key::section;
use super::setting::Cost;

section! {
    Wave "wave" {
        /// How long one matrix instruction holds its pipe.
        mfma: Option<Cost>,
        /// Issuing any one instruction.
        issue: Option<Cost>,
        /// From the issue of a read of LDS until its data is in registers.
        local_read: Option<Cost>,
        /// From the issue of a load from memory until its data is in LDS.
        global_read: Option<Cost>,
    }
}
