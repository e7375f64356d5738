//! What a role sees as it takes a step. That is all that the work which it orders can depend on.

use super::block::Block;
use super::site::Site;
use super::thread::RoleLane;
use crate::model::Model;
use crate::workload::body::Operand;
use crate::workload::{Program, ProgramError};

/// One lane of a role, on the core `part` of its block.
pub(super) struct Issuer<'a, 'p> {
    pub program: &'p Program,
    pub model: &'p Model,
    pub block: &'a Block<'p>,
    pub part: usize,
    pub lane: &'a mut RoleLane<'p>,
}

impl<'p> Issuer<'_, 'p> {
    #[inline]
    pub fn variables(&self) -> &[i64] {
        &self.lane.walker.variables
    }

    /// All of an operand's tensor or buffer. Hot paths narrow the result in place, since moving it is slow.
    #[inline(always)]
    pub fn whole(&self, operand: &Operand) -> Site<'p> {
        self.block.whole(self.part, operand, self.program)
    }

    /// Where an operand lies.
    #[inline]
    pub fn site(&self, operand: &Operand) -> Result<Site<'p>, ProgramError> {
        let mut site = self.whole(operand);
        operand.narrow(&mut site.view, self.variables())?;
        Ok(site)
    }
}
