//! Running a block from a plan, which identical blocks share, and not as threads.
//!
//! Most Ascend kernels only give their pipes work, and order it with flags, FIFOs and pipe barriers. What such a
//! body does cannot depend on when it does it. So its code is walked once, into a *plan*: for each pipe, a list of
//! times to take and of other pipes' progress to wait for. A block then works out its times from that list as far
//! ahead as they are known, and has events only for the copies that share the memory with other blocks.
//!
//! A plan gives exactly the times that threads would, and a property test holds it to that. A block runs as threads
//! wherever a plan might not: if it would fail or hang, or if the run needs more of it than times.

mod draft;
mod graph;
mod inputs;
mod library;
mod regions;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use super::block::{Block, Blocks};
use super::flight::Departure;
use super::ids::{BlockId, CoreId};
use super::thread::{RoleLane, Scale, Wait};
use super::threads::Threads;
use super::{copy, fifo, usage};
use crate::context::Env;
use crate::device::memory::{self, Access, Target};
use crate::device::uncore::Uncore;
use crate::engine::Time;
use crate::engine::slab::SideTable;
use crate::io::SourceSpan;
use crate::model::{Model, Rate};
use crate::trace::KernelUse;
use crate::workload::Program;
use crate::workload::body::{Pipe, Role};
use graph::{Graph, NodeId, Progress, Strand, Surroundings, Times};
use inputs::Inputs;
use library::Library;
use regions::Regions;

/// While the blocks that follow plans take about this many bytes, further ones run as threads, which take few.
const MAX_FOLLOWING_BYTES: usize = 64 << 20;

/// What a block does, apart from where in its tensors it does it.
struct Plan<'p> {
    graph: Graph,
    copies: Vec<PlannedCopy>,
    /// The bytes of each of those that copy a tensor.
    region_sizes: Vec<u64>,
    /// The steps that wait for a flag. A node's `counted_in` is a position here, plus one.
    waits: Vec<PlannedWait<'p>>,
    /// What it does with the chip, apart from the copies that need events.
    used: KernelUse,
    /// How many steps its roles take.
    steps: u64,
}

impl Plan<'_> {
    /// About how much memory it takes.
    fn bytes(&self) -> usize {
        self.graph.bytes() + size_of_val(&self.copies[..]) + size_of_val(&self.region_sizes[..])
    }
}

/// A copy to or from global memory.
struct PlannedCopy {
    target: PlannedTarget,
    size: u64,
    path: Rate,
    on_path: Time,
    is_load: bool,
    is_store: bool,
    neighbour: Neighbour,
}

#[derive(Clone, Copy)]
enum PlannedTarget {
    /// A position in a block's regions.
    Region(u32),
    /// A FIFO's slot, which the pipe's `nth` order copies.
    Slot { nth: u32 },
}

/// The neighbour on a copy's pipe that may spare it its latency, if the two follow one another without a pause.
enum Neighbour {
    None,
    /// The pipe's last copy, which ends with that node. The role takes the step of this one at `issued`.
    Previous {
        copy: NodeId,
        issued: NodeId,
    },
    /// The pipe's next order, which is a store too, and which the role gives at that node.
    Next(NodeId),
}

impl Neighbour {
    /// Whether it hides the latency of a copy that starts at `start`.
    #[inline]
    fn hides_latency(&self, start: Time, times: Times) -> bool {
        match *self {
            Neighbour::None => false,
            Neighbour::Previous { copy, issued } => copy::follows_on(times.of(issued), times.of(copy), start),
            Neighbour::Next(issued) => times.of(issued) <= start,
        }
    }
}

struct PlannedWait<'p> {
    place: SourceSpan,
    pipe: Pipe,
    /// The role, if it waits itself.
    role: Option<&'p Role>,
    wait: Wait,
}

/// A block that follows a plan.
struct Follower<'p> {
    plan: Rc<Plan<'p>>,
    regions: Regions,
    progress: Box<Progress>,
    serial: u64,
    scale: Scale,
}

pub(super) struct Plans<'p> {
    /// By body: what its plans depend on, unless it is not plannable.
    inputs: Vec<Option<Inputs>>,
    library: Library<'p>,
    followers: SideTable<BlockId, Follower<'p>>,
    /// The sum of their [`Follower::bytes`].
    following_bytes: usize,
    /// The progress of blocks that have ended. New blocks take over its memory.
    #[expect(clippy::vec_box, reason = "it is large, and moves between here and a follower")]
    spare: Vec<Box<Progress>>,
}

impl<'p> Plans<'p> {
    pub fn new(program: &Program, model: &Model) -> Plans<'p> {
        Plans {
            inputs: program.bodies.iter().map(|body| Inputs::of(body, model)).collect(),
            library: Library::new(program.bodies.len()),
            following_bytes: 0,
            followers: SideTable::default(),
            spare: Vec::new(),
        }
    }

    /// Whether a block's body is of the kind that has plans, whether or not this block follows one.
    pub fn is_plannable(&self, block: &Block) -> bool {
        self.inputs[block.call.body as usize].is_some()
    }

    #[inline]
    pub fn is_following(&self, block: BlockId) -> bool {
        self.followers.contains(block)
    }

    /// Gives a plan to a block that is about to start, if it can have one. Returns how many steps its roles take.
    pub fn adopt(&mut self, id: BlockId, block: &Block<'p>, env: &mut Env<'p>) -> Option<u64> {
        // A block that still lacks a core may never get it, and only threads can explain that hang.
        let inputs = self.inputs[block.call.body as usize].as_ref().filter(|_| block.is_launched())?;
        if self.following_bytes > MAX_FOLLOWING_BYTES {
            return None;
        }
        let (plan, regions) = self.library.get(block, inputs, env)?;
        let (steps, progress) = (plan.steps, self.spare.pop().unwrap_or_default());
        let mut follower =
            Follower { plan, regions, progress, serial: block.serial, scale: Scale(block.body.scale) };
        follower.progress.restart(&follower.plan.graph, follower.plan.waits.len());
        self.following_bytes += follower.bytes();
        self.followers.insert(id, follower);
        Some(steps)
    }

    /// Starts a follower on one of its cores.
    pub fn start(&mut self, core: CoreId, threads: &mut Threads, env: &mut Env) {
        let follower = &mut self.followers[core.block];
        follower.progress.start(&follower.plan.graph, core.part, env.clock.now);
        follower.advance(core.block, threads, env);
    }

    /// Gives the memory the copy that a follower's pipe has reached.
    #[inline]
    pub fn depart(
        &self,
        core: CoreId,
        pipe: Pipe,
        threads: &mut Threads,
        uncore: &mut Uncore,
        env: &mut Env,
    ) -> Departure {
        let (Follower { plan, regions, progress, serial, scale }, now) =
            (&self.followers[core.block], env.clock.now);
        let &PlannedCopy { target, size, path, on_path, is_load, is_store, ref neighbour } =
            &plan.copies[progress.copy_of(&plan.graph, Strand::of(core.part, pipe))];
        let block = &threads.blocks[core.block];
        let region;
        let target = match target {
            PlannedTarget::Region(position) => {
                let (argument, inset) = &regions[position as usize];
                region = block.call.args[*argument].1.narrowed_to(inset);
                Target::Tensor(&region)
            }
            PlannedTarget::Slot { nth } => {
                Target::Slot(fifo::slot_occasion(*serial, core.part, pipe, nth.into()))
            }
        };
        let (rank, index, kernel, bytes) =
            (block.rank, block.cores[core.part].index, block.kernel, scale.moves(size));
        let access = Access { target, size, bytes, core: index, path, is_store };
        let memory = &mut uncore.memories[rank as usize];
        let service = memory.serve(access, now, env.model, &mut env.meter, &mut uncore.flows);
        usage::count_copy(threads.blocks.usage.of(kernel), is_load, bytes, on_path, service.split);
        let is_hidden = neighbour.hides_latency(now, progress.times(&plan.graph));
        let latency = if is_hidden { Time::ZERO } else { scale.takes(service.latency) };
        Departure::new((rank, index), service, is_store, latency, on_path, now)
    }

    /// Goes on with a follower whose pipe's copy has landed.
    #[inline]
    pub fn land(&mut self, core: CoreId, pipe: Pipe, threads: &mut Threads, env: &mut Env) {
        let follower = &mut self.followers[core.block];
        follower.progress.land(Strand::of(core.part, pipe), env.clock.now);
        follower.advance(core.block, threads, env);
    }

    /// Adds up what a block has done, if it has followed a plan.
    pub fn end(&mut self, id: BlockId, blocks: &mut Blocks<'p>) {
        let Some(follower) = self.followers.remove(id) else { return };
        self.following_bytes -= follower.bytes();
        let Block { kernel, body, .. } = blocks[id];
        usage::add_work(blocks.usage.of(kernel), &follower.plan.used);
        for (step, &time) in follower.plan.waits.iter().zip(follower.progress.waited()) {
            if time > Time::ZERO {
                let waiter = || step.wait.waiter(step.role, step.pipe, body);
                blocks.usage.wait((kernel, step.place, step.pipe as u8), time, waiter);
            }
        }
        self.spare.push(follower.progress);
    }
}

/// The lane of the role that runs on one core of a plannable block, if any does.
fn only_lane<'p>(block: &Block<'p>, part: usize) -> Option<RoleLane<'p>> {
    let runs_here = |role: &Role| role.lanes > 0 && role.parts.iter().any(|own| own == part);
    let index = block.body.roles.iter().position(runs_here)?;
    let number = block.body.roles[index].parts.iter().take_while(|&other| other < part).count();
    Some(RoleLane::new(block, index, number as u32))
}

impl Follower<'_> {
    /// About how much memory it holds, were it the only one with its plan.
    fn bytes(&self) -> usize {
        self.plan.bytes() + self.plan.graph.len() * size_of::<Time>() + size_of_val(&self.regions[..])
    }

    /// Works out all the times that are known by now, and schedules the copies and the ends that they lead to.
    fn advance(&mut self, block: BlockId, threads: &mut Threads, env: &mut Env) {
        let Follower { ref plan, ref mut progress, serial, scale, .. } = *self;
        let mut block = Running { plan, block, serial, scale, threads, env };
        progress.advance(&plan.graph, &mut block);
    }
}

/// A follower's graph meets the rest of the run through this.
struct Running<'a, 'p, 't, 'e> {
    plan: &'a Plan<'p>,
    block: BlockId,
    serial: u64,
    scale: Scale,
    threads: &'a mut Threads<'t>,
    env: &'a mut Env<'e>,
}

impl Surroundings for Running<'_, '_, '_, '_> {
    #[inline]
    fn waking(&mut self, signal: u64) -> Time {
        fifo::waking(self.serial, signal, self.scale, self.env)
    }

    #[inline(never)]
    fn slot_copy(&mut self, strand: Strand, copy: usize, start: Time, times: Times) -> Time {
        let PlannedCopy { target, on_path, ref neighbour, .. } = self.plan.copies[copy];
        let PlannedTarget::Slot { nth } = target else { unreachable!("a tensor's copy has events") };
        let occasion = fifo::slot_occasion(self.serial, strand.part(), strand.pipe(), nth.into());
        let latency = memory::slot_latency(occasion, self.env.model, &mut self.env.meter);
        if neighbour.hides_latency(start, times) { on_path } else { on_path + self.scale.takes(latency) }
    }

    #[inline]
    fn reach(&mut self, strand: Strand, at: Time) {
        self.threads.schedule_last(
            at,
            self.serial,
            CoreId { block: self.block, part: strand.part() },
            strand.pipe(),
        );
    }
}
