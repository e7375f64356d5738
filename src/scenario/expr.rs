//! Checked expressions, and their evaluation.

use super::Fault;
use super::syntax::Operator;
use crate::engine::{Hertz, Time};
use crate::io::Place;

/// An integer expression whose names are resolved and whose constants are folded.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub(super) node: Node,
    pub place: Place,
}

// A plain tag is quicker to test than one folded into a pointer.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Node {
    Constant(i64),
    /// An index into the running program's variables.
    Variable(u32),
    /// A variable and simple steps on it, which is what most index arithmetic comes to.
    Run(u32, Vec<Step>),
    /// A first value and any operations on it, left to right.
    Chain(Box<Node>, Vec<(Operator, Node)>),
    If(Box<[Node; 3]>),
}

/// An operation that needs no call to evaluate its operand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Add(i64),
    AddVariable(u32),
    Multiply(i64),
    Mask(i64),
    ShiftRight(u32),
    /// By a positive constant.
    Remainder(i64),
}

impl Step {
    fn new(operator: Operator, operand: &Node) -> Option<Step> {
        Some(match (operator, operand) {
            (Operator::Add, &Node::Constant(b)) => Step::Add(b),
            (Operator::Subtract, &Node::Constant(b @ 0..)) => Step::Add(-b),
            (Operator::Add, &Node::Variable(slot)) => Step::AddVariable(slot),
            (Operator::Multiply, &Node::Constant(b)) => Step::Multiply(b),
            (Operator::Divide, &Node::Constant(b @ 1..)) if b.count_ones() == 1 => {
                Step::ShiftRight(b.ilog2())
            }
            (Operator::Remainder, &Node::Constant(b @ 1..)) if b.count_ones() == 1 => Step::Mask(b - 1),
            (Operator::Remainder, &Node::Constant(b @ 1..)) => Step::Remainder(b),
            _ => return None,
        })
    }
}

#[inline(never)]
fn run(slot: u32, steps: &[Step], variables: &[i64]) -> Option<i64> {
    steps.iter().try_fold(*variables.get(slot as usize)?, |a, step| match *step {
        Step::Add(b) => a.checked_add(b),
        Step::AddVariable(slot) => a.checked_add(*variables.get(slot as usize)?),
        Step::Multiply(b) => a.checked_mul(b),
        Step::Mask(mask) => Some(a & mask),
        Step::ShiftRight(bits) => Some(a >> bits),
        Step::Remainder(b) => a.checked_rem_euclid(b),
    })
}

impl Expr {
    pub fn fixed(value: i64, place: Place) -> Expr {
        Expr { node: Node::Constant(value), place }
    }

    pub fn constant(&self) -> Option<i64> {
        match self.node {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn value(&self, variables: &[i64]) -> Result<i64, Fault> {
        self.node.value(variables).map_err(|trap| self.fault(move || trap.cause().to_owned()))
    }

    /// The value of an expression that was compiled as a time.
    #[inline]
    pub fn time(&self, variables: &[i64]) -> Result<Time, Fault> {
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
    ) -> Result<i64, Fault> {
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
    fn fault(&self, cause: impl FnOnce() -> String) -> Fault {
        Fault::new(self.place, cause())
    }
}

#[derive(Clone, Copy, Debug)]
enum Trap {
    DivisionByZero,
    Overflow,
}

impl Trap {
    fn cause(self) -> &'static str {
        match self {
            Trap::DivisionByZero => "division by zero",
            Trap::Overflow => "the result does not fit in a 64-bit integer",
        }
    }
}

impl Node {
    /// Folds constants. One that traps is left for run time, since its branch may never run.
    pub fn binary(operator: Operator, left: Node, right: Node) -> Node {
        let commutes = matches!(operator, Operator::Add | Operator::Multiply);
        match (Step::new(operator, &right), left, right) {
            (_, Node::Constant(a), Node::Constant(b)) if let Ok(value) = apply(operator, a, b) => {
                Node::Constant(value)
            }
            (Some(step), Node::Variable(slot), _) => Node::Run(slot, vec![step]),
            (Some(step), Node::Run(slot, mut steps), _) => {
                steps.push(step);
                Node::Run(slot, steps)
            }
            (_, left @ Node::Constant(_), right @ Node::Variable(_))
            | (
                _,
                left @ (Node::Constant(_) | Node::Variable(_)),
                right @ (Node::Run(..) | Node::Chain(..)),
            ) if commutes => Node::binary(operator, right, left),
            (_, Node::Chain(first, mut steps), right) => {
                steps.push((operator, right));
                Node::Chain(first, steps)
            }
            (_, first, right) => Node::Chain(Box::new(first), vec![(operator, right)]),
        }
    }

    pub fn choice(condition: Node, then: Node, otherwise: Node) -> Node {
        match condition {
            Node::Constant(0) => otherwise,
            Node::Constant(_) => then,
            _ => Node::If(Box::new([condition, then, otherwise])),
        }
    }

    #[inline(always)]
    fn value(&self, variables: &[i64]) -> Result<i64, Trap> {
        match self {
            Node::Constant(value) => Ok(*value),
            Node::Variable(slot) => Ok(variables[*slot as usize]),
            Node::Run(slot, steps) => run(*slot, steps, variables).ok_or(Trap::Overflow),
            _ => self.compound(variables),
        }
    }

    fn compound(&self, variables: &[i64]) -> Result<i64, Trap> {
        match self {
            Node::Chain(first, steps) => {
                let mut value = first.value(variables)?;
                for (operator, operand) in steps {
                    value = apply(*operator, value, operand.value(variables)?)?;
                }
                Ok(value)
            }
            Node::If(parts) => parts[if parts[0].value(variables)? != 0 { 1 } else { 2 }].value(variables),
            leaf => leaf.value(variables),
        }
    }
}

#[inline(always)]
fn apply(operator: Operator, a: i64, b: i64) -> Result<i64, Trap> {
    let shift = || u32::try_from(b).ok().filter(|&bits| bits < 64);
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide | Operator::Remainder | Operator::CeilDivide if b == 0 => {
            return Err(Trap::DivisionByZero);
        }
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
    };
    result.ok_or(Trap::Overflow)
}
