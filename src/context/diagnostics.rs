//! What has gone wrong in a simulation so far.

use crate::trace::Diagnostic;

#[derive(Default)]
pub(crate) struct Diagnostics {
    found: Vec<Diagnostic>,
    is_halted: bool,
}

impl Diagnostics {
    /// Notes something that the run can go on after.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.found.push(diagnostic);
    }

    /// Notes the cause of those that are there already.
    pub fn push_first(&mut self, diagnostic: Diagnostic) {
        self.found.insert(0, diagnostic);
    }

    pub fn extend(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.found.extend(diagnostics);
    }

    /// Ends the run with a failure.
    #[cold]
    pub fn halt(&mut self, diagnostic: Diagnostic) {
        self.found.push(diagnostic);
        self.is_halted = true;
    }

    pub fn is_halted(&self) -> bool {
        self.is_halted
    }

    pub fn into_vec(self) -> Vec<Diagnostic> {
        self.found
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.found
    }
}
