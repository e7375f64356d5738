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

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(i64),
    /// An index into the running program's variables.
    Variable(u32),
    /// A first value and the operations on it, left to right. Most expressions are one such run.
    Chain(Box<Node>, Vec<(Operator, Node)>),
    If(Box<[Node; 3]>),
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

    #[inline]
    pub fn value(&self, variables: &[i64]) -> Result<i64, Fault> {
        self.node.value(variables).map_err(|trap| Fault::new(self.place, trap.cause()))
    }

    /// The value of an expression that was compiled as a time.
    #[inline]
    pub fn time(&self, variables: &[i64]) -> Result<Time, Fault> {
        match self.value(variables)? {
            ps @ 0.. => Ok(Time(ps as u64)),
            ps => Err(Fault::new(
                self.place,
                format!("a time cannot be negative, and this is -{}", Time(ps.unsigned_abs())),
            )),
        }
    }

    /// The value, which a message calls `what` if it lies outside `range`.
    #[inline]
    pub fn within(
        &self,
        variables: &[i64],
        what: &str,
        range: std::ops::RangeInclusive<i64>,
    ) -> Result<i64, Fault> {
        match self.value(variables)? {
            value if range.contains(&value) => Ok(value),
            value => Err(Fault::new(
                self.place,
                format!("{what} must be from {} to {}, and is {value}", range.start(), range.end()),
            )),
        }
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
        let step = match (operator, &left, &right) {
            (_, Node::Constant(a), Node::Constant(b)) if let Ok(value) = apply(operator, *a, *b) => {
                return Node::Constant(value);
            }
            (Operator::Divide, _, &Node::Constant(b @ 1..)) if b.count_ones() == 1 => {
                (Operator::ShiftRight, Node::Constant(b.ilog2().into()))
            }
            (Operator::Remainder, _, &Node::Constant(b @ 1..)) if b.count_ones() == 1 => {
                (Operator::BitAnd, Node::Constant(b - 1))
            }
            (Operator::Add | Operator::Multiply, Node::Constant(_) | Node::Variable(_), Node::Chain(..)) => {
                return Node::binary(operator, right, left);
            }
            _ => (operator, right),
        };
        match left {
            Node::Chain(first, mut steps) => {
                steps.push(step);
                Node::Chain(first, steps)
            }
            first => Node::Chain(Box::new(first), vec![step]),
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
