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
    Affine(Affine),
    /// Whether a variable has this value.
    Equals(u32, i64),
    /// A first value and any operations on it, left to right.
    Chain(Box<(Node, Vec<(Operator, Node)>)>),
    If(Box<[Node; 3]>),
}

/// `(variable * scale + other + offset) & mask`, which is what most index arithmetic comes to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Affine {
    variable: u32,
    scale: i32,
    /// A second variable, or [`Affine::NO_OTHER`].
    other: u32,
    offset: i32,
    mask: i32,
}

impl Affine {
    const NO_OTHER: u32 = u32::MAX;

    /// `left operator right` in this form. Steps join only in its own order, so that it overflows
    /// exactly where the expression as written would.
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

/// The same operation in a form that is quicker, or that more can join.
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
        self.node.value(variables).ok_or_else(|| self.trap(variables))
    }

    /// The value, if it has one. This form suits an index.
    #[inline(always)]
    pub(super) fn peek(&self, variables: &[i64]) -> Option<i64> {
        if let Node::Affine(affine) = &self.node {
            affine.value(variables)
        } else {
            self.node.value(variables)
        }
    }

    #[cold]
    #[inline(never)]
    fn trap(&self, variables: &[i64]) -> Fault {
        let cause = match self.node.divides_by_zero(variables) {
            true => "division by zero",
            false => "the result does not fit in a 64-bit integer",
        };
        Fault::new(self.place, cause)
    }

    /// The value of an expression that was compiled as a time.
    #[inline(always)]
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
            (Node::Chain(mut chain), right) => {
                chain.1.push((operator, right));
                Node::Chain(chain)
            }
            (first, right) => Node::Chain(Box::new((first, vec![(operator, right)]))),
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
            Node::Equals(slot, value) => Some((variables[*slot as usize] == *value).into()),
            Node::Chain(chain) => run(&chain.0, &chain.1, variables),
            Node::If(parts) => choose(parts, variables),
        }
    }

    /// Whether that is why it has no value.
    fn divides_by_zero(&self, variables: &[i64]) -> bool {
        match self {
            Node::Chain(chain) => {
                let (first, steps) = &**chain;
                let Some(mut value) = first.value(variables) else { return first.divides_by_zero(variables) };
                for &(operator, ref operand) in steps {
                    let Some(b) = operand.value(variables) else { return operand.divides_by_zero(variables) };
                    // No other operation fails on a zero.
                    let Some(result) = apply(operator, value, b) else { return b == 0 };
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

#[inline(never)]
fn run(first: &Node, steps: &[(Operator, Node)], variables: &[i64]) -> Option<i64> {
    let mut value = first.value(variables)?;
    for (operator, operand) in steps {
        let operand = if let Node::Constant(b) = operand { *b } else { operand.value(variables)? };
        value = apply(*operator, value, operand)?;
    }
    Some(value)
}

#[inline(never)]
fn choose([condition, then, otherwise]: &[Node; 3], variables: &[i64]) -> Option<i64> {
    (if condition.value(variables)? != 0 { then } else { otherwise }).value(variables)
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
