//! Bytes to text on the way in; whole files or nothing on the way out.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::interrupt::{self, Interruptible};
use crate::error::{Error, ErrorKind, Result};

/// The most that a file may hold, after decompression.
const MAX_BYTES: u64 = 1 << 30;
/// Captures and traces shrink about tenfold, and gzip can reach a thousandfold.
const MAX_RATIO: u64 = 200;

/// How a gzipped file begins. Its name may not say, as a browser unpacks or renames what it downloads.
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Reads UTF-8, or UTF-16 with a byte-order mark, gzipped or not.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    decode(read_bytes(path)?).map_err(|cause| read_error(path.display(), cause))
}

/// Reads a binary file, gzipped or not.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        check_size(size)?;
        let bytes = read_plain(file, size)?;
        if bytes.starts_with(&GZIP) { unzip(&bytes[..]) } else { Ok(bytes) }
    };
    read().map_err(|cause| read_error(path.display(), cause))
}

/// Opens a file of any size as UTF-8, to be read a piece at a time. It takes what [`read_text`] takes, but does
/// not check the bytes, and only UTF-16 is held in memory.
pub(crate) fn open_text(path: &Path) -> Result<Box<dyn Read + Send>> {
    let open = || -> io::Result<(Vec<u8>, Box<dyn Read + Send>)> {
        let (mut file, mut head) = (BufReader::new(File::open(path)?), Vec::new());
        let is_zipped = file.fill_buf()?.starts_with(&GZIP);
        let mut source: Box<dyn Read + Send> =
            if is_zipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        source.by_ref().take(3).read_to_end(&mut head)?;
        Ok((head, source))
    };
    let (head, rest) = open().map_err(|cause| read_error(path.display(), cause))?;
    Ok(match encoding_rs::Encoding::for_bom(&head) {
        None => Box::new(io::Cursor::new(head).chain(rest)),
        Some((encoding, _)) if encoding == encoding_rs::UTF_8 => rest,
        Some(_) => Box::new(io::Cursor::new(read_text(path)?)),
    })
}

/// Reads standard input to its end, as [`read_text`] reads a file. Messages call it `name`.
pub(crate) fn read_standard_input(name: &str) -> Result<String> {
    read_plain(io::stdin(), 0).and_then(decode).map_err(|cause| read_error(name, cause))
}

pub(crate) fn read_error(place: impl ToString, cause: io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::FileTooLarge => ErrorKind::Limit,
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
            ErrorKind::BadInput
        }
        _ => ErrorKind::Io,
    };
    Error::new(place, cause).with_kind(kind)
}

fn check_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_BYTES {
        Err(io::Error::new(io::ErrorKind::FileTooLarge, "holds more than the limit of 1 GiB"))
    } else {
        Ok(())
    }
}

/// A pipe has no size to check beforehand.
fn read_plain(source: impl Read, expected_size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected_size as usize);
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64).map(|()| bytes)
}

/// Piece by piece, so that a bomb is refused before it has taken much memory.
fn unzip(file: impl Read) -> io::Result<Vec<u8>> {
    const PIECE: u64 = 1 << 22;
    let (mut zipped, mut bytes) = (MultiGzDecoder::new(file.take(u64::MAX)), Vec::new());
    while (&mut zipped).take(PIECE).read_to_end(&mut bytes)? > 0 {
        check_size(bytes.len() as u64)?;
        let consumed = u64::MAX - zipped.get_ref().limit();
        if bytes.len() as u64 > PIECE + consumed * MAX_RATIO {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!(
                    "expands past the limit of {MAX_RATIO} times its size; if it is sound, decompress it first"
                ),
            ));
        }
    }
    Ok(bytes)
}

/// Plain UTF-8 is not copied.
fn decode(bytes: Vec<u8>) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, malformed) if malformed || text.contains('\0') => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8",
        )),
        (Cow::Borrowed(text), ..) if text.len() == bytes.len() => {
            String::from_utf8(bytes).map_err(io::Error::other)
        }
        (text, ..) => Ok(text.into_owned()),
    }
}

/// The path by which `file`, which need not exist yet, names `target` from its own folder.
pub(crate) fn path_from(file: &Path, target: &Path) -> Result<PathBuf> {
    let real = |path: &Path| fs::canonicalize(path).map_err(|cause| Error::io(path.display(), cause));
    let (folder, target) = (real(&file.with_file_name("."))?, real(target)?);
    let shared = folder.iter().zip(&target).take_while(|(a, b)| a == b).count();
    Ok(folder.iter().skip(shared).map(|_| "..".as_ref()).chain(target.iter().skip(shared)).collect())
}

/// Writes beside `path` and renames, so that a failure leaves whatever was there before.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        } else if existing.as_ref().is_some_and(|found| found.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        let folder =
            target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // A plain `create_new` gives the permissions of an ordinary file, not a private one's.
        let draft =
            tempfile::Builder::new().prefix(".tickmesh").make_in(folder, |name| File::create_new(name))?;
        if let Some(found) = &existing {
            draft.as_file().set_permissions(found.permissions())?;
        }
        let mut buffered = BufWriter::with_capacity(1 << 16, Interruptible(draft.as_file()));
        write(&mut buffered)?;
        buffered.into_inner()?.flush()?;
        if existing.is_some() {
            // A network file system may report a full disk only now.
            draft.as_file().sync_data()?;
        }
        draft.persist(&target)?;
        Ok(())
    };
    interrupt::held_back(attempt).map_err(|cause| Error::io(path.display(), format!("cannot write: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_hold_exactly_one_gib() {
        assert!(check_size(1 << 30).is_ok() && check_size((1 << 30) + 1).is_err());
    }
}
