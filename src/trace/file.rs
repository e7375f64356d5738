//! Our own trace file: JSON with a version, gzipped if its name ends in `.gz`.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Trace;
use crate::error::{Error, Result};
use crate::io::{parse_json, read_text, write_whole};

const VERSION: u64 = 1;

/// The record of one run. Times are whole picoseconds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "tickmesh trace")]
struct TraceFile<'a> {
    /// The format's version: 1.
    version: u64,
    trace: Cow<'a, Trace>,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

impl Trace {
    /// Whether a file's name ends in `.trace` or `.trace.gz`.
    pub fn is_file_name(path: &Path) -> bool {
        path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".trace")
    }

    /// Reads a trace, and checks that every index in it leads somewhere.
    pub fn read(path: &Path) -> Result<Trace> {
        let text = read_text(path)?;
        let parsed = parse_json::<TraceFile>(path, &text);
        // A newer file's keys are not mistakes, so its version is the thing to report.
        let version = parsed.as_ref().map(|file| file.version);
        let version = version.or_else(|_| parse_json(path, &text).map(|header: Header| header.version));
        if let Some(other) = version.ok().filter(|&version| version != VERSION) {
            let cause =
                format!("this tickmesh reads trace files up to version {VERSION}, and this one says {other}");
            return Err(Error::new(format!("{} (version)", path.display()), cause));
        }
        let trace = parsed?.trace.into_owned();
        trace
            .check()
            .map_err(|(place, cause)| Error::new(format!("{} (trace.{place})", path.display()), cause))?;
        Ok(trace)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, |out| {
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
                return self.write_json(out);
            }
            let mut zipped = GzEncoder::new(out, Compression::fast());
            self.write_json(&mut zipped)?;
            zipped.try_finish()
        })
    }

    fn write_json(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, &TraceFile { version: VERSION, trace: Cow::Borrowed(self) })?;
        out.write_all(b"\n")?;
        out.flush()
    }
}

/// The JSON Schema of a trace file.
pub(crate) fn schema() -> Value {
    schemars::schema_for!(TraceFile).to_value()
}
