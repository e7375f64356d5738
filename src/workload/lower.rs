//! Interpreting a script once, into lists that every later run shares.

use super::cursor::Cursor;
use super::list::OperationList;
use super::program::{Operations, Program};
use crate::error::Result;

/// A program whose lists would take more memory than this is interpreted by each run instead.
const MAX_BYTES: usize = 128 << 20;

/// How many operations a long pass takes between two calls that ask whether it should proceed.
pub(crate) const POLL_PERIOD: u32 = 4096;

impl Program {
    /// Interprets the script once, so that every later [`Cursor`] walks a list. No result changes.
    ///
    /// A script that is too long stays as it is. So does one with a mistake, which each run then
    /// meets at the same moment as it would have. The only error is that of `proceed`.
    pub fn lower(&self, proceed: &dyn Fn() -> Result<()>) -> Result<()> {
        if let Operations::Scripted { lowered, .. } = &self.operations
            && lowered.get().is_none()
        {
            let lists = self.lists_within(MAX_BYTES, proceed)?;
            lowered.get_or_init(|| lists);
        }
        Ok(())
    }

    fn lists_within(
        &self,
        mut room: usize,
        proceed: &dyn Fn() -> Result<()>,
    ) -> Result<Option<Vec<OperationList>>> {
        let (mut lists, mut operations) = (Vec::new(), 0u32);
        for rank in 0..self.ranks {
            let (mut cursor, mut list) = (Cursor::unedited(self, rank), OperationList::default());
            loop {
                match cursor.next() {
                    Ok(Some(op)) => list.push(op, &cursor.submit),
                    Ok(None) if cursor.next_round() => list.end_round(),
                    Ok(None) => break,
                    Err(_) => return Ok(None),
                }
                if list.bytes() > room {
                    return Ok(None);
                }
                operations += 1;
                if operations.is_multiple_of(POLL_PERIOD) {
                    proceed()?;
                }
            }
            room -= list.bytes();
            list.shrink_to_fit();
            lists.push(list);
        }
        Ok(Some(lists))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::error::Error;
    use crate::formats::scenario::{Scenario, builtin_names};
    use crate::sim::{self, Options};

    fn compiled(scenario: &Scenario) -> Program {
        scenario.compile(&scenario.model().unwrap()).unwrap()
    }

    fn is_lowered(program: &Program) -> bool {
        matches!(&program.operations, Operations::Scripted { lowered, .. } if matches!(lowered.get(), Some(Some(_))))
    }

    /// A thousand tasks, of which the last divides by `divisor`.
    fn chain(divisor: i64) -> Scenario {
        let task = json!({"submit": "work", "id": "t", "after": "t?", "time": format!("1us / if(i < 999, 1, {divisor})")});
        let program = json!([{"for": "i", "to": 1000, "do": [task]}]);
        let file = json!({"version": 1, "rounds": 5, "kernels": {"work": {"on": "aiv"}}, "program": program});
        Scenario::parse("chain", &file.to_string()).unwrap()
    }

    /// The first calls of each rank in words, and the rounds that they fall in.
    fn calls(program: &Program) -> Vec<String> {
        let mut calls = Vec::new();
        for rank in 0..program.ranks.min(2) {
            let mut cursor = Cursor::new(program, rank);
            for _ in 0..300 {
                match cursor.next().unwrap() {
                    Some(op) => calls.push(format!("{} {op:?} {:?}", cursor.round(), cursor.submit)),
                    None if cursor.next_round() => {}
                    None => break,
                }
            }
        }
        calls
    }

    #[test]
    fn a_lowered_program_makes_the_calls_of_its_script() {
        for name in builtin_names() {
            let program = compiled(&Scenario::load(&name).unwrap());
            let streamed = calls(&program);
            program.lower(&|| Ok(())).unwrap();
            assert!(is_lowered(&program), "{name}");
            assert!(calls(&program) == streamed, "{name}");
        }
    }

    #[test]
    fn a_lowered_run_has_the_digest_or_the_error_of_a_streamed_one() {
        let built_in = ["paged-attention", "deferred-notify"].map(|name| Scenario::load(name).unwrap());
        for (scenario, is_sound) in
            built_in.into_iter().map(|scenario| (scenario, true)).chain([(chain(2), true), (chain(0), false)])
        {
            let (program, model) = (compiled(&scenario), scenario.model().unwrap());
            let options = Options { seed: Some(3), ..Options::default() };
            let run = || sim::run(&program, &model, &options).map(|outcome| outcome.digest);
            let streamed = run();
            program.lower(&|| Ok(())).unwrap();
            assert_eq!((is_lowered(&program), streamed.is_ok()), (is_sound, is_sound));
            assert_eq!(run(), streamed);
        }
    }

    #[test]
    fn a_long_program_is_left_to_stream_and_lowering_can_be_cancelled() {
        let program = compiled(&chain(1));
        // Each of the 5,000 tasks takes more than 20 bytes and less than 100.
        let fits = |room| program.lists_within(room, &|| Ok(())).unwrap().is_some();
        assert_eq!([fits(100_000), fits(500_000)], [false, true]);
        assert!(program.lower(&|| Err(Error::new("here", "cancelled"))).is_err());
        assert!(!is_lowered(&program));
    }
}
