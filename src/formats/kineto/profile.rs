//! What one file records, in a few bytes for each launch. Times are nanoseconds on the file's own clock.

use rustc_hash::FxHashMap;

use super::scanner::text;
use crate::trace::{CollectiveKind, is_step};
use crate::workload::streams::Direction;

pub(super) const US: i64 = 1000;
/// From this length on, a stretch of time is more than the overhead of a call or of a device.
pub(super) const LONG: i64 = 100 * US;

pub(super) const DAY: i64 = 86_400_000_000 * US;

/// An index into a profile's names.
pub(super) type Name = u32;

#[derive(Default)]
pub(super) struct Profile {
    pub names: Names,
    pub threads: Vec<Thread>,
    /// The name of each stream's track, and its device.
    pub streams: Vec<(String, i64)>,
    /// By their starts, once the file has been read.
    pub operations: Vec<Operation>,
    pub communications: Vec<Communication>,
    /// By the correlation of the call that waits.
    pub recorded_waits: FxHashMap<u64, RecordedWait>,
    /// What the file's own clock counts from, in nanoseconds since the epoch.
    pub base: i64,
    /// From the first step's start to the later of the last step's end and the last operation's.
    pub window: Span,
    /// The end of the last step, or else of the last operator.
    pub host_end: i64,
    pub rank: Option<u32>,
    pub world: Option<u32>,
    pub device: Option<String>,
    pub platform: Platform,
    /// The name of each event with a time that cannot be.
    pub unreadable: Vec<Name>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Platform {
    #[default]
    Cuda,
    Rocm,
    Ascend,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: i64,
    pub end: i64,
}

/// A host thread. Each list is in the order of its starts, once the file has been read.
#[derive(Default)]
pub(super) struct Thread {
    pub id: String,
    /// Only those that are inside no other.
    pub operators: Vec<Named>,
    /// Steps, and other ranges that a program has named.
    pub ranges: Vec<Named>,
    pub calls: Vec<Call>,
    /// The ranges in which a collective is launched or awaited, each with an index into the communications.
    pub communicating: Vec<(Named, u32)>,
}

#[derive(Clone, Copy)]
pub(super) struct Named {
    pub name: Name,
    pub time: Span,
}

/// A call of CUDA's, HIP's or CANN's.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub name: Name,
    pub kind: CallKind,
    pub time: Span,
    pub correlation: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallKind {
    /// A launch of a kernel, which the device must have a record of.
    Launch,
    GraphLaunch,
    /// A copy, which may or may not block.
    Copy,
    BlockingCopy,
    SyncDevice,
    SyncStream,
    SyncEvent,
    /// It waits for the device, and then does work of its own.
    Free,
    RecordEvent,
    WaitEvent,
    /// Under torch_npu, an operator's thread gives a launch to a worker, which makes it.
    Enqueue,
    Dequeue,
    Other,
}

/// A kernel, a copy or a collective on a stream.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub name: Name,
    pub kind: OperationKind,
    pub stream: u32,
    pub time: Span,
    /// That of the call which launched it, or 0.
    pub correlation: u64,
    /// Whether the file shows that it came after a wait for another stream.
    pub follows_wait: bool,
    /// Whether it began before the one ahead of it on its stream had ended.
    pub overlaps: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OperationKind {
    Kernel,
    Copy(Option<Direction>),
    /// With an index into the communications.
    Collective(u32),
}

/// What is known of one collective, send or receive.
#[derive(Clone, Default)]
pub(super) struct Communication {
    pub kind: Option<CollectiveKind>,
    /// The bytes of a member's input, and of its output.
    pub input: Option<u64>,
    pub output: Option<u64>,
    pub group_name: Option<Name>,
    pub ranks: Option<Ranks>,
    /// The position in that group of the other end of a send or a receive.
    pub peer: Option<u32>,
}

/// A process group's ranks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Ranks {
    Spaced {
        first: u32,
        stride: u32,
        count: u32,
    },
    /// The text of this name lists them.
    Listed(Name),
}

/// A `cuda_sync` record. Each field is none where the profiler did not know it.
#[derive(Clone, Copy)]
pub(super) struct RecordedWait {
    /// The stream that waits, or that the host waits for.
    pub stream: Option<u32>,
    /// The stream of the awaited event, and the correlation of the call that recorded it.
    pub event: Option<(u32, u64)>,
}

/// Each distinct text once.
#[derive(Default)]
pub(super) struct Names {
    texts: Vec<String>,
    numbers: FxHashMap<Box<[u8]>, Name>,
}

impl Names {
    /// `raw` is what stands between a string's quotes.
    pub fn add(&mut self, raw: &[u8]) -> Name {
        if let Some(&name) = self.numbers.get(raw) {
            return name;
        }
        self.texts.push(text(raw));
        self.numbers.insert(raw.into(), self.texts.len() as Name - 1);
        self.texts.len() as Name - 1
    }

    pub fn get(&self, name: Name) -> &str {
        &self.texts[name as usize]
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }
}

impl Span {
    pub fn length(self) -> i64 {
        self.end - self.start
    }

    pub fn contains(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn hull(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The part of it in `window`, which is an end of that if there is none.
    pub fn clipped(self, window: Span) -> Span {
        let clip = |time: i64| time.clamp(window.start, window.end);
        Span { start: clip(self.start), end: clip(self.end) }
    }
}

impl Profile {
    /// Each step with its thread.
    pub fn steps(&self) -> impl Iterator<Item = (usize, &Named)> {
        let ranges = self.threads.iter().enumerate();
        let ranges = ranges.flat_map(|(index, thread)| thread.ranges.iter().map(move |range| (index, range)));
        ranges.filter(|(_, range)| is_step(self.names.get(range.name)))
    }
}

impl Thread {
    /// The operator in which a call is made.
    pub fn operator_at(&self, time: i64) -> Option<&Named> {
        let begun = self.operators.partition_point(|operator| operator.time.start <= time);
        self.operators[..begun].last().filter(|operator| time <= operator.time.end)
    }

    /// The ranges of a collective around a call, the innermost first. They nest only a few deep.
    pub fn communicating_at(&self, time: i64) -> impl Iterator<Item = &(Named, u32)> {
        let begun = self.communicating.partition_point(|(range, _)| range.time.start <= time);
        self.communicating[..begun].iter().rev().take(4).filter(move |(range, _)| time <= range.time.end)
    }
}
