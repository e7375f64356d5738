//! What a request between ranks does, and which step made it.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::context::commands::Token;
use crate::device::fabric::endpoint::Id;
use crate::device::kernels::site::Site;
use crate::engine::Time;
use crate::trace::Diagnostic;
use crate::workload::body::CompiledStep;
use crate::workload::body::fabric::{EndpointId, EndpointKind, Reduction};
use crate::workload::{Program, TaskId};

/// The step that made a request, in terms that outlive its role.
#[derive(Clone, Copy)]
pub(super) struct Origin<'p> {
    pub rank: u32,
    pub task: TaskId,
    pub token: Token,
    pub round: u32,
    pub kernel: &'p str,
    pub step: &'p CompiledStep,
}

impl Origin<'_> {
    /// Begins a message in which "it" is this request's task with the task's name, and adds the place.
    pub fn locate(&self, diagnostic: Diagnostic, program: &Program) -> Diagnostic {
        let Origin { rank, task, kernel, step, .. } = *self;
        let diagnostic =
            diagnostic.reworded(|message| format!("rank {rank}, task {task} (`{kernel}`): {message}"));
        let diagnostic = diagnostic.with("rank", rank).with("task", task.to_string()).with("kernel", kernel);
        diagnostic.with("place", program.places.describe(step.place))
    }
}

pub(super) enum RemoteOperation<'p> {
    Transfer(Box<Transfer<'p>>),
    Notify(Notification<'p>),
    Wait(Watch<'p>),
    Collective(Box<CollectiveData<'p>>),
    Host(PendingCall<'p>),
}

pub(super) struct Transfer<'p> {
    pub local: Site<'p>,
    /// The memory on other ranks, each piece with the element of `local` at which it starts.
    pub remote: SmallVec<[(Site<'p>, usize); 1]>,
    pub is_get: bool,
    /// How a put combines with its destination, or a get combines the replicas.
    pub reduce: Option<Reduction>,
    pub data: Vec<f64>,
    /// A fabric operation changes these counters as it lands, and completes a count on this barrier.
    pub signals: Vec<Notification<'p>>,
    pub barrier: Option<(usize, i64)>,
}

impl Transfer<'_> {
    /// Each source and destination.
    pub fn ends(&self) -> SmallVec<[(u32, u32); 1]> {
        let ends = |(site, _): &(Site, usize)| {
            if self.is_get { (site.rank, self.local.rank) } else { (self.local.rank, site.rank) }
        };
        let mut ends: SmallVec<_> = self.remote.iter().map(ends).collect();
        ends.dedup();
        ends
    }
}

/// A change to a counter.
#[derive(Clone, Copy)]
pub(super) struct Notification<'p> {
    pub counter: Site<'p>,
    /// Whether `value` replaces the counter's. Otherwise it is added.
    pub sets: bool,
    pub value: i64,
}

/// A wait for a counter to reach a value.
#[derive(Clone, Copy)]
pub(super) struct Watch<'p> {
    pub counter: usize,
    pub site: Site<'p>,
    pub at_least: i64,
}

/// One rank's regions in a collective.
pub(super) struct CollectiveData<'p> {
    pub input: Option<Site<'p>>,
    pub output: Option<Site<'p>>,
    /// What `output` will hold.
    pub result: Rc<[f64]>,
}

/// A host call under way. It ends no sooner than `earliest`.
#[derive(Clone, Copy)]
pub(super) struct PendingCall<'p> {
    pub name: &'p EndpointId,
    pub id: Id,
    pub earliest: Time,
    pub awaits: Awaits<'p>,
}

#[derive(Clone, Copy)]
pub(super) enum Awaits<'p> {
    Nothing,
    Export {
        peer: u32,
        handle: &'p str,
        kind: EndpointKind,
        holds: bool,
    },
    /// The driver takes `delay` after the endpoint's last change.
    Readiness {
        delay: Time,
        deadline: Time,
    },
}
