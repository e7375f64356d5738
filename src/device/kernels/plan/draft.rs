//! Making a plan: walking each role's code, and turning the orders that it gives into nodes.
//!
//! Every function here that returns nothing gives up the plan, and leaves the block to threads.

use rustc_hash::FxHashMap;

use super::graph::{Action, Graph, Node, NodeId, Strand};
use super::{Neighbour, Plan, PlannedCopy, PlannedTarget, PlannedWait};
use crate::context::Env;
use crate::device::kernels::block::Block;
use crate::device::kernels::compute::{self, Streaming};
use crate::device::kernels::issuer::Issuer;
use crate::device::kernels::order::{BATCH, CopyJob, Job, Price};
use crate::device::kernels::thread::{Scale, Wait};
use crate::device::kernels::{copy, fifo, flag, usage};
use crate::device::memory::{self, Split};
use crate::engine::Time;
use crate::model::Space;
use crate::trace::KernelUse;
use crate::workload::body::{CompiledStep, Completion, Operation, Pipe, Role};

/// A plan is held whole, so a block with more steps than this runs as threads.
const MAX_STEPS: u64 = 1 << 15;

/// The plan of a block, unless it would fail or hang, or its times hang on the order of events at one instant.
pub(super) fn plan<'p>(block: &Block<'p>, env: &mut Env<'p>) -> Option<Plan<'p>> {
    let mut draft = Draft {
        block,
        env,
        strands: Default::default(),
        flags: FxHashMap::default(),
        copies: Vec::new(),
        region_sizes: Vec::new(),
        waits: Vec::new(),
        used: KernelUse::default(),
        steps: 0,
        part: 0,
        role: None,
    };
    for part in block.body.parts.iter() {
        draft.add_core(part)?;
    }
    draft.finish()
}

struct Draft<'a, 'p> {
    block: &'a Block<'p>,
    env: &'a mut Env<'p>,
    strands: [StrandDraft; Strand::COUNT],
    /// By core and number.
    flags: FxHashMap<(usize, usize), FlagDraft>,
    copies: Vec<PlannedCopy>,
    region_sizes: Vec<u64>,
    waits: Vec<PlannedWait<'p>>,
    used: KernelUse,
    steps: u64,
    /// The core whose role is being walked, and that role.
    part: usize,
    role: Option<&'p Role>,
}

#[derive(Default)]
struct StrandDraft {
    strand: Strand,
    nodes: Vec<Node>,
    /// Whether anything depends on when the last node is over, so that no more can be added to it.
    is_sealed: bool,
    orders: u64,
    /// The role's node at which it gave the latest of those.
    issued: u32,
    /// The node after which the pipe begins on its latest batch, and whether that batch has any work.
    batch_start: NodeId,
    batch_has_work: bool,
    last_order: LastOrder,
    last_copy: Option<NodeId>,
}

/// As much of a pipe's last order as the next one needs.
#[derive(Clone, Copy, Default)]
enum LastOrder {
    #[default]
    Other,
    /// An instruction, which saves this much time if another is queued when it starts. Once the role may have
    /// paused, it is no longer sure that the next will be.
    Instruction { saving: Time, is_sure: bool },
    /// The store with this number.
    Store(usize),
}

/// The nodes that set a flag, and those that wait for it. The nth wait takes the nth set.
#[derive(Default)]
struct FlagDraft {
    sets: Vec<NodeId>,
    waits: Vec<NodeId>,
}

impl StrandDraft {
    /// The last node so far, which from then on stays as it is.
    fn now(&mut self) -> NodeId {
        self.is_sealed = true;
        NodeId { strand: self.strand, position: self.nodes.len() as u32 - 1 }
    }

    fn wait_for(&mut self, awaited: NodeId) {
        self.nodes.push(Node { awaited, counted_in: 0, action: Action::Take(Time::ZERO) });
        self.is_sealed = false;
    }

    /// Adds an action to the last node if that can take it, and otherwise in a node of its own.
    fn act(&mut self, action: Action) {
        let last = self.nodes.last_mut().filter(|_| !self.is_sealed).map(|last| &mut last.action);
        match (last, action) {
            (Some(Action::Take(before)), Action::Take(time)) => *before += time,
            (Some(last @ Action::Take(Time::ZERO)), _) => *last = action,
            _ => self.nodes.push(Node {
                awaited: NodeId { strand: self.strand, position: 0 },
                counted_in: 0,
                action,
            }),
        }
        self.is_sealed = false;
    }
}

impl<'p> Draft<'_, 'p> {
    /// A strand of the core in hand. It gets its first node when it is first named.
    fn strand(&mut self, pipe: Pipe) -> &mut StrandDraft {
        let strand = Strand::of(self.part, pipe);
        let draft = &mut self.strands[strand.index()];
        if draft.nodes.is_empty() {
            draft.strand = strand;
            draft.wait_for(NodeId { strand, position: 0 });
            draft.batch_start = draft.now();
        }
        draft
    }

    fn add_core(&mut self, part: usize) -> Option<()> {
        let (block, program, model) = (self.block, self.env.program, self.env.model);
        self.part = part;
        if let Some(lane) = &mut super::only_lane(block, part) {
            self.role = Some(lane.role);
            while let Some(step) = lane.walker.next(&lane.role.code).ok()? {
                self.steps += 1;
                (self.steps <= MAX_STEPS).then_some(())?;
                self.add_step(step, &mut Issuer { program, model, block, part, lane })?;
            }
        }
        self.drain(&Pipe::ALL);
        self.strand(Pipe::Scalar).act(Action::End);
        Some(())
    }

    fn add_step(&mut self, step: &'p CompiledStep, issuer: &mut Issuer<'_, 'p>) -> Option<()> {
        let part = self.part;
        match &step.operation {
            Operation::Copy(copy) => {
                let Completion::InOrder(pipe) = copy.completion else { return None };
                let sites = copy::sites(issuer, copy, step).ok()?;
                let job = copy::local_move(&sites, issuer.model, &mut self.env.meter)
                    .unwrap_or_else(|| Job::Copy(CopyJob::new(sites[0], sites[1], copy.atomic, Time::ZERO)));
                self.give(pipe, [job], step)
            }
            Operation::Work(work) => {
                let (job, flops) = compute::job(issuer, work, step, false).ok()?;
                self.used.flops += flops;
                self.give(work.pipe, [Job::Compute(job)], step)
            }
            Operation::SetFlag(flag, pipe) => {
                self.give(*pipe, [Job::Set { part, number: flag.number(issuer.variables()).ok()? }], step)
            }
            Operation::WaitFlag(flag, pipe) => {
                self.give(*pipe, [Job::Wait { part, number: flag.number(issuer.variables()).ok()? }], step)
            }
            Operation::Push(fifo, from) => {
                let (pipe, jobs) = fifo::push(issuer, *fifo, from, step, Time::ZERO).ok()?;
                self.give(pipe, jobs, step)
            }
            Operation::Pop(fifo, to) => {
                let (pipe, jobs) = fifo::pop(issuer, *fifo, to, step, Time::ZERO).ok()?;
                self.give(pipe, jobs, step)
            }
            Operation::Free(fifo) => {
                let (pipe, jobs) = fifo::free(issuer, *fifo).ok()?;
                self.give(pipe, jobs, step)
            }
            Operation::PipeBarrier(pipe) => {
                self.drain(pipe.as_ref().map_or(&Pipe::ALL, std::slice::from_ref));
                Some(())
            }
            _ => None,
        }
    }

    /// Has the role wait until these pipes are done.
    fn drain(&mut self, pipes: &[Pipe]) {
        for &pipe in pipes.iter().filter(|&&pipe| pipe != Pipe::Scalar) {
            let draft = &mut self.strands[Strand::of(self.part, pipe).index()];
            if draft.orders > 0 {
                // What the role orders next comes too late to follow on.
                draft.last_order = LastOrder::Other;
                let done = draft.now();
                self.strand(Pipe::Scalar).wait_for(done);
            }
        }
        self.pause_role(None);
    }

    /// Notes that the role may pause here. A pipe that is not `still_behind` may or may not have started its last
    /// instruction by the time of the role's next order.
    fn pause_role(&mut self, still_behind: Option<Pipe>) {
        for pipe in Pipe::ALL.into_iter().filter(|&pipe| Some(pipe) != still_behind) {
            if let LastOrder::Instruction { is_sure, .. } =
                &mut self.strands[Strand::of(self.part, pipe).index()].last_order
            {
                *is_sure = false;
            }
        }
    }

    /// Gives a pipe the jobs of one step.
    fn give(
        &mut self,
        pipe: Pipe,
        jobs: impl IntoIterator<Item = Job<'p>>,
        step: &'p CompiledStep,
    ) -> Option<()> {
        let mut earlier_batch = None;
        for job in jobs {
            if pipe == Pipe::Scalar {
                self.add_own_job(job, step)?;
                continue;
            }
            let issued = self.strand(Pipe::Scalar).now();
            let draft = self.strand(pipe);
            if draft.orders > 0 && draft.orders.is_multiple_of(BATCH) {
                let start = draft.now();
                let has_work = std::mem::take(&mut draft.batch_has_work);
                earlier_batch = Some((std::mem::replace(&mut draft.batch_start, start), has_work));
            }
            draft.orders += 1;
            draft.batch_has_work |= !matches!(job, Job::Set { .. } | Job::Wait { .. });
            self.add_job(pipe, job, issued, step)?;
        }
        if let Some((start, has_work)) = earlier_batch {
            self.strand(Pipe::Scalar).wait_for(start);
            self.pause_role(has_work.then_some(pipe));
        }
        Some(())
    }

    /// Adds a job that the role does itself.
    fn add_own_job(&mut self, job: Job<'p>, step: &'p CompiledStep) -> Option<()> {
        match job {
            Job::Set { part, number } => return self.set(Pipe::Scalar, part, number),
            Job::Wait { part, number } => self.wait(Pipe::Scalar, part, number, step)?,
            Job::Compute(job) => {
                let Price::Time(time) = job.price else { return None };
                let time = self.scale().takes(time);
                self.strand(Pipe::Scalar).act(Action::Take(time));
            }
            _ => return None,
        }
        self.pause_role(None);
        Some(())
    }

    /// Adds a pipe's job, which the role gives once its node `issued` is over.
    fn add_job(&mut self, pipe: Pipe, job: Job<'p>, issued: NodeId, step: &'p CompiledStep) -> Option<()> {
        let (scale, model) = (self.scale(), self.env.model);
        let draft = self.strand(pipe);
        let last_order = std::mem::take(&mut draft.last_order);
        let mut follows_on = false;
        if let (Job::Compute(_), LastOrder::Instruction { saving, is_sure }) = (&job, last_order) {
            is_sure.then_some(())?;
            follows_on = true;
            let Action::Take(time) = &mut draft.nodes.last_mut()?.action else { return None };
            *time = *time - saving;
        }
        if std::mem::replace(&mut draft.issued, issued.position) != issued.position {
            draft.wait_for(issued);
        }
        match job {
            Job::Move(time) => draft.act(Action::Take(scale.takes(time))),
            Job::Compute(job) => {
                let times = |runs_on| job.price.times(Streaming { follows_on, runs_on }, scale, model);
                let ([held, alone], [_, running_on]) = (times(false), times(true));
                draft.act(Action::Take(alone));
                draft.last_order = LastOrder::Instruction { saving: alone - running_on, is_sure: true };
                job.price.count(held, &mut self.used, &mut self.env.meter);
            }
            Job::Copy(job) => self.add_copy(pipe, &job, last_order, issued)?,
            Job::Set { part, number } => self.set(pipe, part, number)?,
            Job::Wait { part, number } => self.wait(pipe, part, number, step)?,
            Job::Transfer(_) => return None,
        }
        Some(())
    }

    fn add_copy(&mut self, pipe: Pipe, job: &CopyJob, last_order: LastOrder, issued: NodeId) -> Option<()> {
        let (global, is_store, number) = (job.global()?, job.to.space == Space::Gm, self.copies.len());
        let mut target = PlannedTarget::Slot { nth: self.strand(pipe).orders as u32 };
        if global.is_tensor() {
            target = PlannedTarget::Region(self.region_sizes.len() as u32);
            self.region_sizes.push(job.bytes());
        }
        if let (LastOrder::Store(earlier), true) = (last_order, is_store) {
            self.copies[earlier].neighbour = Neighbour::Next(issued);
        }
        let draft = self.strand(pipe);
        draft.act(Action::Copy(number));
        draft.last_order = if is_store { LastOrder::Store(number) } else { LastOrder::Other };
        let own = draft.now();
        let previous = draft.last_copy.replace(own).filter(|_| !is_store);
        let (path, size) =
            (copy::path(job.from.space, job.to.space, self.env.model, &mut self.env.meter), job.bytes());
        self.copies.push(PlannedCopy {
            target,
            size,
            path,
            on_path: self.scale().takes(path.time(size)),
            is_load: job.from.space == Space::Gm,
            is_store,
            neighbour: previous.map_or(Neighbour::None, |copy| Neighbour::Previous { copy, issued }),
        });
        Some(())
    }

    fn set(&mut self, pipe: Pipe, part: usize, number: usize) -> Option<()> {
        let set = self.strand(pipe).now();
        push_of_one_strand(&mut self.flags.entry((part, number)).or_default().sets, set)
    }

    /// Adds a node whose `awaited` is filled in once all the sets are known.
    fn wait(&mut self, pipe: Pipe, part: usize, number: usize, step: &CompiledStep) -> Option<()> {
        let known = self.waits.iter().position(|wait| wait.place == step.place && wait.pipe == pipe);
        let counted_in = 1 + known.unwrap_or_else(|| {
            let role = self.role.filter(|_| pipe == Pipe::Scalar);
            self.waits.push(PlannedWait { place: step.place, pipe, role, wait: Wait::Flag { part, number } });
            self.waits.len() - 1
        });
        let nth = self.flags.entry((part, number)).or_default().waits.len() as u32;
        let action = match flag::is_of_fifo(self.block.body, number) {
            true => Action::Wake(fifo::signal(part, number, nth)),
            false => Action::Take(Time::ZERO),
        };
        let draft = self.strand(pipe);
        let (strand, position) = (draft.strand, draft.nodes.len() as u32);
        draft.nodes.push(Node {
            awaited: NodeId { strand, position: 0 },
            counted_in: counted_in.try_into().ok()?,
            action,
        });
        draft.is_sealed = false;
        push_of_one_strand(&mut self.flags.get_mut(&(part, number))?.waits, NodeId { strand, position })
    }

    fn scale(&self) -> Scale {
        Scale(self.block.body.scale)
    }

    /// Lets the copies of a FIFO's slots be worked out ahead, like instructions.
    fn take_events_off_slots(&mut self) {
        let scale = self.scale();
        for node in self.strands.iter_mut().flat_map(|draft| &mut draft.nodes) {
            let Action::Copy(number) = node.action else { continue };
            let PlannedCopy { target, size, on_path, is_load, ref neighbour, .. } = self.copies[number];
            // Only the clock can tell whether the role gives the next store in time. And what follows a copy that
            // takes no time has its turn after that copy's event.
            if matches!(target, PlannedTarget::Slot { .. })
                && !matches!(neighbour, Neighbour::Next(_))
                && on_path > Time::ZERO
            {
                node.action = Action::SlotCopy(number);
                let bytes = scale.moves(size);
                usage::count_copy(&mut self.used, is_load, bytes, on_path, Split { hit: bytes, missed: 0 });
            }
        }
    }

    fn finish(mut self) -> Option<Plan<'p>> {
        for (&(_, number), FlagDraft { sets, waits }) in &self.flags {
            let starts_set =
                self.block.body.flags.iter().any(|flag| flag.set && flag.row.numbers().contains(&number));
            for (nth, wait) in waits.iter().skip(starts_set.into()).enumerate() {
                self.strands[wait.strand.index()].nodes[wait.position as usize].awaited = *sets.get(nth)?;
            }
        }
        if memory::slots_share_nothing(self.env.model) {
            self.take_events_off_slots();
        }
        let strands = self.strands.iter().filter(|draft| !draft.nodes.is_empty());
        let graph = Graph::new(strands.map(|draft| (draft.strand, &draft.nodes[..])))?;
        let Draft { copies, region_sizes, waits, used, steps, .. } = self;
        (waits.is_empty() || graph.finishes(waits.len())).then_some(Plan {
            graph,
            copies,
            region_sizes,
            waits,
            used,
            steps,
        })
    }
}

/// Adds a set or a wait to a flag's others. Those of two strands would come in an order that depends on timing.
fn push_of_one_strand(nodes: &mut Vec<NodeId>, node: NodeId) -> Option<()> {
    nodes.push(node);
    (nodes[0].strand == node.strand).then_some(())
}
