//! Asynchronous products: Hopper's `wgmma` and Blackwell's `tcgen05`.
//!
//! A product needs no event unless something waits for it. An SM takes `tcgen05` products whole, in the order of
//! their steps, so their ends are known when they start. The `wgmma`s of several roles take [turns](super::turns).

mod price;

use smallvec::{SmallVec, smallvec};

use super::barrier::Use;
use super::block::Unit;
use super::clock::VectorClock;
use super::cluster::crossing;
use super::context::Context;
use super::hazard::{self, Fence, Guard, Mode, NewAccess};
use super::ids::{CoreId, SequelId, ThreadId};
use super::order::Issue;
use super::site::Site;
use super::spans::Mark;
use super::thread::Wait;
use super::threads::Event;
use super::turns::Demand;
use crate::engine::Time;
use crate::engine::slab::Slab;
use crate::engine::units::count;
use crate::trace::{Diagnostic, Interval, SpanKind};
use crate::workload::ProgramError;
use crate::workload::body::arithmetic::multiply;
use crate::workload::body::tensor::{Family, Product, TensorOp};
use crate::workload::body::{CompiledStep, Member, TCGEN05_GROUPS, Targets, WGMMA_GROUPS};
use price::Price;

/// With more unfinished groups or products than this, a loop lacks its wait, and would only fill the memory.
const MAX_IN_FLIGHT: usize = 1 << 18;

/// What is due when products end, on all SMs.
#[derive(Default)]
pub(super) struct TensorCores<'p> {
    sequels: Slab<SequelId, Sequel<'p>>,
}

/// Until it is due, each keeps the block on its `issuer` running.
enum Sequel<'p> {
    /// In a run with values, a product reads its factors and writes its result.
    Result { product: &'p Product, step: &'p CompiledStep, sites: Box<[Site<'p>; 3]>, issuer: CoreId },
    /// A `tcgen05_commit` arrives, after all that `known` covers.
    Arrival { at: Use<'p>, issuer: CoreId, known: VectorClock },
}

impl<'p> TensorCores<'p> {
    pub fn execute(
        &mut self,
        role: ThreadId,
        operation: &'p TensorOp,
        step: &'p CompiledStep,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        match operation {
            TensorOp::Multiply(product) => self.start(role, product, step, cx)?,
            TensorOp::Fence => {
                cx.threads.lane(role).products.is_fenced = true;
                hazard::fence(role, Fence::Wgmma, cx.threads);
            }
            TensorOp::Commit => commit(role, cx),
            TensorOp::Wait(pending) => {
                let pending = pending.within(cx.threads.variables(role), "the count", 0..=u32::MAX.into())?;
                wait(role, pending as u32, step, cx);
            }
            TensorOp::Signal(barrier, targets) => self.signal(role, barrier, targets, step, cx)?,
        }
        if self.sequels.len().max(cx.threads.lane(role).products.groups.len()) > MAX_IN_FLIGHT {
            let limit = count(MAX_IN_FLIGHT as u64);
            let cause = format!("this passes the limit of {limit} products in flight; wait for earlier ones");
            return Err(ProgramError::limit(step.place, cause));
        }
        Ok(())
    }

    /// Does what was due at a product's end.
    pub fn finish(&mut self, sequel: SequelId, cx: &mut Context<'_, 'p>) -> Result<(), ProgramError> {
        match (self.sequels.remove(sequel), &mut cx.values) {
            (Some(Sequel::Arrival { at, issuer, known }), _) => {
                cx.mbarriers.arrive_for_products(at, &known, cx.threads, &mut cx.env.diagnostics);
                cx.threads.release(issuer);
            }
            (Some(Sequel::Result { product, step, sites, issuer }), Some(values)) => {
                let reads = sites[..2 + usize::from(product.adds)].iter();
                let inputs =
                    reads.map(|site| values.read(site, step.place)).collect::<Result<Vec<_>, _>>()?;
                let (factor, result) = (sites[0].view.shape(), sites[2].view.shape());
                let sides = [result[0], factor[1], result[1]].map(|side| side as usize);
                values.write(&sites[2], &multiply(&inputs, sides, product.transpose), false, step.place)?;
                cx.threads.release(issuer);
            }
            _ => {}
        }
        Ok(())
    }

    fn start(
        &mut self,
        role: ThreadId,
        product: &'p Product,
        step: &'p CompiledStep,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        let mut sites = product.operands.each_ref().map(|operand| cx.threads.whole(role, operand));
        let walker = &mut cx.threads.lane(role).walker;
        walker.worked();
        for (operand, site) in product.operands.iter().zip(&mut sites) {
            operand.narrow(&mut site.view, &walker.variables)?;
        }
        let sides = product.sides(sites.each_ref().map(|site| &site.view));
        let sides = sides.map_err(|cause| ProgramError::new(step.place, cause))?;
        let cores: SmallVec<[CoreId; 2]> = match product.blocks {
            1 => smallvec![cx.threads[role].core],
            _ => {
                let even = cx.threads.block_of(role).seat().rank & !1;
                smallvec![cx.threads.peer(role, even), cx.threads.peer(role, even + 1)]
            }
        };
        let end =
            reserve(role, product.family, &cores, price::price(product, &sites, sides, cx.env), step, cx);
        let issue = cx.threads.issue(role, step);
        note_accesses(issue, product, &sites, &cores, cx);
        if cx.values.is_none() {
            return Ok(());
        }
        let on = |core: CoreId, site: &Site, cx: &Context<'_, 'p>| {
            cx.threads.blocks[core.block].counterpart(core.part, site)
        };
        for &core in &cores {
            for (side, &other) in (0..).zip(&cores) {
                let mut result = on(core, &sites[2], cx);
                result.view = product.columns(&result.view, side).unwrap_or(result.view);
                cx.threads.core_of(role).active += 1;
                let issuer = cx.threads[role].core;
                let sites = Box::new([on(core, &sites[0], cx), on(other, &sites[1], cx), result]);
                cx.threads.schedule(
                    end,
                    Event::Sequel(self.sequels.insert(Sequel::Result { product, step, sites, issuer })),
                );
            }
        }
        Ok(())
    }

    /// Takes a `tcgen05_commit`.
    fn signal(
        &mut self,
        role: ThreadId,
        barrier: &Member,
        targets: &Targets,
        step: &'p CompiledStep,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        let (variables, issuer) = (cx.threads.variables(role), cx.threads[role].core);
        let (number, ranks) =
            (barrier.number(variables)?, targets.ranks(variables, cx.threads.block_of(role).seat())?);
        let end = cx.threads.lane(role).products.end.max(cx.env.clock.now);
        let counter = cx.threads.counter(role, TCGEN05_GROUPS);
        counter.sealed += 1;
        let [_, done] = counter.events(counter.sealed);
        for rank in ranks {
            let core = cx.threads.peer(role, rank);
            let at = Use::new(role, number, step, cx.threads).on(core);
            cx.mbarriers.check_initialised(at, false, cx.threads, &mut cx.env.diagnostics);
            let mut known = cx.threads[role].clock.clone();
            if cx.threads.checks {
                known.raise(done);
            }
            let mut end = end;
            if core != issuer {
                end += crossing(role, cx.threads, cx.env);
                cx.occupy_block(
                    core,
                    role,
                    step,
                    Some((done, Guard::Group { counter: TCGEN05_GROUPS, group: done.count })),
                );
            }
            cx.threads.core_of(role).active += 1;
            cx.threads
                .schedule(end, Event::Sequel(self.sequels.insert(Sequel::Arrival { at, issuer, known })));
        }
        Ok(())
    }
}

/// Gives a role's product to the tensor cores of all `cores`, and returns the earliest time at which it is done.
fn reserve<'p>(
    role: ThreadId,
    family: Family,
    cores: &[CoreId],
    price: Price,
    step: &'p CompiledStep,
    cx: &mut Context<'_, 'p>,
) -> Time {
    let (threads, now) = (&mut *cx.threads, cx.env.clock.now);
    let [head, busy, instruction, tail] =
        [price.head, price.busy, price.instruction, price.tail].map(|time| threads[role].takes(time));
    let (time, end) = if family == Family::Wgmma {
        let demand = Demand { role, ready: now + head, busy, instruction, tail };
        let (ticket, time) = threads.blocks.shared(cores[0]).multiply(demand, now);
        threads.lane(role).products.last = Some(ticket);
        (time, threads.product_end(role, ticket))
    } else {
        let free = cores.iter().map(|&core| threads.blocks.shared(core).units[Unit::Matrix as usize]);
        let start = free.fold(now + head, Time::max);
        (Interval { start, end: start + busy }, start + busy + tail)
    };
    for &core in cores {
        threads.blocks.shared(core).units[Unit::Matrix as usize] = time.end;
        let used = threads.blocks.used(core.block);
        (used.matrix, used.flops) = (used.matrix + busy, used.flops + price.flops);
        let mark = Mark { step, kind: SpanKind::Matmul, variant: 0, engine: Some("tensor cores"), time };
        let host = threads.blocks[core.block].threads[0];
        threads.record(host, mark, || step.label.clone(), now, &mut cx.env.recorder);
    }
    if let Some(tally) = cx.env.recorder.tally.as_mut().filter(|_| threads.block_of(role).body.communicates) {
        tally.computes(threads.block_of(role).rank, time);
    }
    let products = &mut threads.lane(role).products;
    products.end = products.end.max(end);
    products.end
}

/// Lets `check` judge a product's uses of memory, which last until its group is waited for.
fn note_accesses<'p>(
    issue: Issue<'p>,
    product: &Product,
    sites: &[Site<'p>; 3],
    cores: &[CoreId],
    cx: &mut Context<'_, 'p>,
) {
    let (Issue { role, step, .. }, counter) = (issue, product.family.counter());
    if !cx.threads.checks {
        return cores.iter().for_each(|&core| cx.occupy_block(core, role, step, None));
    }
    if product.family == Family::Wgmma && !cx.threads.lane(role).products.is_fenced {
        let warning =
            Diagnostic::warning("missing_wgmma_fence", "its first `wgmma` has no `wgmma_fence` before it");
        let warning = warning.with("fix", "put a `wgmma_fence` before it");
        cx.threads.report(role, step, step, warning, &mut cx.env.diagnostics);
    }
    let groups = cx.threads.counter(role, counter);
    let [_, epoch] = groups.events(groups.sealed + 1);
    let guard = Guard::Group { counter, group: epoch.count };
    for &core in cores {
        for (site, mode) in sites.iter().zip([Mode::Read, Mode::Read, Mode::Write]) {
            let site = &cx.threads.blocks[core.block].counterpart(core.part, site);
            cx.access(role, NewAccess { issue, site, mode, epoch, guard });
        }
        cx.occupy_block(core, role, step, Some((epoch, guard)));
    }
}

/// Takes a `wgmma_commit`.
fn commit(role: ThreadId, cx: &mut Context) {
    cx.threads.counter(role, WGMMA_GROUPS).sealed += 1;
    let products = &mut cx.threads.lane(role).products;
    products.groups.extend(products.last);
    while let Some(oldest) = cx.threads.lane(role).products.groups.front().copied()
        && cx.threads.product_end(role, oldest) < cx.env.clock.now
    {
        cx.threads.lane(role).products.groups.pop_front();
    }
}

/// Takes a `wgmma_wait`.
fn wait<'p>(role: ThreadId, pending: u32, step: &'p CompiledStep, cx: &mut Context<'_, 'p>) {
    let (threads, now) = (&mut *cx.threads, cx.env.clock.now);
    if threads.checks {
        let groups = threads.counter(role, WGMMA_GROUPS);
        let [_, done] = groups.events(groups.sealed.saturating_sub(pending));
        threads[role].clock.raise(done);
    }
    let groups = &mut threads.lane(role).products.groups;
    let awaited = groups.len().saturating_sub(pending as usize);
    let Some(ticket) = groups.drain(..awaited).next_back() else { return };
    let end = threads.product_end(role, ticket);
    // Even a group that ends at this instant is waited for, since its result may still be due.
    if end >= now {
        threads.block_on(role, Wait::Products, step, now);
        threads.schedule(end, Event::Product(role, ticket));
    }
}
