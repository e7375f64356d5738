//! Reading a file's events into a profile.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::ascend::AscendEvents;
use super::event::Event;
use super::profile::{
    Call, CallKind, DAY, LONG, Name, Named, Operation, OperationKind, Platform, Profile, RecordedWait, Span,
    Thread,
};
use super::scanner::{Window, integer, nanoseconds, text};
use super::vocabulary::{self, MAX_WORLD};
use crate::error::Result;

/// No event lasts a day, and no clock reads past the year 2096. Sums of such times cannot overflow.
const LONGEST_EVENT: i64 = DAY;
const LATEST_TIME: i64 = 4_000_000_000_000_000_000;

#[derive(Default)]
struct Reader {
    profile: Profile,
    /// By the text of their ids.
    threads: FxHashMap<Box<[u8]>, usize>,
    streams: FxHashMap<(i64, i64), u32>,
    /// What each name means, as a call's and as a kernel's.
    call_kinds: FxHashMap<Name, Option<CallKind>>,
    communicating: FxHashMap<Name, bool>,
    ascend: AscendEvents,
    /// The name of each device by its id.
    devices: Vec<(i64, String)>,
}

/// The events are in the file's order.
pub(super) fn read(path: &Path) -> Result<Profile> {
    let (mut window, mut reader) = (Window::open(path)?, Reader::default());
    if window.take(|scanner| scanner.peek())? == b'[' {
        reader.events(&mut window)?;
        return Ok(reader.finish());
    }
    window.take(|scanner| scanner.expect(b'{', "an object or a list"))?;
    while window.take(|scanner| scanner.has_item(b'}'))? {
        match &window.take(|scanner| scanner.key().map(<[u8]>::to_vec))?[..] {
            b"traceEvents" => reader.events(&mut window)?,
            key => window.take(|scanner| scanner.value().map(|value| reader.header(key, value)))?,
        }
    }
    Ok(reader.finish())
}

impl Reader {
    fn events(&mut self, window: &mut Window) -> Result<()> {
        window.take(|scanner| scanner.expect(b'[', "a list of events"))?;
        while window.take(|scanner| scanner.has_item(b']'))? {
            window.take(|scanner| {
                let mut event = Event::default();
                event.scan(scanner).map(|()| self.event(&event))
            })?;
        }
        Ok(())
    }

    fn header(&mut self, key: &[u8], value: &[u8]) {
        let parsed = || serde_json::from_slice::<Value>(value).unwrap_or_default();
        match key {
            b"baseTimeNanoseconds" => self.profile.base = integer(value).unwrap_or(0).clamp(0, LATEST_TIME),
            b"distributedInfo" => {
                let info = parsed();
                let number = |key| {
                    let number = u32::try_from(integer(info[key].to_string().trim_matches('"').as_bytes())?);
                    number.ok().filter(|&number| number <= MAX_WORLD)
                };
                (self.profile.rank, self.profile.world) = (number("rank"), number("world_size"));
            }
            b"deviceProperties" => {
                let device =
                    |own: &Value| Some((own["id"].as_i64().unwrap_or(0), own["name"].as_str()?.to_owned()));
                self.devices = parsed().as_array().into_iter().flatten().filter_map(device).collect();
            }
            _ => {}
        }
    }

    fn event(&mut self, event: &Event) {
        if event.phase != b"X" {
            return self.ascend.flow(event);
        }
        let take: fn(&mut Reader, &Event, Span) = match event.category {
            b"cpu_op" | b"Operator" | b"operator" => Reader::operator,
            b"user_annotation" => Reader::range,
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" | b"runtime" => Reader::call,
            b"kernel" | b"Kernel" => Reader::kernel,
            b"gpu_memcpy" | b"gpu_memset" | b"Memcpy" | b"Memset" | b"memcpy" | b"memset" => Reader::copy,
            b"cuda_sync" => Reader::recorded_wait,
            b"" | b"enqueue" | b"dequeue" => Reader::ascend_event,
            _ => return,
        };
        let start = nanoseconds(event.start).filter(|start| (-LONGEST_EVENT..=LATEST_TIME).contains(start));
        match start.zip(nanoseconds(event.duration).filter(|length| (0..=LONGEST_EVENT).contains(length))) {
            Some((start, length)) => take(self, event, Span { start, end: start + length }),
            None => self.profile.unreadable.push(self.profile.names.add(event.name)),
        }
    }

    fn thread(&mut self, event: &Event) -> usize {
        if let Some(&index) = self.threads.get(event.thread) {
            return index;
        }
        self.profile.threads.push(Thread { id: text(event.thread), ..Thread::default() });
        *self.threads.entry(event.thread.into()).or_insert(self.profile.threads.len() - 1)
    }

    fn stream(&mut self, device: i64, number: i64) -> u32 {
        *self.streams.entry((device, number)).or_insert_with(|| {
            self.profile.streams.push((format!("stream {number}"), device));
            self.profile.streams.len() as u32 - 1
        })
    }

    /// An operator's name has its namespace in it. Any other is a range's, which older files class as operators.
    fn operator(&mut self, event: &Event, time: Span) {
        if event.name == b"record_param_comms" || event.name.starts_with(b"nccl:") {
            return self.communication(event, time);
        }
        let index = self.thread(event);
        let Profile { threads, names, .. } = &mut self.profile;
        let Thread { operators, ranges, .. } = &mut threads[index];
        if event.name == b"aten::_local_scalar_dense" {
            self.ascend.scalar_read(index, Named { name: names.add(event.name), time });
        }
        // Most operators lie inside the one before or after them, and need no memory.
        if operators.last().is_some_and(|outer| outer.time.contains(time)) {
            return;
        } else if !event.name.windows(2).any(|pair| pair == b"::") {
            return ranges.push(Named { name: names.add(event.name), time });
        }
        while operators.pop_if(|inner| time.contains(inner.time)).is_some() {}
        let name = event.name.strip_prefix(b"autograd::engine::evaluate_function: ").unwrap_or(event.name);
        operators.push(Named { name: names.add(name), time });
    }

    fn range(&mut self, event: &Event, time: Span) {
        if event.name.starts_with(b"nccl:") {
            return self.communication(event, time);
        }
        let (index, name) = (self.thread(event), self.profile.names.add(event.name));
        self.profile.threads[index].ranges.push(Named { name, time });
    }

    fn communication(&mut self, event: &Event, time: Span) {
        let index = self.thread(event);
        let Profile { threads, names, communications, .. } = &mut self.profile;
        let own_name = event.name.strip_prefix(b"nccl:").unwrap_or_default();
        let range = Named { name: names.add(event.name), time };
        threads[index].communicating.push((range, communications.len() as u32));
        communications.push(vocabulary::communication(own_name, &event.args, names));
    }

    fn call(&mut self, event: &Event, time: Span) {
        let names = &mut self.profile.names;
        let name = names.add(event.name);
        let kind = *self.call_kinds.entry(name).or_insert_with(|| vocabulary::call_kind(names.get(name)));
        if event.name.starts_with(b"hip") {
            self.profile.platform = Platform::Rocm;
        }
        // Any long call may be waiting for room in a launch queue.
        if let Some(kind) = kind.or((time.length() >= LONG).then_some(CallKind::Other)) {
            let index = self.thread(event);
            self.profile.threads[index].calls.push(Call {
                name,
                kind,
                time,
                correlation: correlation(event),
            });
        }
    }

    fn kernel(&mut self, event: &Event, time: Span) {
        let Profile { names, communications, .. } = &mut self.profile;
        let name = names.add(event.name);
        let mut kind = OperationKind::Kernel;
        if *self.communicating.entry(name).or_insert_with(|| vocabulary::communicates(names.get(name))) {
            kind = OperationKind::Collective(communications.len() as u32);
            communications.push(vocabulary::communication(b"", &event.args, names));
        }
        self.operation(event, name, kind, time);
    }

    fn copy(&mut self, event: &Event, time: Span) {
        let name = self.profile.names.add(event.name);
        self.operation(
            event,
            name,
            OperationKind::Copy(vocabulary::direction(self.profile.names.get(name))),
            time,
        );
    }

    fn operation(&mut self, event: &Event, name: Name, kind: OperationKind, time: Span) {
        let of_track = || integer(event.thread.strip_prefix(b"stream ").unwrap_or(event.thread));
        let stream = self.stream(device(event), integer(event.args.stream).or_else(of_track).unwrap_or(0));
        let correlation = correlation(event);
        let operation =
            Operation { name, kind, stream, time, correlation, follows_wait: false, overlaps: false };
        self.profile.operations.push(operation);
    }

    fn recorded_wait(&mut self, event: &Event, _: Span) {
        // An unknown stream is -1, which some versions print as an unsigned number.
        let known = |raw| integer(raw).filter(|number| (0..u32::MAX.into()).contains(number));
        let [stream, awaited] = [event.args.stream, event.args.awaited_stream]
            .map(|raw| known(raw).map(|number| self.stream(device(event), number)));
        let awaited = awaited.zip(known(event.args.awaited_record).map(|record| record as u64 + 1));
        self.profile.recorded_waits.insert(correlation(event), RecordedWait { stream, event: awaited });
    }

    fn ascend_event(&mut self, event: &Event, time: Span) {
        if let Some(call) = self.ascend.span(event, time, &mut self.profile) {
            let index = self.thread(event);
            self.profile.threads[index].calls.push(call);
        }
    }

    fn finish(mut self) -> Profile {
        self.ascend.finish(&mut self.profile);
        let streams = &mut self.profile.streams;
        let used = streams.first().map(|&(_, device)| device);
        if streams.iter().any(|&(_, device)| Some(device) != used) {
            streams.iter_mut().for_each(|(name, device)| *name = format!("GPU {device} {name}"));
        }
        // ROCm numbers a device among the CPUs in its events, and among the GPUs in its properties.
        let device = self.devices.iter().find(|device| Some(device.0) == used).or(self.devices.first());
        self.profile.device = device.map(|device| device.1.trim().to_owned()).filter(|name| !name.is_empty());
        self.profile
    }
}

fn device(event: &Event) -> i64 {
    integer(event.args.device).or_else(|| integer(event.process)).unwrap_or(0)
}

/// One more than the file's own number, so that 0 is none.
fn correlation(event: &Event) -> u64 {
    integer(event.args.correlation).filter(|&number| number >= 0).map_or(0, |number| number as u64 + 1)
}
