//! A mistake in a workload, before its place is put into words.

use crate::error::{Error, ErrorKind};
use crate::io::{SourceSpan, SourceSpans};

/// Why a workload cannot go on, and where in its source. It is boxed to keep results small.
#[derive(Debug)]
pub(crate) struct ProgramError(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    place: SourceSpan,
    cause: String,
}

impl ProgramError {
    #[cold]
    pub fn new(place: SourceSpan, cause: impl ToString) -> ProgramError {
        ProgramError(Box::new(Details { kind: ErrorKind::BadInput, place, cause: cause.to_string() }))
    }

    /// The workload is well formed, but larger than tickmesh accepts.
    #[cold]
    pub fn limit(place: SourceSpan, cause: impl ToString) -> ProgramError {
        ProgramError(Box::new(Details { kind: ErrorKind::Limit, place, cause: cause.to_string() }))
    }

    pub fn place(&self) -> SourceSpan {
        self.0.place
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The error for the user. `places` are those of the workload that it is about.
    pub fn among(&self, places: &SourceSpans) -> Error {
        places.error(self.place(), self.cause()).with_kind(self.0.kind)
    }
}
