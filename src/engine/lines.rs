//! Cache lines that move between CPUs, and the time that each move takes.
//!
//! A line has no events. It remembers who holds it and until when it is in flight, and each access
//! works out its own wait from those.

use super::Time;

/// A set of CPUs. Those past the 64th share the bits of the first ones, and so their caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CpuSet(u64);

impl CpuSet {
    pub fn of(cpus: impl IntoIterator<Item = usize>) -> CpuSet {
        CpuSet(cpus.into_iter().fold(0, |set, cpu| set | 1 << (cpu % 64)))
    }
}

/// One CPU, and how far it is from the others.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub itself: CpuSet,
    /// The CPUs of its cluster.
    pub cluster: CpuSet,
    /// One move of a line within the cluster.
    pub near: Time,
    /// One move of a line to or from another cluster.
    pub far: Time,
}

/// A line that no CPU holds costs nothing here: a miss to memory is part of a step's own cost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Line {
    holders: CpuSet,
    /// When the latest write has the line. No other CPU gets it sooner.
    settled_at: Time,
}

impl Line {
    /// A line that `cpu` has just written.
    pub fn held_by(cpu: &Cpu) -> Line {
        Line { holders: cpu.itself, settled_at: Time::ZERO }
    }

    /// Takes a copy from the nearest holder, and returns the wait. Readers do not hold up one another.
    #[inline]
    pub fn read(&mut self, cpu: &Cpu, now: Time) -> Time {
        let holders = self.holders.0;
        self.holders.0 |= cpu.itself.0;
        if holders & cpu.itself.0 != 0 || holders == 0 {
            return Time::ZERO;
        }
        let transfer = if holders & cpu.cluster.0 != 0 { cpu.near } else { cpu.far };
        self.settled_at - now + transfer
    }

    /// Takes the line from all its holders for an atomic update, and returns the wait. Writers queue.
    #[inline]
    pub fn write(&mut self, cpu: &Cpu, now: Time) -> Time {
        let others = self.holders.0 & !cpu.itself.0;
        self.holders = cpu.itself;
        if others == 0 {
            return Time::ZERO;
        }
        let transfer = if others & !cpu.cluster.0 == 0 { cpu.near } else { cpu.far };
        self.settled_at = self.settled_at.max(now) + transfer;
        self.settled_at - now
    }

    /// A plain store, for which the CPU does not wait. The next reader does.
    #[inline]
    pub fn store(&mut self, cpu: &Cpu) {
        self.holders = cpu.itself;
    }

    /// Gives copies to CPUs that read the line in a loop, if they have had `period` to come round.
    #[inline]
    pub fn poll(&mut self, pollers: CpuSet, period: Time, now: Time) {
        if now >= self.settled_at + period {
            self.holders.0 |= pollers.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CPUs 0 and 1 form one cluster, and 2 and 3 another.
    fn cpu(index: usize) -> Cpu {
        let first = index / 2 * 2;
        let cluster = CpuSet::of([first, first + 1]);
        Cpu { itself: CpuSet::of([index]), cluster, near: Time(10), far: Time(100) }
    }

    #[test]
    fn a_line_that_one_cpu_uses_is_free() {
        let mut line = Line::default();
        assert_eq!(line.write(&cpu(0), Time(0)), Time::ZERO);
        assert_eq!(line.read(&cpu(0), Time(1)), Time::ZERO);
        assert_eq!(line.write(&cpu(0), Time(2)), Time::ZERO);
    }

    #[test]
    fn a_reader_pays_the_nearest_holder_once_and_a_writer_the_farthest() {
        let mut line = Line::held_by(&cpu(0));
        assert_eq!(line.read(&cpu(2), Time(0)), Time(100));
        assert_eq!(line.read(&cpu(3), Time(0)), Time(10));
        assert_eq!(line.read(&cpu(2), Time(0)), Time::ZERO);
        assert_eq!(line.write(&cpu(3), Time(0)), Time(100));
        assert_eq!(line.read(&cpu(2), Time(500)), Time(10));
    }

    #[test]
    fn writers_at_one_instant_queue() {
        let mut line = Line::held_by(&cpu(0));
        let waits = [1, 0, 2].map(|writer| line.write(&cpu(writer), Time(1000)));
        assert_eq!(waits, [Time(10), Time(20), Time(120)]);
        assert_eq!(line.read(&cpu(3), Time(1050)), Time(80));
    }

    #[test]
    fn pollers_take_a_copy_only_once_they_have_come_round() {
        let mut line = Line::held_by(&cpu(1));
        line.write(&cpu(0), Time(0));
        let mut write_at = |now| {
            line.poll(CpuSet::of([2]), Time(50), Time(now));
            line.write(&cpu(0), Time(now))
        };
        assert_eq!([write_at(59), write_at(60)], [Time::ZERO, Time(100)]);
    }
}
