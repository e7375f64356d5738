//! What the programs do: events, the edges between them, and the memory that each touches.

use rustc_hash::FxHashMap;

use super::order::{Event, Events};
use crate::io::SourceSpan;
use crate::workload::{Arg, Role, TaskId, View};

/// How memory is used. Two uses of the same bytes conflict unless both read or both update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Read,
    /// An atomic accumulation, which commutes with others.
    Update,
    Write,
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::Read, Mode::Update, Mode::Write];

    pub fn of(role: Role) -> Mode {
        match role {
            Role::In => Mode::Read,
            Role::NoDep => Mode::Update,
            Role::InOut | Role::Out | Role::New => Mode::Write,
        }
    }

    pub fn conflicts(self, other: Mode) -> bool {
        self != other || self == Mode::Write
    }

    pub fn verb(self) -> &'static str {
        ["reads", "updates", "writes"][self as usize]
    }
}

/// Who touches memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Actor {
    pub rank: u32,
    /// The task and its kernel; none for the orchestrator's scalar access.
    pub task: Option<(TaskId, u32)>,
    /// Its step in the program.
    pub place: SourceSpan,
    /// Whether the tensor map looks at its arguments.
    pub inferred: bool,
}

/// One use of a region, for as long as its event lasts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub event: Event,
    /// An index into [`History::actors`].
    pub actor: u32,
    /// The rank that owns the memory, and the buffer there.
    pub memory: (u32, u64),
    /// An index into [`History::views`].
    pub view: u32,
    pub tensor: u32,
    pub role: Role,
    pub manual_dep: bool,
    pub place: SourceSpan,
}

impl Access {
    pub fn mode(&self) -> Mode {
        Mode::of(self.role)
    }
}

#[derive(Default)]
pub(super) struct History {
    pub events: Events,
    pub actors: Vec<Actor>,
    pub accesses: Vec<Access>,
    /// By rank: the event of each task that runs a body.
    pub bodies: FxHashMap<(u32, TaskId), Event>,
    /// The distinct boxes, without their buffers. A program has far fewer of them than accesses.
    pub views: Vec<View>,
    numbers: FxHashMap<View, u32>,
}

impl History {
    pub fn actor(&mut self, actor: Actor) -> u32 {
        self.actors.push(actor);
        self.actors.len() as u32 - 1
    }

    /// Notes that `actor` uses `arg`, in the memory of `rank`, during `event`.
    pub fn access(&mut self, event: Event, actor: u32, rank: u32, arg: &Arg) -> Access {
        let &Arg { mut view, tensor, role, manual_dep, place, .. } = arg;
        let memory = (rank, std::mem::take(&mut view.buffer));
        let view = *self.numbers.entry(view).or_insert_with(|| {
            self.views.push(view);
            self.views.len() as u32 - 1
        });
        let access = Access { event, actor, memory, view, tensor, role, manual_dep, place };
        self.accesses.push(access);
        access
    }

    pub fn view(&self, access: &Access) -> &View {
        &self.views[access.view as usize]
    }
}
