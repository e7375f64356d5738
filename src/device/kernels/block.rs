//! Running blocks, from their launch on a core to their end there.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::clock::VectorClock;
use super::ids::{BlockId, CoreId, ThreadId};
use super::site::{LOCAL, Site};
use super::turns::{Demand, Ticket, Turns};
use super::usage::{KernelIndex, Presence, Usage};
use crate::context::commands::{Launch, Token};
use crate::engine::Time;
use crate::engine::slab::Slab;
use crate::model::{Model, Space};
use crate::trace::{Interval, KernelUse};
use crate::workload::body::{Base, Body, Call, Operand, Pipe, Seat};
use crate::workload::{Program, TaskId, View};

/// The blocks that have been launched and have not ended, on all ranks.
#[derive(Default)]
pub(super) struct Blocks<'p> {
    running: Slab<BlockId, Block<'p>>,
    /// By rank and task, from a task's first launch to its last end.
    tasks: FxHashMap<(u32, TaskId), TaskProgress>,
    launches: u64,
    /// The cores that have had a block, and where each is among them by its rank and number.
    shared: Vec<SharedCore>,
    shared_index: FxHashMap<(u32, u32), usize>,
    pub usage: Usage<'p>,
}

struct TaskProgress {
    blocks_left: u32,
    /// The blocks of a `mix` kernel that still wait for some of their cores, by number.
    partly_launched: FxHashMap<u32, BlockId>,
    /// The launched blocks of each cluster that still waits for others, and the latest of their starts.
    gathering: FxHashMap<u32, (SmallVec<[BlockId; 2]>, Time)>,
}

pub(super) struct Block<'p> {
    pub rank: u32,
    pub task: TaskId,
    pub number: u32,
    pub body: &'p Body,
    pub kernel: KernelIndex,
    pub call: Arc<Call>,
    /// The block's position among all launches.
    pub serial: u64,
    /// By part. A kernel on one core uses the part that its body names.
    pub cores: [Core; 3],
    pub threads: SmallVec<[ThreadId; 8]>,
    /// The blocks of its cluster by rank, itself included. It is empty until all of them have been launched.
    pub peers: SmallVec<[BlockId; 2]>,
    /// On how many of its cores it has been launched, has started, and has ended.
    launched: u32,
    started: u32,
    ended: u32,
}

/// The parts of an SM that compute, which all its roles share.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Vector,
    Matrix,
    SpecialFunction,
}

/// What all the blocks on one core share.
#[derive(Default)]
pub(super) struct SharedCore {
    /// When each path of an SM is next free: in, out and within.
    pub ports: [Time; 3],
    /// When each [`Unit`] is next free.
    pub units: [Time; 3],
    pub turns: Turns,
    presence: Presence,
}

impl SharedCore {
    /// Gives an instruction the next turn on a unit. Returns when it starts, and how much of its `clash` it loses
    /// to the products that run meanwhile. The tensor cores lose as much.
    pub fn reserve(&mut self, unit: Unit, now: Time, busy: Time, clash: Time) -> (Time, Time) {
        let start = now.max(self.units[unit as usize]);
        let products_end = &mut self.units[Unit::Matrix as usize];
        let mut lost = Time::ZERO;
        if clash > Time::ZERO && *products_end > start {
            lost = clash.scaled((*products_end - start).share_of(busy).min(1.0));
            *products_end += lost;
            self.turns.stall(start, lost);
        }
        self.units[unit as usize] = start + busy + lost;
        (start, lost)
    }

    /// Gives the tensor cores a product. Also returns the stretch by which it lengthens their work.
    pub fn multiply(&mut self, demand: Demand, now: Time) -> (Ticket, Interval) {
        let free = self.units[Unit::Matrix as usize];
        let start = free.max(demand.ready);
        let time = Interval { start, end: start + demand.busy };
        self.units[Unit::Matrix as usize] = time.end;
        (self.turns.add(demand, free, now), time)
    }
}

/// One core's share of a block.
#[derive(Default)]
pub(super) struct Core {
    pub index: u32,
    pub token: Token,
    /// The number of unfinished roles, pipes with work, and copies in flight. At zero, the kernel has ended.
    pub active: u32,
    pub pipes: [Option<ThreadId>; Pipe::ALL.len()],
    /// The core itself, as an index into [`Blocks::shared`].
    shared: usize,
    start: Time,
    /// The events that its finished roles are sure to have followed.
    pub known: VectorClock,
}

impl<'p> Block<'p> {
    /// The block's rank and task.
    pub fn owner(&self) -> (u32, TaskId) {
        (self.rank, self.task)
    }

    /// Whether it has been launched on all of its cores.
    pub fn is_launched(&self) -> bool {
        self.launched == self.body.parts.count()
    }

    /// Whether it has started on any of its cores.
    pub fn has_started(&self) -> bool {
        self.started > 0
    }

    pub fn has_ended(&self) -> bool {
        self.ended == self.body.parts.count()
    }

    #[inline]
    pub fn seat(&self) -> Seat {
        self.body.seat(self.number)
    }

    /// Each of the body's buffers, on each of the block's cores.
    pub fn buffers(&self) -> impl Iterator<Item = Site<'p>> {
        let on_core = move |part| self.body.buffers.iter().map(move |buffer| self.local(part, buffer.view));
        self.body.parts.iter().flat_map(on_core)
    }

    /// A region of the body's buffer `view.buffer`, on the core `part`.
    #[inline(always)]
    pub fn local(&self, part: usize, mut view: View) -> Site<'p> {
        let buffer = &self.body.buffers[view.buffer as usize];
        let owner = if buffer.space == Space::Gm { 0 } else { part as u64 };
        view.buffer |= LOCAL | self.serial << 12 | owner << 10;
        Site { rank: self.rank, space: buffer.space, name: &buffer.name, view }
    }

    /// All of an operand's tensor or buffer, as a role on the core `part` sees it.
    #[inline(always)]
    pub fn whole(&self, part: usize, operand: &Operand, program: &'p Program) -> Site<'p> {
        match operand.base {
            Base::Buffer(index) => self.local(part, self.body.buffers[index].view),
            Base::Argument(index) => {
                let (name, view) = self.call.args[index];
                Site { rank: self.rank, space: Space::Gm, name: program.symbol(name), view }
            }
        }
    }

    /// The same region as `site`, which is in a buffer of any block of the cluster, in this block.
    pub fn counterpart(&self, part: usize, site: &Site) -> Site<'p> {
        let mut view = site.view;
        view.buffer = site.buffer_index() as u64;
        self.local(part, view)
    }
}

impl<'p> Blocks<'p> {
    /// Puts a block on one of its cores.
    pub fn launch(&mut self, launch: Launch, token: Token, program: &'p Program, model: &Model) -> CoreId {
        let Launch { rank, core, task, block: number, call, .. } = launch;
        let body = &program.bodies[call.body as usize];
        let part = if body.parts.count() == 1 { body.parts.0.trailing_zeros() as usize } else { launch.part };
        self.launches += 1;
        let progress = self.tasks.entry((rank, task)).or_insert_with(|| TaskProgress {
            blocks_left: call.blocks,
            partly_launched: FxHashMap::default(),
            gathering: FxHashMap::default(),
        });
        let id = progress.partly_launched.remove(&number).unwrap_or_else(|| {
            self.running.insert(Block {
                rank,
                task,
                number,
                body,
                kernel: self.usage.launch(body, model),
                call,
                serial: self.launches,
                cores: Default::default(),
                threads: SmallVec::new(),
                peers: SmallVec::new(),
                launched: 0,
                started: 0,
                ended: 0,
            })
        });
        let block = &mut self.running[id];
        block.cores[part].index = core;
        block.cores[part].token = token;
        block.cores[part].shared = *self.shared_index.entry((rank, core)).or_insert_with(|| {
            self.shared.push(SharedCore::default());
            self.shared.len() - 1
        });
        block.launched += 1;
        if !block.is_launched() {
            progress.partly_launched.insert(number, id);
        }
        CoreId { block: id, part }
    }

    /// Adds a launched block to its cluster. Once all its blocks are there, returns when they start together.
    pub fn gather(&mut self, id: BlockId, start: Time) -> Option<Time> {
        let block = &mut self.running[id];
        let (size, number) = (block.body.cluster, block.number / block.body.cluster);
        if size == 1 {
            block.peers = smallvec![id];
            return Some(start);
        }
        let gathering =
            &mut self.tasks.get_mut(&block.owner()).expect("a running block has its task").gathering;
        let (launched, latest) = gathering.entry(number).or_default();
        launched.push(id);
        *latest = start.max(*latest);
        if launched.len() < size as usize {
            return None;
        }
        let (mut peers, start) = gathering.remove(&number)?;
        peers.sort_unstable_by_key(|&peer| self.running[peer].number);
        peers.iter().for_each(|&peer| self.running[peer].peers = peers.clone());
        Some(start)
    }

    /// Takes out a block that has ended on all its cores. Also returns whether it was its task's last.
    pub fn remove(&mut self, id: BlockId) -> (Block<'p>, bool) {
        let block = self.running.remove(id).expect("a block ends once");
        let progress = self.tasks.get_mut(&block.owner()).expect("a running block has its task");
        progress.blocks_left -= 1;
        let is_last = progress.blocks_left == 0;
        if is_last {
            self.tasks.remove(&block.owner());
        }
        (block, is_last)
    }

    #[inline]
    pub fn core(&mut self, core: CoreId) -> &mut Core {
        &mut self.running[core.block].cores[core.part]
    }

    /// What a block shares with the others on its core.
    #[inline]
    pub fn shared(&mut self, core: CoreId) -> &mut SharedCore {
        &mut self.shared[self.running[core.block].cores[core.part].shared]
    }

    /// Notes that a block starts on a core.
    pub fn enter(&mut self, core: CoreId, now: Time) {
        let block = &mut self.running[core.block];
        block.started += 1;
        block.cores[core.part].start = now;
        let presence = &mut self.shared[block.cores[core.part].shared].presence;
        self.usage.start(block.kernel, block.rank, presence, now);
    }

    /// Notes that it has ended there.
    pub fn leave(&mut self, core: CoreId, now: Time) {
        let block = &mut self.running[core.block];
        block.ended += 1;
        let Core { shared, start, .. } = block.cores[core.part];
        self.usage.end(block.kernel, block.rank, &mut self.shared[shared].presence, start, now);
    }

    /// The totals of a block's kernel.
    #[inline]
    pub fn used(&mut self, block: BlockId) -> &mut KernelUse {
        self.usage.of(self.running[block].kernel)
    }

    pub fn all(&self) -> impl Iterator<Item = &Block<'p>> {
        self.running.values()
    }

    /// How many of a running task's blocks have not been launched on all of their cores.
    pub fn unlaunched(&self, task: (u32, TaskId)) -> u32 {
        let launched = self.all().filter(|block| block.owner() == task && block.is_launched());
        self.tasks[&task].blocks_left - launched.count() as u32
    }

    pub fn launches(&self) -> u64 {
        self.launches
    }
}

impl<'p> Index<BlockId> for Blocks<'p> {
    type Output = Block<'p>;

    #[inline]
    fn index(&self, id: BlockId) -> &Block<'p> {
        &self.running[id]
    }
}

impl IndexMut<BlockId> for Blocks<'_> {
    fn index_mut(&mut self, id: BlockId) -> &mut Self::Output {
        &mut self.running[id]
    }
}
