//! Loops, branches and `let` around actions of any kind, as flat code that runs one action at a
//! time. Nothing is unrolled, so a long run needs no more memory than a short one.

use super::error::ProgramError;
use super::expr::Expr;
use crate::engine::units::count;
use crate::io::SourceSpan;

/// The most iterations of a loop, multiplied by those of the loops around it, the ranks and the rounds.
const MAX_ITERATIONS: i64 = 1_000_000_000;
/// The same limit in a kernel, over all the blocks and lanes of a task. It is lower because each
/// iteration has several steps to simulate.
pub(crate) const MAX_KERNEL_ITERATIONS: i64 = 50_000_000;

/// The most iterations in a row that do nothing. Past it, a loop is taken to be endless.
const MAX_IDLE_ITERATIONS: u32 = 20_000_000;

/// The variables that every program has, in the order of their slots.
pub(crate) const RANK: usize = 0;
pub(crate) const ROUND: usize = 1;
pub(crate) const BLOCK: usize = 2;
pub(crate) const BLOCKS: usize = 3;

/// A loop has three variables in a row: its counter, its end, and the iterations of its whole nest.
pub(crate) const LOOP_SLOTS: u32 = 3;

#[derive(Debug)]
#[repr(u8)]
enum Instruction<A> {
    Act(A),
    Let(u32, Expr),
    Control(Control),
}

#[derive(Debug)]
#[repr(u8)]
enum Control {
    Enter { counter: u32, bounds: Box<[Expr; 2]>, outer: Option<u32>, exit: usize },
    Repeat { counter: u32, body: usize, place: SourceSpan },
    Unless(Expr, usize),
}

#[derive(Debug)]
pub(crate) struct Code<A> {
    instructions: Vec<Instruction<A>>,
    /// The counters of the loops that are open while the code is being built.
    loops: Vec<u32>,
}

/// A loop or a branch whose end is still to come.
#[must_use]
pub(crate) struct OpenBlock {
    at: usize,
}

impl<A> Default for Code<A> {
    fn default() -> Code<A> {
        Code { instructions: Vec::new(), loops: Vec::new() }
    }
}

impl<A> Code<A> {
    pub fn act(&mut self, action: A) {
        self.instructions.push(Instruction::Act(action));
    }

    pub fn assign(&mut self, slot: u32, value: Expr) {
        self.instructions.push(Instruction::Let(slot, value));
    }

    /// The loop uses [`LOOP_SLOTS`] variables, of which `counter` is the first.
    pub fn open_loop(&mut self, counter: u32, from: Expr, to: Expr) -> OpenBlock {
        let outer = self.loops.last().copied();
        self.loops.push(counter);
        self.open(Control::Enter { counter, bounds: Box::new([from, to]), outer, exit: 0 })
    }

    pub fn open_branch(&mut self, condition: Expr) -> OpenBlock {
        self.open(Control::Unless(condition, 0))
    }

    /// Ends a branch's `do` and starts its `else`.
    pub fn open_else(&mut self, branch: OpenBlock) -> OpenBlock {
        let otherwise = self.open_branch(Expr::fixed(0, SourceSpan::ROOT));
        self.close(branch);
        otherwise
    }

    pub fn close(&mut self, open: OpenBlock) {
        if let Instruction::Control(Control::Enter { counter, ref bounds, .. }) = self.instructions[open.at] {
            let repeat = Control::Repeat { counter, body: open.at + 1, place: bounds[1].place };
            self.instructions.push(Instruction::Control(repeat));
            self.loops.pop();
        }
        let end = self.instructions.len();
        if let Instruction::Control(Control::Enter { exit: target, .. } | Control::Unless(_, target)) =
            &mut self.instructions[open.at]
        {
            *target = end;
        }
    }

    /// Every action, whether or not a run takes it.
    pub fn actions(&self) -> impl Iterator<Item = &A> {
        self.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Act(action) => Some(action),
            _ => None,
        })
    }

    /// The bounds of its loops, and the conditions of its branches.
    pub fn conditions(&self) -> impl Iterator<Item = &Expr> {
        self.instructions.iter().flat_map(|instruction| match instruction {
            Instruction::Control(Control::Unless(condition, _)) => std::slice::from_ref(condition),
            Instruction::Control(Control::Enter { bounds, .. }) => &bounds[..],
            _ => &[],
        })
    }

    /// The slot and the value of each `let`.
    pub fn assignments(&self) -> impl Iterator<Item = (usize, &Expr)> {
        self.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Let(slot, value) => Some((*slot as usize, value)),
            _ => None,
        })
    }

    /// A sum over the actions that every run to the end takes: those in no branch, and in no loop
    /// whose bounds only the run can tell.
    pub fn at_least(&self, weight: impl Fn(&A) -> u64) -> u64 {
        // For each open loop or branch: where it ends, and how often it surely runs.
        let (mut sum, mut open) = (0u64, vec![(usize::MAX, 1u64)]);
        for (at, instruction) in self.instructions.iter().enumerate() {
            open.retain(|&(end, _)| at < end);
            let times = open[open.len() - 1].1;
            match instruction {
                Instruction::Act(action) => sum = sum.saturating_add(times.saturating_mul(weight(action))),
                Instruction::Control(Control::Unless(_, end)) => open.push((*end, 0)),
                Instruction::Control(Control::Enter { bounds, exit, .. }) => {
                    let known = bounds[0].constant().zip(bounds[1].constant());
                    let count = known.map_or(0, |(from, to)| to.saturating_sub(from).max(0) as u64);
                    open.push((*exit, times.saturating_mul(count)));
                }
                _ => {}
            }
        }
        sum
    }

    fn open(&mut self, control: Control) -> OpenBlock {
        self.instructions.push(Instruction::Control(control));
        OpenBlock { at: self.instructions.len() - 1 }
    }
}

/// One run through some [`Code`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Walker {
    next: usize,
    idle: u32,
    /// How many times the code is run: a program on each rank and round, a kernel in each block and lane.
    repeats: i64,
    in_kernel: bool,
    pub variables: Vec<i64>,
}

impl Walker {
    pub fn new(slots: u32, repeats: i64) -> Walker {
        Walker { variables: vec![0; slots as usize], repeats, ..Walker::default() }
    }

    pub fn in_kernel(slots: u32, lanes: i64) -> Walker {
        Walker { in_kernel: true, ..Walker::new(slots, lanes) }
    }

    pub fn rewind(&mut self) {
        self.next = 0;
    }

    /// Says that the last action did real work, so the loops around it are not endless.
    pub fn worked(&mut self) {
        self.idle = 0;
    }

    /// Runs up to the next action, and returns none at the end of the code.
    #[inline(always)]
    pub fn next<'c, A>(&mut self, code: &'c Code<A>) -> Result<Option<&'c A>, ProgramError> {
        let mut next = self.next;
        while let Some(instruction) = code.instructions.get(next) {
            next += 1;
            let variables = &mut self.variables[..];
            match instruction {
                Instruction::Act(action) => {
                    self.next = next;
                    return Ok(Some(action));
                }
                Instruction::Let(slot, value) => variables[*slot as usize] = value.value(variables)?,
                Instruction::Control(Control::Unless(condition, target)) => {
                    if !condition.holds(variables)? {
                        next = *target;
                    }
                }
                Instruction::Control(Control::Enter { counter, bounds, outer, exit }) => {
                    if !self.enter(*counter as usize, bounds, *outer)? {
                        next = *exit;
                    }
                }
                Instruction::Control(Control::Repeat { counter, body, place }) => {
                    let (counter, end) = (*counter as usize, variables[*counter as usize + 1]);
                    variables[counter] += 1;
                    if variables[counter] < end {
                        next = *body;
                    }
                    self.idle += 1;
                    if self.idle > MAX_IDLE_ITERATIONS {
                        return Err(endless(*place));
                    }
                }
            }
        }
        self.next = next;
        Ok(None)
    }

    fn enter(
        &mut self,
        counter: usize,
        [from, to]: &[Expr; 2],
        outer: Option<u32>,
    ) -> Result<bool, ProgramError> {
        let (first, end) = (from.value(&self.variables)?, to.value(&self.variables)?);
        let around = outer.map_or(self.repeats, |outer| self.variables[outer as usize + 2]);
        let nest = end.saturating_sub(first).saturating_mul(around);
        let (limit, whose) = match self.in_kernel {
            true => (MAX_KERNEL_ITERATIONS, " and in all of its task's blocks and lanes"),
            false if self.repeats > 1 => (MAX_ITERATIONS, " and in all ranks and rounds"),
            false => (MAX_ITERATIONS, ""),
        };
        if nest > limit {
            let (nest, limit) = (count(nest as u64), count(limit as u64));
            let cause = format!(
                "this loop, with those around it{whose}, would run {nest} times, and the limit is {limit}"
            );
            return Err(ProgramError::limit(to.place, cause));
        }
        self.variables[counter..counter + 3].copy_from_slice(&[first, end, nest]);
        Ok(first < end)
    }
}

#[cold]
fn endless(place: SourceSpan) -> ProgramError {
    let limit = count(MAX_IDLE_ITERATIONS.into());
    ProgramError::limit(
        place,
        format!("this loop went past the limit of {limit} iterations in a row without any work"),
    )
}
