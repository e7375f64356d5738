//! What a workload says of host threads and streams, which only the stream runtime reads.

use super::symbol::Symbol;
use crate::engine::Time;
use crate::trace::{CollectiveKind, Interval};

/// The most host threads of one rank.
pub(crate) const MAX_THREADS: u32 = 1024;

/// How a task reaches its stream, and what it is. A task with none is a plain launch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct StreamCall {
    /// The host thread that makes the call. With 0 it is the thread of the scope around it.
    pub thread: u32,
    /// The operator that makes it.
    pub operator: Option<Symbol>,
    pub launch: Launch,
    pub work: Work,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Launch {
    /// By a call of its own.
    #[default]
    Own,
    /// By a call of its own that launches a graph, whose first node it is.
    Graph,
    /// As a later node of the graph that was launched last.
    Node,
    /// By the call that launched the task before it.
    Shared,
    /// By no call, as soon as its thread comes to it.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Work {
    /// What the task is by itself: a kernel, a dummy or a collective.
    #[default]
    Kernel,
    /// A kernel that follows the one ahead of it with no gap.
    Overlapping,
    /// A copy. One that has a direction needs a copy engine.
    Copy(Option<Direction>),
    /// Communication with a time, which runs once all members of this one of the program's meetings have come.
    Meeting(Option<u32>),
    /// The task's collective, with this size.
    Collective {
        bytes: u64,
    },
    Send {
        peer: u32,
        tag: i32,
        bytes: u64,
    },
    Receive {
        peer: u32,
        tag: i32,
        bytes: u64,
    },
    /// The stream is taken during this time, counted from the start of the run.
    Unrecorded(Interval),
    /// The host thread waits for the task's producers, if it has any, and then runs code that serves launches.
    Code(Time),
    /// The same for code that a CUDA graph would not remove.
    OtherCode(Time),
    /// The host thread waits this long for its rank to start.
    LateStart(Time),
    /// A blocking call, which waits for the task's producers and for this.
    Synchronize(Awaited),
    /// The host thread enters the range that this one of the program's scopes names.
    Open(u32),
    Close(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// Nothing but the producers.
    Events,
    /// All that has been launched into the task's stream.
    Stream,
    /// All that has been launched into any stream.
    Device,
}

impl Work {
    /// Whether it moves data, so that it is a kernel only to an edit that names it.
    pub fn is_transfer(self) -> bool {
        matches!(self, Work::Copy(_) | Work::Meeting(_))
    }

    /// Whether it is an operation that the workload puts on a stream.
    pub fn is_on_device(self) -> bool {
        self.is_transfer()
            || matches!(
                self,
                Work::Kernel
                    | Work::Overlapping
                    | Work::Collective { .. }
                    | Work::Send { .. }
                    | Work::Receive { .. }
            )
    }
}

/// The parts of a program that are for the stream runtime.
#[derive(Clone, Debug, Default)]
pub(crate) struct StreamTables {
    /// How many host threads a rank has besides its first.
    pub more_threads: u32,
    /// By rank, for a workload that names its threads and streams.
    pub names: Vec<TrackNames>,
    /// The scopes whose steps run on another thread than those around them, each with that thread.
    pub thread_scopes: Vec<(u32, u32)>,
    /// The scopes that are launched as graphs.
    pub graph_scopes: Vec<u32>,
    pub meetings: Vec<Meeting>,
    pub exchanges: Vec<Exchange>,
    /// Set for the replay of a PyTorch trace.
    pub job: Option<ReplayedJob>,
    /// What a reader of any result must be told about the workload.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TrackNames {
    pub threads: Vec<String>,
    pub streams: Vec<String>,
}

/// One recorded collective.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Meeting {
    /// How many of the program's ranks take part.
    pub members: u32,
    /// What it exchanges, if that is known, as an index into the program's exchanges.
    pub exchange: Option<u32>,
}

/// A collective as a fabric would run it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Exchange {
    pub kind: CollectiveKind,
    pub bytes: u64,
    /// In rising order. They are the job's ranks, of which the program may have only some.
    pub ranks: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReplayedJob {
    /// How many ranks it had, recorded or not.
    pub world: u32,
    /// Whether its model only stands in for a device that has none.
    pub lacks_model: bool,
}

/// The edits that the stream runtime makes as it reads a program.
#[derive(Clone, Debug)]
pub(crate) struct StreamEdits {
    /// The factors on all of the host's time, on copies, and on collectives that have a time.
    pub host_scale: f64,
    pub copy_scale: f64,
    pub collective_scale: f64,
    /// By scope, the factor on all that happens in its range. It is empty if none is scaled.
    pub range_scales: Vec<f64>,
    /// Whether each step is launched as a graph.
    pub cuda_graph: bool,
    /// Whether meetings take their times from the model's fabric.
    pub simulates_collectives: bool,
    /// How many ranks the job is to have, if not as many as it had.
    pub world: Option<u32>,
}

impl Default for StreamEdits {
    fn default() -> StreamEdits {
        StreamEdits {
            host_scale: 1.0,
            copy_scale: 1.0,
            collective_scale: 1.0,
            range_scales: Vec::new(),
            cuda_graph: false,
            simulates_collectives: false,
            world: None,
        }
    }
}

impl Exchange {
    /// This exchange in a job that has grown or shrunk from `world` ranks to `new_world`.
    ///
    /// A group is taken to be data-parallel if its ranks are evenly spaced over the entire job. Any other stays.
    pub fn resized(&self, world: u32, new_world: u32) -> Exchange {
        let stride = (world / self.ranks.len().max(1) as u32).max(1);
        let first = self.ranks.first().copied().unwrap_or_default();
        let spaced = |end: u32| (first % stride..end).step_by(stride as usize);
        let is_data_parallel =
            self.kind != CollectiveKind::SendReceive && spaced(world).eq(self.ranks.iter().copied());
        let ranks = if is_data_parallel { spaced(new_world).collect() } else { self.ranks.clone() };
        Exchange { ranks, ..*self }
    }
}
