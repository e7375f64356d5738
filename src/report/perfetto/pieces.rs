//! Passing text from the thread that serialises it to the one that writes it.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};

/// How many bytes are written at a time. They are whole pages, and fit in a core's cache.
const PIECE: usize = 1 << 18;

/// Where a serialiser leaves its text.
pub(super) struct Pieces {
    full: SyncSender<Vec<u8>>,
    /// Buffers come back, since fresh memory costs more than the text that fills it.
    spent: Receiver<Vec<u8>>,
}

/// Runs `serialise` on another thread, while this one writes its pieces to `out`.
pub(super) fn relay(
    out: &mut dyn Write,
    serialise: impl FnOnce(Pieces) -> io::Result<()> + Send,
) -> io::Result<()> {
    let ((full, pieces), (give_back, spent)) = (mpsc::sync_channel(8), mpsc::channel());
    std::thread::scope(|scope| {
        let serialising = scope.spawn(|| serialise(Pieces { full, spent }));
        for piece in pieces {
            out.write_all(&piece)?;
            // The serialiser may have finished.
            give_back.send(piece).ok();
        }
        serialising.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Pieces {
    /// Takes a piece from the start of `text`, if it holds one.
    #[inline(always)]
    pub fn offer(&self, text: &mut Vec<u8>) -> io::Result<()> {
        if text.len() < PIECE { Ok(()) } else { self.take(text) }
    }

    #[cold]
    fn take(&self, text: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = self.spent.try_recv().unwrap_or_else(|_| Vec::with_capacity(text.capacity()));
        rest.clear();
        rest.extend(text.drain(PIECE..));
        self.send(std::mem::replace(text, rest))
    }

    pub fn send(&self, text: Vec<u8>) -> io::Result<()> {
        self.full.send(text).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serialise(pieces: Pieces, line: &str, lines: usize) -> io::Result<()> {
        let mut text = Vec::new();
        for _ in 0..lines {
            pieces.offer(&mut text)?;
            text.extend_from_slice(line.as_bytes());
        }
        pieces.send(text)
    }

    #[test]
    fn text_arrives_whole_across_pieces() {
        let (line, lines, mut out) = ("0123456".repeat(1000), 20 * PIECE / 7000, Vec::new());
        relay(&mut out, |pieces| serialise(pieces, &line, lines)).unwrap();
        assert!(out == line.repeat(lines).as_bytes());
    }

    #[test]
    fn a_failed_write_stops_the_serialiser() {
        let failure = relay(&mut &mut [0; 8][..], |pieces| serialise(pieces, &"x".repeat(1000), usize::MAX));
        assert_eq!(failure.unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
