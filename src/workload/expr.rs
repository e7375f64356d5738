//! Checked expressions, and their evaluation.

use std::collections::BTreeSet;

use super::error::ProgramError;
use crate::engine::{Hertz, Time};
use crate::io::SourceSpan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    BitOr,
    BitXor,
    BitAnd,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    CeilDivide,
    /// Cycles on the left, to picoseconds at the frequency on the right.
    AtHertz,
}

/// One position between brackets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Subscript<T> {
    At(T),
    Range(Option<T>, Option<T>),
}

/// An integer expression whose names are resolved and whose constants are folded.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub node: Node,
    pub place: SourceSpan,
}

// `repr(u8)` gives the enum a tag of its own, which is quicker to test than one packed into a pointer.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(crate) enum Node {
    Constant(i64),
    /// An index into the running program's variables.
    Variable(u32),
    Affine(Affine),
    /// Whether a variable has this value.
    Equals(u32, i64),
    /// A first value and any operations on it, left to right.
    Chain(Box<(Node, Vec<(Operator, Node)>)>),
    If(Box<[Node; 3]>),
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

    #[inline]
    pub fn value(&self, variables: &[i64]) -> Result<i64, ProgramError> {
        self.node.value(variables).ok_or_else(|| self.arithmetic_error(variables))
    }

    /// Whether the value is not zero.
    #[inline(always)]
    pub fn holds(&self, variables: &[i64]) -> Result<bool, ProgramError> {
        match self.node {
            Node::Equals(slot, value) => Ok(variables[slot as usize] == value),
            _ => Ok(self.value(variables)? != 0),
        }
    }

    /// The value, or none on an overflow or a division by zero.
    #[inline(always)]
    pub fn checked_value(&self, variables: &[i64]) -> Option<i64> {
        self.node.value(variables)
    }

    #[cold]
    fn arithmetic_error(&self, variables: &[i64]) -> ProgramError {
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
            ps => Err(self.error(move || {
                format!("a time cannot be negative, and this is -{}", Time(ps.unsigned_abs()))
            })),
        }
    }

    /// The value, which a message calls `what` if it lies outside `range`.
    pub fn within(
        &self,
        variables: &[i64],
        what: &str,
        range: std::ops::RangeInclusive<i64>,
    ) -> Result<i64, ProgramError> {
        match self.value(variables)? {
            value if range.contains(&value) => Ok(value),
            value => Err(self.error(move || {
                format!("{what} must be from {} to {}, and is {value}", range.start(), range.end())
            })),
        }
    }

    /// Keeps the wording of a message out of the hot path.
    #[cold]
    fn error(&self, cause: impl FnOnce() -> String) -> ProgramError {
        ProgramError::new(self.place, cause())
    }
}

impl Node {
    /// Folds constants. An operation that overflows or divides by zero is left for run time, since its branch may never run.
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
                chain.1.push((operator, right));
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

    /// None on an overflow or a division by zero. Most nodes are leaves, which are evaluated without a call.
    #[inline(always)]
    fn value(&self, variables: &[i64]) -> Option<i64> {
        match self {
            Node::Constant(value) => Some(*value),
            Node::Variable(slot) => Some(variables[*slot as usize]),
            Node::Affine(affine) => affine.value(variables),
            _ => self.compound(variables),
        }
    }

    #[inline(never)]
    fn compound(&self, variables: &[i64]) -> Option<i64> {
        match self {
            Node::Equals(slot, value) => Some((*variables.get(*slot as usize)? == *value).into()),
            Node::Chain(chain) => {
                let mut value = chain.0.value(variables)?;
                for (operator, operand) in &chain.1 {
                    value = apply(*operator, value, operand.value(variables)?)?;
                }
                Some(value)
            }
            Node::If(parts) => {
                let [condition, then, otherwise] = &**parts;
                (if condition.value(variables)? != 0 { then } else { otherwise }).value(variables)
            }
            Node::Constant(_) | Node::Variable(_) | Node::Affine(_) => {
                unreachable!("`value` takes the leaves")
            }
        }
    }

    /// Adds the slot of each variable that it reads.
    pub fn add_variables(&self, slots: &mut BTreeSet<usize>) {
        match self {
            Node::Constant(_) => {}
            Node::Variable(slot) | Node::Equals(slot, _) => _ = slots.insert(*slot as usize),
            Node::Affine(Affine { variable, other, .. }) => {
                slots.insert(*variable as usize);
                slots.extend((*other != Affine::NO_OTHER).then_some(*other as usize));
            }
            Node::Chain(chain) => {
                chain.0.add_variables(slots);
                chain.1.iter().for_each(|(_, operand)| operand.add_variables(slots));
            }
            Node::If(parts) => parts.iter().for_each(|part| part.add_variables(slots)),
        }
    }

    /// Whether a division by zero, and not an overflow, is why this node has no value.
    fn divides_by_zero(&self, variables: &[i64]) -> bool {
        match self {
            Node::Chain(chain) => {
                let (first, operations) = &**chain;
                let Some(mut value) = first.value(variables) else { return first.divides_by_zero(variables) };
                for (operator, operand) in operations {
                    let Some(right) = operand.value(variables) else {
                        return operand.divides_by_zero(variables);
                    };
                    // Only a division fails when its right operand is zero.
                    let Some(result) = apply(*operator, value, right) else { return right == 0 };
                    value = result;
                }
                false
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

/// `(variable * scale + other + offset) & mask`, which is what most index arithmetic comes to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Affine {
    variable: u32,
    scale: i32,
    /// A second variable, or [`Affine::NO_OTHER`].
    other: u32,
    offset: i32,
    mask: i32,
}

impl Affine {
    const NO_OTHER: u32 = u32::MAX;

    /// `left operator right` in this form. Operations are absorbed only in the form's own order, so that
    /// it overflows exactly where the expression as written would.
    fn of(left: &Node, operator: Operator, right: &Node) -> Option<Affine> {
        let left = match *left {
            Node::Variable(variable) => {
                Affine { variable, scale: 1, other: Self::NO_OTHER, offset: 0, mask: -1 }
            }
            Node::Affine(affine @ Affine { mask: -1, .. }) => affine,
            _ => return None,
        };
        let is_product = left.offset == 0 && left.other == Self::NO_OTHER;
        Some(match (operator, right) {
            (Operator::Multiply, &Node::Constant(b)) if is_product && left.scale == 1 => {
                Affine { scale: b.try_into().ok()?, ..left }
            }
            (Operator::Add, &Node::Variable(other)) if is_product => Affine { other, ..left },
            (Operator::Add, &Node::Constant(b)) if left.offset == 0 => {
                Affine { offset: b.try_into().ok()?, ..left }
            }
            (Operator::BitAnd, &Node::Constant(b)) => Affine { mask: b.try_into().ok()?, ..left },
            _ => return None,
        })
    }

    #[inline(always)]
    fn value(&self, variables: &[i64]) -> Option<i64> {
        let mut value = variables[self.variable as usize].checked_mul(self.scale.into())?;
        if let Some(&other) = variables.get(self.other as usize) {
            value = value.checked_add(other)?;
        }
        Some(value.checked_add(self.offset.into())? & i64::from(self.mask))
    }
}

/// Replaces an operation with a constant by a cheaper one that has the same value.
fn reduce(operator: Operator, operand: Node) -> (Operator, Node) {
    let (operator, b) = match (operator, &operand) {
        (Operator::Subtract, &Node::Constant(b @ 0..)) => (Operator::Add, -b),
        (Operator::Divide, &Node::Constant(b @ 1..)) if b.count_ones() == 1 => {
            (Operator::ShiftRight, b.ilog2().into())
        }
        (Operator::Remainder, &Node::Constant(b @ 1..)) if b.count_ones() == 1 => (Operator::BitAnd, b - 1),
        _ => return (operator, operand),
    };
    (operator, Node::Constant(b))
}

#[inline(always)]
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
