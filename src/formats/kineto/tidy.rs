//! Putting a file's events in order, and cutting them to the time that a replay covers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::profile::{CallKind, DAY, Named, Operation, OperationKind, Platform, Profile, Span, Thread};
use crate::trace::is_step;

impl Profile {
    /// Afterwards the first thread is the main one, and every thread launches something or has the steps. It
    /// fails if nothing that takes time is left.
    pub fn tidy(&mut self) -> Option<()> {
        for thread in &mut self.threads {
            let outer_first = |named: &Named| (named.time.start, -named.time.end);
            thread.operators.sort_by_key(outer_first);
            thread.operators.dedup_by(|later, kept| kept.time.end > later.time.start);
            thread.ranges.sort_by_key(outer_first);
            thread.communicating.sort_by_key(|(range, _)| outer_first(range));
            thread.calls.sort_by_key(|call| (call.time.start, -call.time.end));
        }
        self.drop_strays();
        self.find_window()?;
        self.cut_to_window();
        self.trim_overlaps();
        self.choose_threads();
        self.describe_collectives();
        Some(())
    }

    /// The profiler gives an operation that it could not time a stamp of zero, or one that is far from all others.
    fn drop_strays(&mut self) {
        let calls = self.threads.iter().flat_map(|thread| &thread.calls).map(|call| call.time.start);
        let mut starts: Vec<i64> = calls.chain(self.operations.iter().map(|own| own.time.start)).collect();
        if !self.operations.is_empty() {
            let middle = starts.len() / 2;
            let typical = *starts.select_nth_unstable(middle).1;
            let strays =
                self.operations.extract_if(.., |operation| (operation.time.start - typical).abs() > DAY);
            self.unreadable.extend(strays.map(|stray| stray.name));
        }
    }

    fn find_window(&mut self) -> Option<()> {
        let hull = |spans: &mut dyn Iterator<Item = Span>| spans.reduce(Span::hull);
        let steps = hull(&mut self.steps().map(|(_, step)| step.time));
        let named = self.threads.iter().flat_map(|thread| thread.operators.iter().chain(&thread.ranges));
        let calls = self.threads.iter().flat_map(|thread| &thread.calls);
        let host = steps
            .or_else(|| hull(&mut named.map(|named| named.time)))
            .or_else(|| hull(&mut calls.map(|call| call.time)));
        let device = hull(&mut self.operations.iter().map(|operation| operation.time));
        let all = hull(&mut host.into_iter().chain(device))?;
        self.window = Span { start: steps.unwrap_or(all).start, end: all.end };
        self.host_end = host.map_or(self.window.start, |host| host.end);
        Some(())
    }

    fn cut_to_window(&mut self) {
        let window = self.window;
        self.operations
            .retain(|operation| operation.time.end > window.start || operation.time.start >= window.start);
        self.operations.iter_mut().for_each(|operation| operation.time = operation.time.clipped(window));
        self.operations.sort_by_key(|operation| operation.time.start);
        // The host is followed past its last step only as far as it goes on launching.
        let launched: FxHashSet<u64> =
            self.operations.iter().map(|operation| operation.correlation).collect();
        let calls = self.threads.iter().flat_map(|thread| &thread.calls);
        let launches = calls.filter(|call| call.correlation != 0 && launched.contains(&call.correlation));
        self.host_end = launches.map(|call| call.time.end).fold(self.host_end, i64::max).min(window.end);
        // What was launched before the first step is earlier work. With no steps, every launch counts.
        let first_launch = if self.steps().next().is_some() { window.start } else { i64::MIN };
        let host = Span { start: window.start, end: self.host_end };
        let is_inside = |time: Span| time.end >= host.start && time.start <= host.end;
        for thread in &mut self.threads {
            thread.calls.retain(|call| match call.correlation != 0 && launched.contains(&call.correlation) {
                true => call.time.start >= first_launch,
                false => is_inside(call.time) && call.time.start < host.end,
            });
            thread.calls.iter_mut().for_each(|call| call.time = call.time.clipped(window));
            for list in [&mut thread.operators, &mut thread.ranges] {
                list.retain(|named| is_inside(named.time));
                list.iter_mut().for_each(|named| named.time = named.time.clipped(host));
            }
            if self.platform == Platform::Ascend {
                // torch_npu records CANN's own operators, which have no namespace, after PyTorch's around them.
                let mut ranges = std::mem::take(&mut thread.ranges);
                ranges.retain(|range| {
                    !thread.operator_at(range.time.start).is_some_and(|own| own.time.contains(range.time))
                });
                thread.ranges = ranges;
            }
        }
    }

    /// A kernel that starts before the one ahead of it has ended spends that time waiting for it.
    fn trim_overlaps(&mut self) {
        let mut ends = vec![i64::MIN; self.streams.len()];
        for operation in &mut self.operations {
            let (end, time) = (&mut ends[operation.stream as usize], &mut operation.time);
            operation.overlaps = time.start < *end;
            *time = Span { start: time.start.max(*end), end: time.end.max(*end) };
            *end = time.end;
        }
    }

    fn choose_threads(&mut self) {
        let launched: FxHashSet<u64> =
            self.operations.iter().map(|operation| operation.correlation).collect();
        let mut threads = std::mem::take(&mut self.threads);
        let standing = |thread: &Thread| {
            let has_steps = thread.ranges.iter().any(|range| is_step(self.names.get(range.name)));
            let launches = thread
                .calls
                .iter()
                .filter(|call| call.correlation != 0 && launched.contains(&call.correlation));
            let first_launch = launches.map(|call| call.time.start).next();
            let enqueues = thread.calls.iter().any(|call| call.kind == CallKind::Enqueue);
            let is_needed = has_steps || enqueues || first_launch.is_some();
            (
                !has_steps,
                !is_needed,
                first_launch,
                std::cmp::Reverse(thread.operators.len() + thread.ranges.len()),
            )
        };
        threads.sort_by_cached_key(standing);
        let needed = threads.iter().take_while(|thread| !standing(thread).1).count();
        threads.resize_with(needed.max(1), Default::default);
        self.threads = threads;
    }

    /// Adds to each collective what the ranges around its launch say of it.
    fn describe_collectives(&mut self) {
        let described = |operation: &Operation| match operation.kind {
            OperationKind::Collective(index) if operation.correlation != 0 => {
                Some((operation.correlation, index))
            }
            _ => None,
        };
        let collectives: FxHashMap<u64, u32> = self.operations.iter().filter_map(described).collect();
        for thread in &self.threads {
            for call in thread.calls.iter().filter(|call| call.kind != CallKind::GraphLaunch) {
                let Some(&index) = collectives.get(&call.correlation) else { continue };
                // The outer range has the sizes as PyTorch counted them, and the inner one only a shape.
                let around: Vec<_> = thread.communicating_at(call.time.start).collect();
                for &&(_, other) in around.iter().rev() {
                    let other = self.communications[other as usize].clone();
                    self.communications[index as usize].complete_from(&other);
                }
            }
        }
    }
}
