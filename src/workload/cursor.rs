//! The one source of operations for a launching thread.

use super::error::ProgramError;
use super::interpreter::Interpreter;
use super::list::ListReader;
use super::program::{Kernel, Operations, Program};
use super::submit::{Op, Submit};

/// Gives one rank's operations in order, from a list if the program has one, and else by interpreting.
pub(crate) struct Cursor<'p> {
    source: Source<'p>,
    kernels: &'p [Kernel],
    /// The program, if it has edits to make to each task.
    edited: Option<&'p Program>,
    round: u32,
    rounds: u32,
    /// The task of the latest [`Op::Submit`], or the argument of the latest [`Op::Access`].
    pub submit: Submit,
}

enum Source<'p> {
    Script(Interpreter<'p>),
    List(ListReader<'p>),
}

impl<'p> Cursor<'p> {
    pub fn new(program: &'p Program, rank: u32) -> Cursor<'p> {
        Cursor {
            edited: (!program.task_edits.is_empty()).then_some(program),
            ..Cursor::unedited(program, rank)
        }
    }

    /// A cursor that leaves out the program's `task_edits`.
    pub fn unedited(program: &'p Program, rank: u32) -> Cursor<'p> {
        let source = match &program.operations {
            Operations::Listed(lists) => Source::List(lists[rank as usize].reader()),
            Operations::Scripted { script, lowered } => match lowered.get() {
                Some(Some(lists)) => Source::List(lists[rank as usize].reader()),
                _ => Source::Script(Interpreter::new(program, script, rank)),
            },
        };
        Cursor {
            source,
            kernels: &program.kernels,
            edited: None,
            round: 0,
            rounds: program.rounds,
            submit: Submit::default(),
        }
    }

    pub fn round(&self) -> u32 {
        self.round
    }

    /// Starts the next round, if the program has one. The present round must have ended.
    pub fn next_round(&mut self) -> bool {
        if self.round + 1 == self.rounds {
            return false;
        }
        self.round += 1;
        match &mut self.source {
            Source::Script(interpreter) => interpreter.start_round(self.round),
            Source::List(reader) => reader.start_round(),
        }
        true
    }

    /// The next call, or none at the end of the round.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Op<'p>>, ProgramError> {
        let op = match &mut self.source {
            Source::Script(interpreter) => interpreter.next(&mut self.submit)?,
            Source::List(reader) => {
                reader.next(&mut self.submit, |kernel| self.kernels[kernel as usize].parts)
            }
        };
        if let (Some(program), Some(Op::Submit)) = (self.edited, op) {
            program.task_edits[self.submit.kernel as usize].apply(&mut self.submit, &program.slice_limits);
        }
        Ok(op)
    }
}
