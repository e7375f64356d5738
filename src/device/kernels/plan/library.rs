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
/// About what an entry takes besides its lists.
const ENTRY_BYTES: usize = 256;

/// A body may waste the time of this many steps on drafts that do not pay, before its blocks go without new ones.
const FIRST_CREDIT: i64 = 4096;
/// A short draft takes about as long as this many steps of threads.
const DRAFT_STEPS: i64 = 32;

/// A plan, and where in its tensors a block that follows it copies.
pub(super) type PlacedPlan<'p> = (Rc<Plan<'p>>, Regions);

/// Each map is by the values of a body's [`Inputs`], and has no value for a block that must run as threads.
pub(super) struct Library<'p> {
    /// By those that a plan depends on.
    plans: FxHashMap<Box<[u64]>, Option<Rc<Plan<'p>>>>,
    /// By all of them.
    placed: FxHashMap<Box<[u64]>, Option<PlacedPlan<'p>>>,
    bytes: usize,
    /// By body: the steps that its plans have spared threads, less the time of its drafts.
    credits: Vec<i64>,
    values: Vec<u64>,
}

impl<'p> Library<'p> {
    pub fn new(bodies: usize) -> Library<'p> {
        let (plans, placed, values) = Default::default();
        Library { plans, placed, bytes: 0, credits: vec![FIRST_CREDIT; bodies], values }
    }

    /// A block's plan and its regions, which are made if they are not here and seem worth it.
    pub fn get(&mut self, block: &Block<'p>, inputs: &Inputs, env: &mut Env<'p>) -> Option<PlacedPlan<'p>> {
        let of_plan = inputs.write_values(block, &mut self.values);
        let placed = match self.placed.get(&self.values[..]) {
            Some(known) => known.clone(),
            None => self.place(block, of_plan, env),
        }?;
        self.credits[block.call.body as usize] += placed.0.steps as i64;
        Some(placed)
    }

    /// Finds the regions of a block whose first `of_plan` values name its plan.
    fn place(&mut self, block: &Block<'p>, of_plan: usize, env: &mut Env<'p>) -> Option<PlacedPlan<'p>> {
        if self.bytes > MAX_BYTES {
            self.plans.clear();
            self.placed.clear();
            self.bytes = 0;
        }
        let plan = match self.plans.get(&self.values[..of_plan]) {
            Some(known) => known.clone(),
            None => self.draft(block, of_plan, env),
        }?;
        let placed = regions::find(block, &plan.region_sizes).map(|regions| (plan, regions));
        self.bytes += ENTRY_BYTES + placed.as_ref().map_or(0, |(_, regions)| size_of_val(&regions[..]));
        self.placed.insert(self.values[..].into(), placed.clone());
        placed
    }

    fn draft(&mut self, block: &Block<'p>, of_plan: usize, env: &mut Env<'p>) -> Option<Rc<Plan<'p>>> {
        let credit = Some(&mut self.credits[block.call.body as usize]).filter(|credit| **credit > 0)?;
        let noted = env.meter.noted();
        let plan = draft::plan(block, env).map(Rc::new);
        if plan.is_none() {
            // The block may hang before it reaches the steps whose costs the draft has noted.
            env.meter.forget_since(noted);
        }
        *credit -= if plan.is_some() { DRAFT_STEPS } else { FIRST_CREDIT / 4 };
        self.bytes += ENTRY_BYTES + plan.as_deref().map_or(0, Plan::bytes);
        self.plans.insert(self.values[..of_plan].into(), plan.clone());
        plan
    }
}
