//! The one error type: a call could not give its result.

use serde::ser::{Serialize, SerializeMap, Serializer};

/// Why a call could not give its result. It prints as `place: cause`, and serialises as the `error`
/// object of `--json`.
///
/// A simulated system that hangs or races is not an error: it is a diagnostic in the result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", .0.place, .0.cause)]
pub struct Error(Box<Details>);

/// These are boxed, so that a `Result` stays small in hot loops.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    place: String,
    cause: String,
}

/// The class of an [`Error`], for programs that treat some of them differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file's contents, a name or an option cannot be used.
    BadInput,
    /// A file could not be read or written.
    Io,
    /// The input is well formed, but larger than tickmesh accepts.
    Limit,
    /// This machine lacks the device that was asked for.
    NoDevice,
    /// The caller cancelled the call.
    Cancelled,
}

/// A value, or the reason why there is none.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Makes an error of the kind [`ErrorKind::BadInput`].
    pub fn new(place: impl ToString, cause: impl ToString) -> Error {
        Error::from_parts(ErrorKind::BadInput, place.to_string(), cause.to_string())
    }

    /// Makes an error of the kind [`ErrorKind::Io`].
    pub(crate) fn io(place: impl ToString, cause: impl ToString) -> Error {
        Error::from_parts(ErrorKind::Io, place.to_string(), cause.to_string())
    }

    #[cold]
    fn from_parts(kind: ErrorKind, place: String, cause: String) -> Error {
        Error(Box::new(Details { kind, place, cause }))
    }

    /// Returns this error with another kind.
    pub fn with_kind(mut self, kind: ErrorKind) -> Error {
        self.0.kind = kind;
        self
    }

    /// Returns this error as the cause of one at an outer place, such as the line that names a bad file.
    pub(crate) fn within(self, place: impl ToString) -> Error {
        Error::from_parts(self.kind(), place.to_string(), self.to_string())
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where the fault is: a file with a position in it, or the flag or option that holds the value.
    pub fn place(&self) -> &str {
        &self.0.place
    }

    /// What is wrong there, in words.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(Some(4))?;
        object.serialize_entry("place", self.place())?;
        object.serialize_entry("cause", self.cause())?;
        object.serialize_entry("message", &self.to_string())?;
        object.serialize_entry("kind", &self.kind())?;
        object.end()
    }
}

/// "unknown kernel `wrok`; did you mean `work`?", or the choices when none is near.
pub(crate) fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> String {
    let mut known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    known.sort();
    known.dedup();
    match (nearest(name, &known), known.len()) {
        (Some(near), _) => format!("unknown {what} `{name}`; did you mean `{near}`?"),
        (None, 0) => format!("unknown {what} `{name}`; none is defined"),
        (None, ..=40) => format!("unknown {what} `{name}`; expected one of: {}", known.join(", ")),
        (None, _) => format!("unknown {what} `{name}`"),
    }
}

/// The first of the known names that is most like `name`, if it is near enough to have been meant.
pub(crate) fn nearest<'a>(name: &str, known: &'a [impl AsRef<str>]) -> Option<&'a str> {
    let typed = name.trim().to_lowercase();
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&typed, &other.to_lowercase());
    let scored = known.iter().rev().map(|other| (likeness(other.as_ref()), other.as_ref()));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 >= 0.5).map(|best| best.1)
}
