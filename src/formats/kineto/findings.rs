//! A trace's defects, and what had to be inferred from its timestamps.

use super::holes::Pauses;
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::io::text::shortened;
use crate::trace::is_step;

/// From this difference on, the clocks mislead a reader of the swimlane.
const NOTABLE_LAG: Time = Time::from_us(100);

/// Counts over all ranks.
#[derive(Default)]
pub(super) struct Findings {
    pub operations: u64,
    /// Operations that were launched before the recording, and later ones that have no launch.
    pub earlier: u64,
    pub unlaunched: u64,
    /// Launches of a kernel that the device has no record of.
    pub empty_launches: u64,
    /// The name of each event with a time that cannot be.
    pub unreadable: Vec<String>,
    /// The longest that a stream was busy with unrecorded work.
    pub held: Time,
    /// The most by which an operation seems to start before its launch call.
    pub clock_lag: Time,
    /// What was inferred.
    pub stream_waits: u64,
    pub host_waits: u64,
    pub thread_waits: u64,
    pub full_queue: u64,
    pub crowded: u64,
    pub overlapping: u64,
    pub pauses: Pauses,
}

impl Findings {
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut note = |applies: bool, text: String| notes.extend(applies.then_some(text));
        let operations = |number| counted(number, "device operation");
        note(
            self.operations == 0,
            "the trace is CPU-only: it has no kernel or copy, so a replay only repeats the host's times. Profile with \
             the device's activity too, as with ProfilerActivity.CUDA"
                .to_owned(),
        );
        note(
            self.earlier > 0 && self.earlier == self.operations,
            "all launches are missing, so a replay runs the kernels back to back and cannot tell what the host \
             does. Profile with ProfilerActivity.CPU too"
                .to_owned(),
        );
        note(
            self.earlier > 0 && self.earlier < self.operations,
            format!(
                "the launch is missing for {}, as it came before the recording; a replay finds that earlier work \
                 queued at its start",
                operations(self.earlier)
            ),
        );
        note(
            self.unlaunched > 0,
            format!(
                "the launch is missing for {}; a replay queues each behind the one before it on its stream",
                operations(self.unlaunched)
            ),
        );
        note(
            self.empty_launches > 0,
            format!(
                "the device's record is missing for {} of the kernel launches, so a replay has only their host time",
                count(self.empty_launches)
            ),
        );
        note(
            self.held > Time::ZERO,
            format!(
                "the device was busy with earlier work that was not recorded, for the first {}. That is inferred from \
                 its first start, and no change in a replay shortens it",
                self.held
            ),
        );
        note(
            self.clock_lag >= NOTABLE_LAG,
            format!(
                "the device's clock is behind the host's: operations seem to start up to {} before their launches",
                self.clock_lag
            ),
        );
        // A lost step matters most, as it can move the ends of the whole trace.
        if let Some(name) = self.unreadable.iter().find(|name| is_step(name)).or(self.unreadable.first()) {
            let events = counted(self.unreadable.len() as u64, "event");
            note(
                true,
                format!("left out for want of a possible time: {events}, such as `{}`", shortened(name)),
            );
        }
        let inferred = [
            (self.stream_waits, "wait", " between streams"),
            (self.host_waits, "wait", " of a blocking call"),
            (self.thread_waits, "wait", " between host threads"),
            (self.full_queue, "wait", " for room in a launch queue"),
            (self.crowded, "wait", " for room on the device"),
            (self.overlapping, "overlap", " of kernels on one stream"),
        ];
        let inferred = inferred.iter().filter(|(number, ..)| *number > 0);
        let inferred: Vec<_> = inferred.map(|(number, noun, rest)| counted(*number, noun) + rest).collect();
        note(
            !inferred.is_empty(),
            format!("inferred from timestamps, and not recorded: {}", inferred.join(", ")),
        );
        notes
    }
}
