//! A mistake in a workload, before its place is put into words.

use crate::io::SourceSpan;

/// Why a workload cannot go on, and where in its source. It is boxed to keep results small.
#[derive(Debug)]
pub(crate) struct ProgramError(Box<(SourceSpan, String)>);

impl ProgramError {
    #[cold]
    pub fn new(place: SourceSpan, cause: impl ToString) -> ProgramError {
        ProgramError(Box::new((place, cause.to_string())))
    }

    pub fn place(&self) -> SourceSpan {
        self.0.0
    }

    pub fn cause(&self) -> &str {
        &self.0.1
    }
}
