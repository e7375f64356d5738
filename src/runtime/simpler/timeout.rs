//! The real runtime's timers. A simulated wait that outlasts one goes on, and earns a warning.

use crate::context::Env;
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::trace::Diagnostic;

/// The kind of the warning that a wait was longer than the real runtime would have allowed.
pub(crate) const RUNTIME_TIMEOUT: &str = "runtime_timeout";

pub(super) struct Timeout {
    limit: Time,
    /// What the orchestrator waits for, to follow "waited".
    what: &'static str,
}

impl Timeout {
    pub const RING: Timeout = Timeout { limit: Time::from_us(500_000), what: "for a ring to drain" };
    pub const TENSOR: Timeout = Timeout { limit: Time::from_us(15_000_000), what: "for a tensor" };

    /// Warns if the orchestrator has `waited` too long at the step that is written at `place`.
    pub fn check(self, waited: Time, place: SourceSpan, env: &mut Env) {
        let Timeout { limit, what } = self;
        if waited > limit {
            env.warn_once(RUNTIME_TIMEOUT, |env| {
                let message = format!(
                    "the orchestrator waited {waited} {what}, and the real runtime gives up after {limit}"
                );
                Diagnostic::warning(RUNTIME_TIMEOUT, message)
                    .with("place", env.program.places.describe(place))
            });
        }
    }
}

/// Why the real runtime would not finish: an error, or else a wait that outlasts its timer.
pub(crate) fn failure_on_chip(diagnostics: &[Diagnostic]) -> Option<&Diagnostic> {
    let error = diagnostics.iter().find(|found| found.is_error());
    error.or_else(|| diagnostics.iter().find(|found| found.kind() == RUNTIME_TIMEOUT))
}
