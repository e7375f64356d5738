//! The plans that a run has made, kept for later blocks.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::inputs::Inputs;
use super::regions::{self, Regions};
use super::{Plan, draft};
use crate::context::Env;
use crate::device::kernels::block::Block;

/// When what is kept takes about this many bytes, it is dropped.
const MAX_BYTES: usize = 16 << 20;
/// About what an entry takes besides its lists, and what a plan takes for each node, with its share of copies.
const ENTRY_BYTES: usize = 256;
const NODE_BYTES: usize = 32;

/// A plan, and where in its tensors a block that follows it copies.
pub(super) type PlacedPlan<'p> = (Rc<Plan<'p>>, Regions);

/// Each map is by the values of a body's [`Inputs`], and has no value for a block that must run as threads.
#[derive(Default)]
pub(super) struct Library<'p> {
    /// By those that a plan depends on.
    plans: FxHashMap<Box<[u64]>, Option<Rc<Plan<'p>>>>,
    /// By all of them.
    placed: FxHashMap<Box<[u64]>, Option<PlacedPlan<'p>>>,
    bytes: usize,
    values: Vec<u64>,
}

impl<'p> Library<'p> {
    /// A block's plan and its regions, which are made if they are not here.
    pub fn get(&mut self, block: &Block<'p>, inputs: &Inputs, env: &mut Env<'p>) -> Option<PlacedPlan<'p>> {
        let of_plan = inputs.write_values(block, &mut self.values);
        if let Some(known) = self.placed.get(&self.values[..]) {
            return known.clone();
        }
        if self.bytes > MAX_BYTES {
            self.plans.clear();
            self.placed.clear();
            self.bytes = 0;
        }
        let plan = self.plans.entry(self.values[..of_plan].into()).or_insert_with(|| {
            let plan = draft::plan(block, env);
            self.bytes += ENTRY_BYTES + plan.as_ref().map_or(0, |plan| NODE_BYTES * plan.graph.len());
            plan.map(Rc::new)
        });
        let placed =
            plan.as_ref().and_then(|plan| Some((Rc::clone(plan), regions::find(block, &plan.region_sizes)?)));
        self.bytes += ENTRY_BYTES + placed.as_ref().map_or(0, |(_, regions)| size_of_val(&regions[..]));
        self.placed.insert(self.values[..].into(), placed.clone());
        placed
    }
}
