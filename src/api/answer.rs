//! What every result has: the command's text, its JSON and its diagnostics.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Error, Result};
use crate::io::write_whole;
use crate::report::{self, Page};
use crate::trace::Diagnostic;

/// A result in the forms that all commands share.
#[derive(Clone, Debug)]
pub(super) struct Answer {
    pub text: String,
    pub json: Value,
    pub diagnostics: Vec<Diagnostic>,
    pub failed: bool,
}

impl Answer {
    /// Makes an answer that has failed if any of the diagnostics is an error.
    pub fn new(text: String, json: Value, diagnostics: Vec<Diagnostic>) -> Answer {
        Answer { text, json, failed: diagnostics.iter().any(Diagnostic::is_error), diagnostics }
    }

    /// Ends the text with one more paragraph.
    pub fn add_paragraph(&mut self, paragraph: &str) {
        self.text += &format!("\n{}\n", printable(paragraph));
    }
}

/// Gives a result type, which has the field `answer`, the methods and traits that all results share.
macro_rules! impl_result {
    ($result:ty) => {
        impl $result {
            /// Whether the command would exit with status 1: the system hung, failed, raced or regressed.
            pub fn failed(&self) -> bool {
                self.answer.failed
            }

            /// The hangs, failures, hazards and warnings that were found.
            pub fn diagnostics(&self) -> &[$crate::trace::Diagnostic] {
                &self.answer.diagnostics
            }
        }

        $crate::api::answer::impl_output!($result);
    };
}

/// Makes a result type print as its command's text, and serialise as its command's `--json`.
macro_rules! impl_output {
    ($result:ty) => {
        impl std::fmt::Display for $result {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(&self.answer.text)
            }
        }

        impl serde::Serialize for $result {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.answer.json.serialize(serializer)
            }
        }
    };
}

pub(super) use {impl_output, impl_result};

/// Spells out the control characters in a user's text, so that it is safe to print on a terminal.
/// The text of a result is safe already, but that of an [`Error`] or a [`Diagnostic`] is not.
pub fn printable(text: &str) -> Cow<'_, str> {
    crate::io::text::printable(text)
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

pub(super) fn is_table_path(path: &Path) -> bool {
    has_extension(path, "md") || has_extension(path, "json")
}

/// Refuses a path that [`write_tables`] would, before any time is spent.
pub(super) fn check_table_path(path: &Path) -> Result<()> {
    if !is_table_path(path) {
        return Err(Error::new(path.display(), "the tables are written as .md or .json"));
    }
    report::check_folder(path)
}

/// Writes a study's tables as Markdown or as JSON, by the path's extension.
pub(super) fn write_tables(path: &Path, page: &Page, json: &Value) -> Result<()> {
    check_table_path(path)?;
    let text = if has_extension(path, "md") { page.markdown() } else { format!("{json:#}\n") };
    write_whole(path, |out| out.write_all(text.as_bytes()))
}

/// The sentence that tells of a written file.
pub(super) fn wrote(path: &Path) -> String {
    format!("wrote {}", path.display())
}

/// A paragraph with a line for each written file, or nothing if there is none.
pub(super) fn wrote_all(paths: &[PathBuf]) -> String {
    let lines: String = paths.iter().map(|path| wrote(path) + "\n").collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
