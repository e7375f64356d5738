//! Chrome's trace-event JSON, spelt by hand: a large run has tens of millions of events.

use std::io;
use std::sync::mpsc::SyncSender;

use serde_json::{Value, json};

use crate::engine::Time;

/// Perfetto keeps nanoseconds. Rounding both ends of a slice, and never its length, keeps
/// neighbours from overlapping.
pub(super) fn nanos(time: Time) -> u64 {
    time.ps().saturating_add(500) / 1000
}

/// A track, by Chrome's names for it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Thread {
    pub pid: u32,
    pub tid: u32,
}

/// How many bytes are sent at a time.
const PIECE: usize = 1 << 18;

pub(super) struct Events {
    out: SyncSender<Vec<u8>>,
    buffer: Vec<u8>,
    separator: &'static str,
    arrows: u64,
}

impl Events {
    pub fn new(out: SyncSender<Vec<u8>>, about: &Value) -> Events {
        let opening = format!(r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#);
        Events { out, buffer: opening.into_bytes(), separator: "\n", arrows: 0 }
    }

    /// Names a `process` or a `thread`, and sorts it by its id.
    pub fn name(&mut self, what: &str, on: Thread, name: &str) -> io::Result<()> {
        let index = if what == "process" { on.pid } else { on.tid };
        for (key, args) in [("name", json!({"name": name})), ("sort_index", json!({"sort_index": index}))] {
            self.open("M", on)?.raw(&format!(r#","name":"{what}_{key}","args":{args}}}"#));
        }
        Ok(())
    }

    /// Starts a slice. Follow it with any [`Events::arg`]s and then [`Events::close`].
    pub fn slice(&mut self, on: Thread, category: &str, name: &str, start: u64, end: u64) -> io::Result<()> {
        self.open("X", on)?.raw(r#","ts":"#).micros(start).raw(r#","dur":"#).micros(end - start);
        self.raw(r#","cat":""#).raw(category).raw(r#"","name":"#);
        serde_json::to_writer(&mut self.buffer, name)?;
        self.raw(r#","args":{"#);
        Ok(())
    }

    /// Starts a sample of a counter whose name needs no escaping, and goes on like a slice.
    pub fn counter(&mut self, on: Thread, name: &str, at: u64) -> io::Result<()> {
        self.open("C", on)?.raw(r#","ts":"#).micros(at).raw(r#","name":""#).raw(name).raw(r#"","args":{"#);
        Ok(())
    }

    pub fn arg(&mut self, key: &str, value: impl serde::Serialize) -> io::Result<()> {
        let opening = if self.buffer.ends_with(b"{") { "\"" } else { ",\"" };
        self.raw(opening).raw(key).raw("\":");
        Ok(serde_json::to_writer(&mut self.buffer, &value)?)
    }

    pub fn close(&mut self) {
        self.raw("}}");
    }

    /// An arrow between the slices at two points, unless it would run backwards.
    pub fn arrow(&mut self, name: &str, from: (Thread, u64), to: (Thread, u64)) -> io::Result<()> {
        if from.1 > to.1 {
            return Ok(());
        }
        self.arrows += 1;
        let id = self.arrows;
        for (phase, (on, at), ending) in [("s", from, "\"}"), ("f", to, r#"","bp":"e"}"#)] {
            self.open(phase, on)?.raw(r#","ts":"#).micros(at).raw(r#","id":"#).number(id);
            self.raw(r#","cat":"flow","name":""#).raw(name).raw(ending);
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.raw("\n]}\n");
        self.send()
    }

    fn send(&mut self) -> io::Result<()> {
        let piece = std::mem::replace(&mut self.buffer, Vec::with_capacity(PIECE + 1024));
        self.out.send(piece).map_err(io::Error::other)
    }

    fn open(&mut self, phase: &str, on: Thread) -> io::Result<&mut Self> {
        if self.buffer.len() > PIECE {
            self.send()?;
        }
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.raw(separator).raw(r#"{"ph":""#).raw(phase).raw(r#"","pid":"#).number(on.pid.into());
        Ok(self.raw(r#","tid":"#).number(on.tid.into()))
    }

    #[inline]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: u64) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    #[inline]
    fn micros(&mut self, nanos: u64) -> &mut Self {
        let digit = |unit: u64| b'0' + (nanos / unit % 10) as u8;
        self.number(nanos / 1000).buffer.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }
}
