//! Chrome's trace-event JSON, serialised by hand: a large run has tens of millions of events.

use std::io;

use serde_json::{Value, json};

use super::pieces::Pieces;
use crate::engine::Time;
use crate::trace::label_parts;

/// Perfetto keeps nanoseconds. Rounding both ends of a slice, and never its length, keeps
/// neighbours from overlapping.
pub(super) fn nanos(time: Time) -> u64 {
    time.ps().saturating_add(500) / 1000
}

/// A track, by Chrome's names for it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TrackId {
    pub pid: u32,
    pub tid: u32,
}

/// Text as a JSON string, so that a name is escaped once and not in each of its slices.
pub(super) struct Quoted(String);

impl Quoted {
    pub fn new(text: &str) -> Quoted {
        Quoted(json!(text).to_string())
    }
}

/// Categories, keys, and the names of counters and arrows are our own words, and need no escaping.
///
/// The small methods are always inlined, so that a fixed text is copied with no call.
pub(super) struct Events {
    out: Pieces,
    buffer: Vec<u8>,
    is_first: bool,
    arrows: u64,
}

impl Events {
    pub fn new(out: Pieces, about: &Value) -> Events {
        let opening = format!(r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#);
        Events { out, buffer: opening.into_bytes(), is_first: true, arrows: 0 }
    }

    /// Names a `process` or a `thread`, and sorts it by its id.
    pub fn name(&mut self, what: &str, on: TrackId, name: &str) -> io::Result<()> {
        let index = if what == "process" { on.pid } else { on.tid };
        for (key, args) in [("name", json!({"name": name})), ("sort_index", json!({"sort_index": index}))] {
            self.open("M", on)?.raw(&format!(r#","name":"{what}_{key}","args":{args}}}"#));
        }
        Ok(())
    }

    /// Starts a slice, of the task with this id if any. Follow it with any [`Events::arg`]s and
    /// then [`Events::close`].
    pub fn slice(
        &mut self,
        on: TrackId,
        category: &str,
        name: &Quoted,
        (start, end): (u64, u64),
        task: Option<u64>,
    ) -> io::Result<&mut Self> {
        self.open("X", on)?.raw(r#","ts":"#).micros(start).raw(r#","dur":"#).micros(end - start);
        self.raw(r#","cat":""#).raw(category).raw(r#"","name":"#).raw(&name.0).raw(r#","args":{"#);
        if let Some((outer, letter, index)) = task.map(label_parts) {
            self.raw(r#""task":""#);
            if let Some((letter, number)) = outer {
                self.letter(letter).number(number);
            }
            self.letter(letter).number(index.into()).raw("\"");
        }
        Ok(self)
    }

    /// Starts a sample of a counter, and goes on like a slice.
    pub fn counter(&mut self, on: TrackId, name: &str, at: u64) -> io::Result<&mut Self> {
        self.open("C", on)?.raw(r#","ts":"#).micros(at);
        Ok(self.raw(r#","name":""#).raw(name).raw(r#"","args":{"#))
    }

    #[inline(always)]
    pub fn arg(&mut self, key: &str, value: impl Into<u64>) -> &mut Self {
        if !self.buffer.ends_with(b"{") {
            self.raw(",");
        }
        self.raw("\"").raw(key).raw("\":").number(value.into())
    }

    #[inline(always)]
    pub fn close(&mut self) {
        self.raw("}}");
    }

    /// An arrow between the slices at two points, unless it would run backwards.
    #[inline(always)]
    pub fn arrow(&mut self, name: &str, from: (TrackId, u64), to: (TrackId, u64)) -> io::Result<()> {
        if from.1 <= to.1 {
            self.arrows += 1;
            let mut id = itoa::Buffer::new();
            let id = id.format(self.arrows);
            self.arrow_end("s", name, id, from)?.raw("\"}");
            self.arrow_end("f", name, id, to)?.raw(r#"","bp":"e"}"#);
        }
        Ok(())
    }

    #[inline(always)]
    fn arrow_end(
        &mut self,
        phase: &str,
        name: &str,
        id: &str,
        (on, at): (TrackId, u64),
    ) -> io::Result<&mut Self> {
        self.open(phase, on)?.raw(r#","ts":"#).micros(at).raw(r#","id":"#).raw(id);
        Ok(self.raw(r#","cat":"flow","name":""#).raw(name))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.raw("\n]}\n");
        self.out.send(self.buffer)
    }

    #[inline(always)]
    fn open(&mut self, phase: &str, on: TrackId) -> io::Result<&mut Self> {
        self.out.offer(&mut self.buffer)?;
        if !std::mem::take(&mut self.is_first) {
            self.raw(",");
        }
        self.raw("\n{\"ph\":\"").raw(phase).raw(r#"","pid":"#).number(on.pid.into());
        Ok(self.raw(r#","tid":"#).number(on.tid.into()))
    }

    #[inline(always)]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    #[inline(always)]
    fn letter(&mut self, letter: char) -> &mut Self {
        self.buffer.push(letter as u8);
        self
    }

    /// Most numbers here are tracks, counts and lengths of a digit or two.
    #[inline(always)]
    fn number(&mut self, number: u64) -> &mut Self {
        match number {
            0..10 => self.buffer.push(digit(number)),
            10..100 => self.buffer.extend_from_slice(&[digit(number / 10), digit(number)]),
            _ => _ = self.raw(itoa::Buffer::new().format(number)),
        }
        self
    }

    #[inline(always)]
    fn micros(&mut self, nanos: u64) -> &mut Self {
        let rest = nanos % 1000;
        self.number(nanos / 1000);
        self.buffer.extend_from_slice(&[b'.', digit(rest / 100), digit(rest / 10), digit(rest)]);
        self
    }
}

/// The last decimal digit.
#[inline(always)]
fn digit(number: u64) -> u8 {
    b'0' + (number % 10) as u8
}
