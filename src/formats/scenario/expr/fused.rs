//! Common runs of integer operations, each evaluated in one go. Choosing the next operation costs
//! more than doing a few that change nothing.

use super::Node;
use crate::formats::scenario::syntax::Operator;

/// `(variable * scale + other + offset) & mask`, which is what most index arithmetic comes to.
#[derive(Clone, Copy, Debug)]
pub(in crate::formats::scenario) struct Affine {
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
    pub fn of(left: &Node, operator: Operator, right: &Node) -> Option<Affine> {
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
    pub fn value(&self, variables: &[i64]) -> Option<i64> {
        let mut value = variables[self.variable as usize].checked_mul(self.scale.into())?;
        if let Some(&other) = variables.get(self.other as usize) {
            value = value.checked_add(other)?;
        }
        Some(value.checked_add(self.offset.into())? & i64::from(self.mask))
    }
}

/// `(((value + add) * multiply & mask) >> shift) % modulus`: a run of operations with constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::formats::scenario) struct Fused {
    add: i64,
    multiply: i64,
    mask: i64,
    shift: u8,
    /// Zero for none.
    modulus: u32,
}

impl Fused {
    pub const NOTHING: Fused = Fused { add: 0, multiply: 1, mask: -1, shift: 0, modulus: 0 };

    /// This and then one more operation, if it comes later in the form than any so far.
    pub fn then(self, operator: Operator, operand: &Node) -> Option<Fused> {
        let &Node::Constant(b) = operand else { return None };
        let used = [self.add != 0, self.multiply != 1, self.mask != -1, self.shift != 0, self.modulus != 0];
        let (position, longer) = match (operator, b) {
            (Operator::Add, add) => (0, Fused { add, ..self }),
            (Operator::Multiply, multiply) => (1, Fused { multiply, ..self }),
            (Operator::BitAnd, mask) => (2, Fused { mask, ..self }),
            (Operator::ShiftRight, 0..64) => (3, Fused { shift: b as u8, ..self }),
            (Operator::Remainder, 1..) => (4, Fused { modulus: b.try_into().ok()?, ..self }),
            _ => return None,
        };
        (!used[position..].contains(&true)).then_some(longer)
    }

    #[inline(always)]
    pub fn apply(&self, value: i64) -> Option<i64> {
        let value = (value.checked_add(self.add)?.checked_mul(self.multiply)? & self.mask) >> self.shift;
        Some(if self.modulus == 0 { value } else { value.rem_euclid(self.modulus.into()) })
    }
}

/// The same operation in a form that is quicker, or that more can join.
pub(super) fn reduce(operator: Operator, operand: Node) -> (Operator, Node) {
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
