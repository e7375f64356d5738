//! Bytes to text on the way in; whole files or nothing on the way out.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use crate::error::{Error, Result};

/// The most that a file may hold, after decompression.
const MAX_BYTES: u64 = 1 << 30;

/// Reads UTF-8, or UTF-16 with a byte-order mark. A name that ends in `.gz` is decompressed.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let fail = |cause: &dyn std::fmt::Display| Error::new(path.display(), cause);
    let file = File::open(path).map_err(|cause| fail(&cause))?;
    let reader: Box<dyn Read> = match path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("gz") => {
            Box::new(flate2::read::MultiGzDecoder::new(file))
        }
        _ => Box::new(file),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| fail(&cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(fail(&"holds more than the limit of 1 GiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(fail(&"is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8")),
    }
}

/// Writes beside `path` and renames, so that a failure leaves whatever was there before.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder =
            target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // A plain `create_new` gives the permissions of an ordinary file, not a private one's.
        let mut draft =
            tempfile::Builder::new().prefix(".tickmesh").make_in(folder, |name| File::create_new(name))?;
        if let Some(found) = existing {
            draft.as_file().set_permissions(found.permissions())?;
        }
        let mut buffered = BufWriter::with_capacity(1 << 16, draft.as_file_mut());
        write(&mut buffered)?;
        buffered.into_inner()?;
        draft.persist(&target)?;
        Ok(())
    };
    attempt().map_err(|cause| Error::new(path.display(), format!("cannot write: {cause}")))
}
