//! Checked expressions, and their evaluation.

mod fused;

use super::ProgramError;
use super::syntax::Operator;
use crate::engine::{Hertz, Time};
use crate::io::SourceSpan;
use fused::{Affine, Fused, reduce};

/// An integer expression whose names are resolved and whose constants are folded.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub(super) node: Node,
    pub place: SourceSpan,
}

// A plain tag is quicker to test than one folded into a pointer.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Node {
    Constant(i64),
    /// An index into the running program's variables.
    Variable(u32),
    Affine(Affine),
    /// Whether a variable has this value.
    Equals(u32, i64),
    /// A first value and any operations on it, left to right.
    Chain(Box<(Node, Vec<Step>)>),
    If(Box<[Node; 3]>),
}

#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Step {
    Fused(Fused),
    Any(Operator, Node),
}

impl Expr {
    pub fn fixed(value: i64, place: SourceSpan) -> Expr {
        Expr { node: Node::Constant(value), place }
    }

    pub fn constant(&self) -> Option<i64> {
        match self.node {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn value(&self, variables: &[i64]) -> Result<i64, ProgramError> {
        self.node.value(variables).ok_or_else(|| self.trap(variables))
    }

    /// Whether the value is not zero.
    #[inline(always)]
    pub fn holds(&self, variables: &[i64]) -> Result<bool, ProgramError> {
        match self.node {
            Node::Equals(slot, value) => Ok(variables[slot as usize] == value),
            _ => Ok(self.value(variables)? != 0),
        }
    }

    /// The value as an index into an array: -1, which lies in none, if it has no value.
    #[inline(always)]
    pub(super) fn index(&self, variables: &[i64]) -> i64 {
        match &self.node {
            Node::Affine(affine) => affine.value(variables).unwrap_or(-1),
            node => node.value(variables).unwrap_or(-1),
        }
    }

    #[cold]
    #[inline(never)]
    fn trap(&self, variables: &[i64]) -> ProgramError {
        let cause = match self.node.divides_by_zero(variables) {
            true => "division by zero",
            false => "the result does not fit in a 64-bit integer",
        };
        ProgramError::new(self.place, cause)
    }

    /// The value of an expression that was compiled as a time.
    #[inline(always)]
    pub fn time(&self, variables: &[i64]) -> Result<Time, ProgramError> {
        match self.value(variables)? {
            ps @ 0.. => Ok(Time(ps as u64)),
            ps => Err(self.fault(move || {
                format!("a time cannot be negative, and this is -{}", Time(ps.unsigned_abs()))
            })),
        }
    }

    /// The value, which a message calls `what` if it lies outside `range`.
    #[inline(always)]
    pub fn within(
        &self,
        variables: &[i64],
        what: &str,
        range: std::ops::RangeInclusive<i64>,
    ) -> Result<i64, ProgramError> {
        match self.value(variables)? {
            value if range.contains(&value) => Ok(value),
            value => Err(self.fault(move || {
                format!("{what} must be from {} to {}, and is {value}", range.start(), range.end())
            })),
        }
    }

    /// Keeps the wording of a message out of the hot path.
    #[cold]
    #[inline(never)]
    fn fault(&self, cause: impl FnOnce() -> String) -> ProgramError {
        ProgramError::new(self.place, cause())
    }
}

impl Node {
    /// Folds constants. One that traps is left for run time, since its branch may never run.
    pub fn binary(operator: Operator, left: Node, right: Node) -> Node {
        let commutes = matches!(operator, Operator::Add | Operator::Multiply);
        let (operator, right) = reduce(operator, right);
        match (left, right) {
            (Node::Constant(a), Node::Constant(b)) if let Some(value) = apply(operator, a, b) => {
                Node::Constant(value)
            }
            (Node::Variable(slot), Node::Constant(b)) if operator == Operator::Equal => Node::Equals(slot, b),
            (left, right) if let Some(affine) = Affine::of(&left, operator, &right) => Node::Affine(affine),
            (left @ Node::Constant(_), right @ Node::Variable(_))
            | (left @ (Node::Constant(_) | Node::Variable(_)), right @ (Node::Affine(_) | Node::Chain(_)))
                if commutes =>
            {
                Node::binary(operator, right, left)
            }
            (left, right) => {
                let mut chain =
                    if let Node::Chain(chain) = left { chain } else { Box::new((left, Vec::new())) };
                if let Some(Step::Fused(last)) = chain.1.last_mut()
                    && let Some(longer) = last.then(operator, &right)
                {
                    *last = longer;
                } else {
                    chain.1.push(
                        Fused::NOTHING.then(operator, &right).map_or(Step::Any(operator, right), Step::Fused),
                    );
                }
                Node::Chain(chain)
            }
        }
    }

    pub fn choice(condition: Node, then: Node, otherwise: Node) -> Node {
        match condition {
            Node::Constant(0) => otherwise,
            Node::Constant(_) => then,
            _ => Node::If(Box::new([condition, then, otherwise])),
        }
    }

    /// None on an overflow or a division by zero.
    #[inline(always)]
    fn value(&self, variables: &[i64]) -> Option<i64> {
        match self {
            Node::Constant(value) => Some(*value),
            Node::Variable(slot) => Some(variables[*slot as usize]),
            Node::Affine(affine) => affine.value(variables),
            _ => self.compound(variables),
        }
    }

    // With more than three cases, a `match` becomes a jump through a table, which is slower.
    #[inline(never)]
    fn compound(&self, variables: &[i64]) -> Option<i64> {
        match self {
            Node::Equals(slot, value) => Some((*variables.get(*slot as usize)? == *value).into()),
            Node::Chain(chain) => run(&chain.0, &chain.1, variables),
            Node::If(parts) => choose(parts, variables),
            _ => None,
        }
    }

    /// Whether that is why it has no value.
    fn divides_by_zero(&self, variables: &[i64]) -> bool {
        match self {
            Node::Chain(chain) => {
                let (first, steps) = &**chain;
                let Some(first) = first.value(variables) else { return first.divides_by_zero(variables) };
                match steps.iter().try_fold(first, |value, step| step.apply(value, variables).ok_or(step)) {
                    // No other operation fails on a zero.
                    Err(Step::Any(_, b)) => {
                        b.value(variables).map_or_else(|| b.divides_by_zero(variables), |b| b == 0)
                    }
                    _ => false,
                }
            }
            Node::If(parts) => {
                let failed =
                    parts[0].value(variables).map_or(0, |condition| if condition != 0 { 1 } else { 2 });
                parts[failed].divides_by_zero(variables)
            }
            _ => false,
        }
    }
}

impl Step {
    #[inline(always)]
    fn apply(&self, value: i64, variables: &[i64]) -> Option<i64> {
        match self {
            Step::Fused(fused) => fused.apply(value),
            Step::Any(operator, operand) => apply(*operator, value, operand.value(variables)?),
        }
    }
}

#[inline(always)]
fn run(first: &Node, steps: &[Step], variables: &[i64]) -> Option<i64> {
    steps.iter().try_fold(first.value(variables)?, |value, step| step.apply(value, variables))
}

#[inline(never)]
fn choose([condition, then, otherwise]: &[Node; 3], variables: &[i64]) -> Option<i64> {
    (if condition.value(variables)? != 0 { then } else { otherwise }).value(variables)
}

#[inline]
fn apply(operator: Operator, a: i64, b: i64) -> Option<i64> {
    let shift = || u32::try_from(b).ok().filter(|&bits| bits < 64);
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide if a >= 0 && b > 0 => Some(a / b),
        Operator::Remainder if a >= 0 && b > 0 => Some(a % b),
        // Rounding down keeps `(i - 1) % n` a valid index when `i` is 0.
        Operator::Divide => {
            a.checked_div(b).map(|quotient| quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
        }
        Operator::CeilDivide => {
            a.checked_div(b).map(|quotient| quotient + i64::from(a % b != 0 && (a < 0) == (b < 0)))
        }
        Operator::Remainder => {
            a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
        }
        Operator::ShiftLeft => shift().and_then(|bits| i64::try_from(i128::from(a) << bits).ok()),
        Operator::ShiftRight => shift().map(|bits| a >> bits),
        Operator::BitAnd => Some(a & b),
        Operator::BitOr => Some(a | b),
        Operator::BitXor => Some(a ^ b),
        Operator::Min => Some(a.min(b)),
        Operator::Max => Some(a.max(b)),
        Operator::Equal => Some((a == b).into()),
        Operator::NotEqual => Some((a != b).into()),
        Operator::Less => Some((a < b).into()),
        Operator::LessOrEqual => Some((a <= b).into()),
        Operator::Greater => Some((a > b).into()),
        Operator::GreaterOrEqual => Some((a >= b).into()),
        Operator::And => Some((a != 0 && b != 0).into()),
        Operator::Or => Some((a != 0 || b != 0).into()),
        Operator::AtHertz => {
            i64::try_from(Hertz(b as u64).time(a.unsigned_abs()).0).ok().map(|ps| ps * a.signum())
        }
    }
}
