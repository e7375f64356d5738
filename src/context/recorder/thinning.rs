//! Keeping a long run's trace small. Scheduler phases and ring levels would take half of it.

use rustc_hash::FxHashMap;

use crate::engine::units::count;
use crate::trace::{Phase, RingSample, Trace};

/// Phases and ring samples are each recorded in full up to this number.
const EXACT: usize = 500_000;
/// After that, how many changes of a ring's level share a sample.
const LEVELS_PER_SAMPLE: u32 = 32;

#[derive(Default)]
pub(super) struct Thinning {
    /// By rank and thread: its latest phase.
    phases: FxHashMap<(u32, u16), usize>,
    /// By rank and ring: its latest sample, and the latest level that has been folded into it.
    samples: FxHashMap<(u16, u8), (usize, u32, RingSample)>,
}

impl Thinning {
    /// Past the limit, a scheduler's phase is merged into the thread's last, if they touch and are of
    /// one kind.
    pub fn phase(&mut self, trace: &mut Trace, phase: Phase) {
        let phases = &mut trace.simpler.phases;
        if let Some(thread) = phase.thread.filter(|_| phases.len() >= EXACT) {
            let latest = self.phases.entry((phase.rank, thread)).or_insert(phases.len());
            match phases.get_mut(*latest) {
                Some(last) if (last.kind, last.end) == (phase.kind, phase.start) => {
                    (last.end, last.count) = (phase.end, last.count.saturating_add(phase.count));
                    return;
                }
                _ => *latest = phases.len(),
            }
        }
        phases.push(phase);
    }

    /// Past the limit, a sample holds the highest of several levels, so that no peak is lost.
    pub fn level(&mut self, trace: &mut Trace, sample: RingSample) {
        let samples = &mut trace.simpler.ring_samples;
        if samples.len() >= EXACT {
            let (index, folded, latest) =
                self.samples.entry((sample.rank, sample.ring)).or_insert((0, LEVELS_PER_SAMPLE, sample));
            *latest = sample;
            if *folded < LEVELS_PER_SAMPLE {
                *folded += 1;
                samples[*index].level = samples[*index].level.max(sample.level);
                return;
            }
            (*index, *folded) = (samples.len(), 1);
        }
        samples.push(sample);
    }

    /// Ends each ring on its true level, and notes in the trace what was merged.
    pub fn finish(self, trace: &mut Trace) {
        let exact = count(EXACT as u64);
        if !self.phases.is_empty() {
            trace
                .notes
                .push(format!("After the first {exact} scheduler phases, like ones that touch are joined."));
        }
        if !self.samples.is_empty() {
            trace.notes.push(format!(
                "After the first {exact} ring levels, each is the highest of {LEVELS_PER_SAMPLE}."
            ));
            let mut last: Vec<_> = self.samples.into_values().map(|(.., latest)| latest).collect();
            last.sort_by_key(|sample| (sample.at, sample.rank, sample.ring));
            trace.simpler.ring_samples.extend(last);
            trace.simpler.ring_samples[EXACT..].sort_by_key(|sample| sample.at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Time;
    use crate::trace::{PhaseKind, RingLevel};

    #[test]
    fn a_long_trace_keeps_its_busy_time_its_peak_and_its_last_level() {
        let (mut trace, mut thinning) = (Trace::default(), Thinning::default());
        for step in 0..EXACT as u64 + 640 {
            let kind = if step % 4 == 0 { PhaseKind::Complete } else { PhaseKind::Resolve };
            let (start, end) = (Time(step), Time(step + 1));
            thinning.phase(&mut trace, Phase { rank: 0, thread: Some(0), kind, start, end, count: 1 });
            let tasks = if step == EXACT as u64 + 100 { 99 } else { 9 - step as u32 % 10 };
            let level = RingLevel { tasks, ..RingLevel::default() };
            thinning.level(&mut trace, RingSample { at: start, rank: 0, ring: 0, level });
        }
        thinning.finish(&mut trace);
        assert_eq!(
            [trace.simpler.phases.len(), trace.simpler.ring_samples.len(), trace.notes.len()],
            [EXACT + 320, EXACT + 21, 2]
        );
        let resolving = trace.simpler.phases[EXACT..].iter().filter(|phase| phase.kind == PhaseKind::Resolve);
        assert_eq!(resolving.map(|phase| phase.end - phase.start).sum::<Time>(), Time(480));
        let tasks = || trace.simpler.ring_samples.iter().map(|sample| sample.level.tasks);
        assert_eq!((tasks().max(), tasks().next_back()), (Some(99), Some(0)));
    }
}
