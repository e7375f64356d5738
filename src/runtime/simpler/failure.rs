//! Failing a run under the runtime's own error names, with advice where a larger size would mend it.

use std::cell::OnceCell;
use std::rc::Rc;

use super::rings::remedy::{self, Remedy};
use super::rings::sizing::Sizes;
use crate::context::Env;
use crate::io::SourceSpan;
use crate::model::Capacity;
use crate::trace::Diagnostic;

/// Something that has run out for good.
pub(super) struct Shortage {
    pub kind: &'static str,
    pub capacity: Capacity,
    pub ring: usize,
    pub cause: String,
    pub place: SourceSpan,
    /// A change to the program that would need less.
    pub rewrite: Option<&'static str>,
}

/// Words one rank's failures.
pub(super) struct Failures {
    rank: u32,
    /// The sizes that mend a capacity error. All ranks share them, so they are sought once.
    remedy: Rc<OnceCell<Remedy>>,
}

impl Failures {
    pub fn for_all_ranks(ranks: u32) -> impl Iterator<Item = Failures> {
        let remedy = Rc::default();
        (0..ranks).map(move |rank| Failures { rank, remedy: Rc::clone(&remedy) })
    }

    pub fn error(&self, kind: &'static str, cause: &str, place: SourceSpan, env: &Env) -> Diagnostic {
        let lead = if env.program.ranks > 1 { format!("rank {}: ", self.rank) } else { String::new() };
        Diagnostic::error(kind, format!("{lead}{cause}"))
            .with("place", env.program.places.describe(place))
            .with("rank", self.rank)
            .with("at_ns", env.clock.now.ns())
    }

    /// Ends the run with an error.
    #[cold]
    pub fn halt(&self, kind: &'static str, cause: &str, place: SourceSpan, env: &mut Env) {
        let diagnostic = self.error(kind, cause, place, env);
        env.diagnostics.halt(diagnostic);
    }

    /// The diagnostic of a shortage, with every size that the whole program needs to get past it.
    pub fn advise(&self, shortage: Shortage, env: &Env) -> Diagnostic {
        let Shortage { kind, mut capacity, ring, mut cause, place, rewrite } = shortage;
        if capacity == Capacity::SpillPool && env.model.rings.spill_pool.is_none() {
            capacity = Capacity::DepPool;
        }
        let flags = |sizes: &Sizes| {
            let flags = remedy::changes(env.model, sizes).into_iter();
            flags.map(|(key, value)| format!("--set {key}={value}")).collect::<Vec<_>>().join(" ")
        };
        let model = env.model;
        let (needed, fix) = match self.remedy.get_or_init(|| Remedy::find(env)) {
            Remedy::Larger { needed, advised, next_failure } => {
                let needed = needed[capacity][ring].min(advised[capacity][ring]);
                let needed = (needed > model.sizes(capacity)[ring]).then_some(needed);
                if let Some(size) = needed {
                    cause += &format!(". It needs a {} of {}", capacity.noun(), capacity.amount(size));
                }
                if let Some(next) = next_failure {
                    cause += &format!(". With that mended the run gets further, and ends in `{next}`");
                }
                let rewrite = rewrite.map(|rewrite| format!(", or {rewrite}")).unwrap_or_default();
                (needed, Some(flags(advised) + &rewrite))
            }
            Remedy::BeyondChip(needed) => {
                let limit = |other: Capacity| {
                    format!("a {} of at most {}", other.noun(), other.amount(*model.legal_sizes(other).end()))
                };
                let limits: Vec<_> = remedy::beyond_chip(model, needed).into_iter().map(limit).collect();
                cause += &format!(
                    ". Larger rings do not mend the run: with them it needs more than {} accepts, which is {}",
                    model.chip_name(),
                    limits.join(" and ")
                );
                (None, rewrite.map(str::to_owned))
            }
            Remedy::TooLong => {
                (None, Some("`tickmesh size-rings` finds sizes for a program this long".to_owned()))
            }
            Remedy::None => (None, None),
        };
        self.error(kind, &cause, place, env).with("size_needed", needed).with("fix", fix)
    }
}
