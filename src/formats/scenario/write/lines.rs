//! JSON text, with about one step on each line.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// The keys whose entries each get a line.
const BLOCKS: [&str; 8] = ["set", "params", "tensors", "kernels", "program", "scope", "do", "else"];

pub(super) fn text(file: &impl Serialize) -> String {
    let mut text = Vec::new();
    let lines = Lines { is_block: true, ..Lines::default() };
    file.serialize(&mut Serializer::with_formatter(&mut text, lines)).expect("every key is a string");
    text.push(b'\n');
    String::from_utf8(text).expect("JSON is UTF-8")
}

#[derive(Default)]
struct Lines {
    /// For each open list or object, whether its entries get a line each.
    open: Vec<bool>,
    /// Whether they will in the one that opens next.
    is_block: bool,
}

impl Lines {
    fn new_line(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        write!(out, "\n{:1$}", "", 2 * self.open.iter().filter(|&&is_block| is_block).count())
    }

    fn begin(&mut self, out: &mut (impl Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        self.open.push(std::mem::take(&mut self.is_block));
        out.write_all(bracket)
    }

    fn entry(&mut self, out: &mut (impl Write + ?Sized), first: bool) -> io::Result<()> {
        self.is_block = false;
        out.write_all(if first { b"" } else { b"," })?;
        match self.open.last() {
            Some(true) => self.new_line(out),
            _ => out.write_all(if first { b"" } else { b" " }),
        }
    }

    fn end(&mut self, out: &mut (impl Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        if self.open.pop() == Some(true) {
            self.new_line(out)?;
        }
        out.write_all(bracket)
    }
}

impl Formatter for Lines {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.begin(out, b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.entry(out, first)
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.end(out, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.begin(out, b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.entry(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.end(out, b"}")
    }

    /// A list or an object follows a string directly only when the string is its key.
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        self.is_block = BLOCKS.contains(&text);
        out.write_all(text.as_bytes())
    }
}
