//! Large JSON files, read straight into their types.

use std::path::Path;

use serde::Deserialize;

use super::wording::{excerpt, plain_words};
use crate::error::{Error, Result};

/// Parses strict JSON with no tree in between. `text` is what the file at `path` holds.
pub(crate) fn parse_json<'a, T: Deserialize<'a>>(path: &Path, text: &'a str) -> Result<T> {
    parse_json_line(path, 1, text)
}

/// The same for a value that starts on line `first` of its file, as each of a `.jsonl` file does.
pub(crate) fn parse_json_line<'a, T: Deserialize<'a>>(path: &Path, first: usize, text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        let position = format!("{}:{}:{column}", path.display(), line + first - 1);
        if text.trim().is_empty() {
            return Error::new(path.display(), "the file is empty");
        } else if error.is_eof() {
            return Error::new(position, "the file ends too early, so it may be truncated");
        }
        let message = error.to_string();
        let cause = plain_words(message.trim_end_matches(&format!(" at line {line} column {column}")));
        if error.is_syntax() {
            let found =
                excerpt(text.split('\n').nth(line.saturating_sub(1)).unwrap_or_default(), column.max(1) - 1);
            let cause = if found.starts_with('/') { "a comment" } else { &cause };
            return Error::new(position, format!("not valid JSON: {cause} at `{found}`"));
        }
        // Tracking the path slows parsing, so only a file that failed is parsed that way.
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text)) {
            Err(tracked) if tracked.path().iter().len() > 0 => {
                Error::new(format!("{position} ({})", tracked.path()), cause)
            }
            _ => Error::new(position, cause),
        }
    })
}
