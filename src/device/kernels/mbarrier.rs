//! An mbarrier's state and its transitions, as the PTX ISA gives them.

use crate::workload::body::{MAX_BARRIER_COUNT, Phase};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mbarrier {
    pub phase: u32,
    pub expected: i64,
    pub pending: i64,
    pub tx: i64,
}

/// Whether the phase completed, or what makes the use undefined.
pub(super) type Outcome = Result<bool, String>;

impl Mbarrier {
    pub fn new(arrivals: i64) -> Result<Mbarrier, String> {
        within("an arrival count", arrivals, 1)?;
        Ok(Mbarrier { phase: 0, expected: arrivals, pending: arrivals, tx: 0 })
    }

    /// Never completes a phase, even if it brings the count to zero.
    pub fn expect_tx(&mut self, bytes: i64) -> Outcome {
        within("a byte count", bytes, 0)?;
        self.tx = within("the transaction count", self.tx + bytes, -MAX_BARRIER_COUNT)?;
        Ok(false)
    }

    pub fn complete_tx(&mut self, bytes: i64) -> Outcome {
        within("a byte count", bytes, 0)?;
        self.tx = within("the transaction count", self.tx - bytes, -MAX_BARRIER_COUNT)?;
        Ok(self.check())
    }

    pub fn arrive(&mut self, arrivals: i64, drop: bool, no_complete: bool) -> Outcome {
        within("an arrival count", arrivals, 1)?;
        if arrivals > self.pending {
            return Err(format!(
                "phase {} has {} arrivals pending, and this makes {arrivals}",
                self.phase, self.pending
            ));
        } else if drop && arrivals >= self.expected {
            return Err("this drop leaves later phases with no arrivals to expect".to_owned());
        } else if no_complete && arrivals == self.pending && self.tx == 0 {
            return Err(format!("a `no_complete` arrival completes phase {}", self.phase));
        }
        self.expected -= if drop { arrivals } else { 0 };
        self.pending -= arrivals;
        Ok(self.check())
    }

    /// Whether the named phase is complete. A wait may name only the current one or the one before.
    pub fn test(&self, phase: Phase<u32>) -> Outcome {
        match phase {
            Phase::Parity(parity) => Ok(self.phase % 2 != parity),
            Phase::Token(token) if token <= self.phase && self.phase - token <= 1 => Ok(token < self.phase),
            Phase::Token(token) => {
                Err(format!("the token names phase {token}, and the barrier is in phase {}", self.phase))
            }
        }
    }

    fn check(&mut self) -> bool {
        let completes = self.pending == 0 && self.tx == 0;
        if completes {
            (self.phase, self.pending) = (self.phase + 1, self.expected);
        }
        completes
    }
}

fn within(what: &str, value: i64, least: i64) -> Result<i64, String> {
    let fits = (least..=MAX_BARRIER_COUNT).contains(&value);
    if fits {
        Ok(value)
    } else {
        Err(format!("{what} is from {least} to {MAX_BARRIER_COUNT}, and this makes it {value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phase_needs_both_its_arrivals_and_its_bytes() {
        let mut barrier = Mbarrier::new(2).unwrap();
        assert_eq!([barrier.test(Phase::Parity(0)), barrier.test(Phase::Parity(1))], [Ok(false), Ok(true)]);
        barrier.expect_tx(64).unwrap();
        assert_eq!(barrier.arrive(2, false, false), Ok(false));
        assert_eq!([barrier.complete_tx(48), barrier.complete_tx(16)], [Ok(false), Ok(true)]);
        assert_eq!(barrier, Mbarrier { phase: 1, expected: 2, pending: 2, tx: 0 });
        assert_eq!([barrier.test(Phase::Parity(0)), barrier.test(Phase::Parity(1))], [Ok(true), Ok(false)]);
    }

    #[test]
    fn bytes_may_land_before_they_are_expected() {
        let mut barrier = Mbarrier::new(1).unwrap();
        assert_eq!((barrier.complete_tx(64), barrier.tx), (Ok(false), -64));
        assert_eq!([barrier.expect_tx(64), barrier.arrive(1, false, false)], [Ok(false), Ok(true)]);
    }

    #[test]
    fn expecting_bytes_completes_nothing() {
        let mut barrier = Mbarrier { phase: 0, expected: 1, pending: 0, tx: -64 };
        assert_eq!((barrier.expect_tx(64), barrier.phase), (Ok(false), 0));
    }

    #[test]
    fn a_drop_lowers_every_later_phase() {
        let mut barrier = Mbarrier::new(3).unwrap();
        assert_eq!([barrier.arrive(1, true, false), barrier.arrive(2, false, false)], [Ok(false), Ok(true)]);
        assert_eq!(barrier.pending, 2);
    }

    #[test]
    fn undefined_uses_are_refused() {
        let fresh = || Mbarrier { phase: 2, ..Mbarrier::new(2).unwrap() };
        assert!(Mbarrier::new(0).is_err() && Mbarrier::new(1 << 20).is_err());
        for outcome in [
            fresh().arrive(3, false, false),
            fresh().arrive(0, false, false),
            fresh().arrive(2, true, false),
            fresh().arrive(2, false, true),
            fresh().expect_tx(1 << 20),
            fresh().complete_tx(-1),
            fresh().test(Phase::Token(0)),
            fresh().test(Phase::Token(3)),
        ] {
            assert!(outcome.is_err());
        }
    }
}
