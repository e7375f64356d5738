//! Running blocks, from their launch on a core to their end there.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::barrier::Barrier;
use super::clock::Clock;
use super::flag::Flag;
use super::hazard::{Debt, History};
use super::meeting::Meeting;
use super::role::Lane;
use super::{BlockId, Event, Launch, Machine, Reply, ThreadId};
use crate::context::Env;
use crate::context::commands::{Completion, Token};
use crate::engine::Time;
use crate::model::Space;
use crate::workload::body::{Base, Body, Call, Operand, Pipe, Reach};
use crate::workload::{Program, ProgramError, TaskId, View};

/// Marks the numbers of buffers, which share a space with those of tensors.
const LOCAL: u64 = 1 << 63;

/// What the blocks of a task share, from its first launch to its last end.
pub(super) struct Task<'p> {
    blocks_left: u32,
    /// Blocks of a `mix` kernel that still wait for some of their cores.
    partly_launched: FxHashMap<u32, BlockId>,
    /// By tensor or buffer.
    pub histories: FxHashMap<u64, History<'p>>,
    /// By reach, and then by block and role where the reach is that narrow.
    pub meetings: Vec<((Reach, u32, usize), Meeting)>,
}

pub(super) struct Block<'p> {
    pub rank: u32,
    pub task: TaskId,
    pub number: u32,
    pub body: &'p Body,
    pub call: Arc<Call>,
    /// Its place among all launches.
    pub serial: u64,
    /// By part. A kernel on one core uses the part that its body names.
    pub cores: [Core<'p>; 3],
    pub threads: SmallVec<[ThreadId; 8]>,
    launched: u32,
    ended: u32,
}

/// One core's share of a block.
#[derive(Default)]
pub(super) struct Core<'p> {
    pub index: u32,
    pub token: Token,
    /// Unfinished roles, pipes with work, and copies in flight. At zero, the kernel has ended.
    pub active: u32,
    pub pipes: [Option<ThreadId>; Pipe::ALL.len()],
    pub flags: Vec<Flag>,
    pub barriers: Vec<Barrier<'p>>,
    /// When each path of an SM is next free: in, out and within.
    pub ports: [Time; 3],
    /// The same for its vector and its matrix unit.
    pub units: [Time; 2],
    /// Copies that someone must wait for before the kernel ends.
    pub debts: Vec<Debt<'p>>,
    /// What its finished roles knew.
    pub known: Clock,
}

/// A region, and where it lies.
#[derive(Clone, Copy)]
pub(super) struct Site<'p> {
    pub rank: u32,
    pub space: Space,
    pub name: &'p str,
    /// Its `buffer` tells it from every other tensor and buffer of the rank.
    pub view: View,
}

impl Site<'_> {
    /// Whether it is part of a tensor, and not of a buffer or a FIFO.
    pub fn is_tensor(&self) -> bool {
        self.view.buffer & LOCAL == 0
    }
}

impl<'p> Block<'p> {
    /// Whether it has been launched on all of its cores.
    pub fn is_launched(&self) -> bool {
        self.launched == self.body.parts.count()
    }

    /// A region of the body's buffer `view.buffer`, on the core `part`.
    #[inline(always)]
    pub fn local(&self, part: usize, mut view: View) -> Site<'p> {
        let buffer = &self.body.buffers[view.buffer as usize];
        let owner = if buffer.space == Space::Gm { 0 } else { part as u64 };
        view.buffer |= LOCAL | self.serial << 12 | owner << 10;
        Site { rank: self.rank, space: buffer.space, name: &buffer.name, view }
    }
}

impl<'p> Machine<'p> {
    /// Starts a block on a core, now or later.
    pub(in crate::device) fn launch(&mut self, launch: Launch, token: Token, program: &'p Program) {
        let Launch { rank, core, task, block: number, call, start, .. } = launch;
        let body = &program.bodies[call.body as usize];
        let part = if body.parts.count() == 1 { body.parts.0.trailing_zeros() as usize } else { launch.part };
        let mut cores: [Core; 3] = Default::default();
        for part in body.parts.iter() {
            cores[part].flags = Flag::all(body);
        }
        let serial = self.next_serial();
        let shared = self.tasks.entry((rank, task)).or_insert_with(|| Task {
            blocks_left: call.blocks,
            partly_launched: FxHashMap::default(),
            histories: FxHashMap::default(),
            meetings: Vec::new(),
        });
        let id = shared.partly_launched.remove(&number).unwrap_or_else(|| {
            let threads = SmallVec::new();
            self.blocks.insert(Block {
                rank,
                task,
                number,
                body,
                call,
                serial,
                cores,
                threads,
                launched: 0,
                ended: 0,
            })
        });
        let block = &mut self.blocks[id];
        block.cores[part].index = core;
        block.cores[part].token = token;
        block.launched += 1;
        if !block.is_launched() {
            shared.partly_launched.insert(number, id);
        }
        self.schedule(start, Event::Start(id, part));
    }

    pub(super) fn start(&mut self, id: BlockId, part: usize, env: &mut Env<'p>) {
        let body = self.blocks[id].body;
        if let Some(tally) = env.recorder.tally.as_mut().filter(|_| body.communicates) {
            tally.communicators.insert((self.blocks[id].rank, self.blocks[id].task));
        }
        let barriers = self.new_barriers(body);
        let core = &mut self.blocks[id].cores[part];
        (core.barriers, core.active) = (barriers, 1);
        let set_up = env.model.local.setup.map(|cost| env.clock.now + env.meter.pay(cost));
        for (index, role) in body.roles.iter().enumerate().filter(|(_, role)| role.parts.0 >> part & 1 == 1) {
            let earlier_cores = role.parts.iter().take_while(|&other| other < part).count() as u32;
            for number in (0..role.lanes).map(|lane| earlier_cores * role.lanes + lane) {
                let lane = Lane::new(&self.blocks[id], index, number);
                let thread = self.spawn(id, part, Some(Box::new(lane)), Pipe::Scalar);
                if let Some(end) = set_up {
                    self.occupy(thread, end);
                }
            }
        }
        self.retire(id, part, env);
    }

    /// Counts off one of the things that keep a kernel running on a core.
    pub(super) fn retire(&mut self, id: BlockId, part: usize, env: &mut Env<'p>) {
        let block = &mut self.blocks[id];
        block.cores[part].active -= 1;
        if block.cores[part].active > 0 {
            return;
        }
        self.signals.push_back(Reply {
            rank: block.rank,
            token: block.cores[part].token,
            completion: Completion::Ended,
        });
        block.ended += 1;
        let is_last = block.ended == block.body.parts.count();
        let own = block.threads.iter().copied().find(|&thread| self.threads[thread].part == part);
        if let Some(role) = own.filter(|_| self.checks) {
            self.judge_open_phases(role, env);
        }
        self.settle_debts(id, part, env);
        if is_last {
            self.forget(id);
        }
    }

    fn forget(&mut self, id: BlockId) {
        let Some(block) = self.blocks.remove(id) else { return };
        self.remote.forget(&block.threads);
        for &thread in &block.threads {
            self.spare_queues.extend(self.threads.remove(thread).map(|thread| thread.orders));
        }
        let task = self.tasks.get_mut(&(block.rank, block.task)).expect("a running block has its task");
        if self.checks || self.values.is_some() {
            for (part, buffer) in block
                .body
                .parts
                .iter()
                .flat_map(|part| block.body.buffers.iter().map(move |buffer| (part, buffer)))
            {
                let site = block.local(part, buffer.view);
                task.histories.remove(&site.view.buffer);
                if let Some(values) = &mut self.values {
                    values.forget(&site);
                }
            }
        }
        task.blocks_left -= 1;
        if task.blocks_left == 0 {
            self.tasks.remove(&(block.rank, block.task));
        }
    }

    /// How many of the blocks of a thread's task have not been launched on all of their cores.
    pub(super) fn unlaunched_blocks(&self, thread: ThreadId) -> u32 {
        let task = (self.block_of(thread).rank, self.block_of(thread).task);
        let launched =
            self.blocks.values().filter(|block| (block.rank, block.task) == task && block.is_launched());
        self.tasks[&task].blocks_left - launched.count() as u32
    }

    pub(super) fn block_of(&self, thread: ThreadId) -> &Block<'p> {
        &self.blocks[self.threads[thread].block]
    }

    pub(super) fn core_of(&mut self, thread: ThreadId) -> &mut Core<'p> {
        let thread = &self.threads[thread];
        &mut self.blocks[thread.block].cores[thread.part]
    }

    pub(super) fn task_of(&mut self, thread: ThreadId) -> &mut Task<'p> {
        let block = &self.blocks[self.threads[thread].block];
        self.tasks.get_mut(&(block.rank, block.task)).expect("a running block has its task")
    }

    /// Where an operand lies, as a role sees it now.
    pub(super) fn site(
        &self,
        role: ThreadId,
        operand: &Operand,
        env: &Env<'p>,
    ) -> Result<Site<'p>, ProgramError> {
        let mut site = self.whole(role, operand, env);
        operand.narrow(&mut site.view, self.variables(role))?;
        Ok(site)
    }

    /// All of an operand's tensor or buffer. Hot paths narrow it where it lies, as moving it is slow.
    #[inline(always)]
    pub(super) fn whole(&self, role: ThreadId, operand: &Operand, env: &Env<'p>) -> Site<'p> {
        let block = self.block_of(role);
        match operand.base {
            Base::Buffer(index) => block.local(self.threads[role].part, block.body.buffers[index].view),
            Base::Argument(index) => {
                let (name, view) = block.call.args[index];
                Site { rank: block.rank, space: Space::Gm, name: env.program.symbol(name), view }
            }
        }
    }
}
