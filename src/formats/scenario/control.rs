//! Compiling `let`, `for` and `if`, which programs and kernel bodies share.

use std::collections::BTreeMap;

use super::file::Formula;
use super::names::{self, Mark, Names};
use super::syntax;
use crate::engine::units::Dimension;
use crate::io::{SourceSpan, SourceSpans};
use crate::workload::ProgramError;
use crate::workload::expr::Expr;
use crate::workload::flow::{Code, LOOP_SLOTS, OpenBlock};

/// A loop whose end is still to come, and the names that were in sight before it.
#[must_use]
pub(super) struct OpenLoop(OpenBlock, Mark);

impl Names {
    /// Compiles the assignments of a `let`, each after those that it reads.
    pub(super) fn compile_let<A>(
        &mut self,
        code: &mut Code<A>,
        places: &mut SourceSpans,
        values: &BTreeMap<String, Formula>,
        at: SourceSpan,
    ) -> Result<(), ProgramError> {
        names::check_count(values.len(), at)?;
        let mut parsed = BTreeMap::new();
        for (name, value) in values {
            let place = places.key(at, name);
            parsed.insert(name.as_str(), (names::parse(&value.0, place)?, place));
        }
        for (name, tree, place) in names::in_order(parsed)? {
            let (slot, value) = self.assign(name, &tree, place)?;
            code.assign(slot, value);
        }
        Ok(())
    }

    /// Starts a loop, and brings its variable into sight.
    pub(super) fn open_loop<A>(
        &mut self,
        code: &mut Code<A>,
        name: &str,
        from: Expr,
        to: Expr,
        place: SourceSpan,
    ) -> Result<OpenLoop, ProgramError> {
        let name = syntax::name(name).map_err(|cause| ProgramError::new(place, cause))?;
        let mark = self.mark();
        let counter = self.variable(name, Dimension::Number);
        self.slots += LOOP_SLOTS - 1;
        Ok(OpenLoop(code.open_loop(counter, from, to), mark))
    }

    pub(super) fn close_loop<A>(&mut self, code: &mut Code<A>, OpenLoop(block, mark): OpenLoop) {
        self.leave(mark);
        code.close(block);
    }
}
