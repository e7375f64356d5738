//! Which cores a device has, how they are numbered, and which thread owns them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The cores and threads of each rank.
///
/// With N clusters, cores `0..N` are AIC and cluster k also has the AIVs `N + 2k` and
/// `N + 2k + 1`. On a device with a `unit`, a cluster is a single core of that name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Layout {
    pub ranks: u32,
    /// 0 where every task runs on a track.
    pub clusters: u32,
    /// What a device with only one kind of core calls it, such as `SM`.
    pub unit: Option<String>,
    /// Threads that own clusters; 0 where a capture does not say.
    #[serde(skip)]
    pub schedulers: u16,
    /// Whether one more thread resolves dependencies.
    #[serde(skip)]
    pub resolver: bool,
    /// Whether one more thread wires tasks and retires them. No run has both.
    #[serde(skip)]
    pub wiring_thread: bool,
    /// Each cluster's thread; empty where a capture does not say.
    #[serde(skip)]
    pub owners: Vec<u16>,
}

/// Cube or vector. A device with one kind of core has only `Aic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CoreKind {
    Aic,
    Aiv,
}

/// What a task's block needs, and so which ready queue it waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Shape {
    /// One cube core, or any core of a device that has only one kind.
    Aic,
    /// One vector core.
    Aiv,
    /// Two or three cores of one cluster.
    Mix,
}

/// The cores of a cluster that a block uses: bit 0 is the AIC, bits 1 and 2 the AIVs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Parts(pub u8);

impl CoreKind {
    pub const ALL: [CoreKind; 2] = [CoreKind::Aic, CoreKind::Aiv];
}

impl Parts {
    pub const AIC: Parts = Parts(0b001);
    pub const AIV: Parts = Parts(0b010);
    pub const ALL: Parts = Parts(0b111);
    pub const NAMES: [&str; 3] = ["aic", "aiv0", "aiv1"];

    pub fn shape(self) -> Shape {
        use Shape::{Aic, Aiv, Mix};
        static SHAPES: [Shape; 8] = [Mix, Aic, Aiv, Mix, Aiv, Mix, Mix, Mix];
        SHAPES[usize::from(self.0 & 7)]
    }

    pub fn count(self) -> u32 {
        // The constant has a hex digit for each value. `count_ones` is slower where the target lacks
        // the instruction.
        0x3221_2110 >> (4 * (self.0 & 7)) & 3
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..3).filter(move |part| self.0 >> part & 1 == 1)
    }

    /// The part that ran on the core at `place` in its cluster. A lone AIV part may run on either AIV.
    pub fn run_by(self, place: usize) -> usize {
        self.iter().min_by_key(|&part| (part.min(1) != place.min(1), part != place)).unwrap_or(0)
    }
}

impl Layout {
    /// Cores per rank.
    pub fn cores(&self) -> u32 {
        self.count(CoreKind::Aic) + self.count(CoreKind::Aiv)
    }

    /// Cores of one kind per rank.
    pub fn count(&self, kind: CoreKind) -> u32 {
        match kind {
            CoreKind::Aic => self.clusters,
            CoreKind::Aiv if self.unit.is_some() => 0,
            CoreKind::Aiv => 2 * self.clusters,
        }
    }

    /// The numbers of the cores of one kind.
    pub fn cores_of(&self, kind: CoreKind) -> std::ops::Range<u32> {
        if kind == CoreKind::Aic { 0..self.clusters } else { self.clusters..self.cores() }
    }

    pub fn kind(&self, core: u32) -> CoreKind {
        if core < self.clusters { CoreKind::Aic } else { CoreKind::Aiv }
    }

    pub fn cluster(&self, core: u32) -> u32 {
        if core < self.clusters { core } else { (core - self.clusters) / 2 }
    }

    /// A core's place in its cluster, as a bit position of [`Parts`].
    pub fn part(&self, core: u32) -> usize {
        if core < self.clusters { 0 } else { 1 + (core - self.clusters) as usize % 2 }
    }

    pub fn core(&self, cluster: u32, part: usize) -> u32 {
        if part == 0 { cluster } else { self.clusters + 2 * cluster + part as u32 - 1 }
    }

    /// A thread's cores in the order that it polls them: by cluster, the AIC before its AIVs.
    pub fn sweep(&self, thread: u16) -> Vec<u32> {
        let parts = if self.unit.is_some() { 1 } else { 3 };
        let clusters = (0..self.clusters).filter(|&cluster| self.owner(cluster) == Some(thread));
        clusters.flat_map(|cluster| (0..parts).map(move |part| self.core(cluster, part))).collect()
    }

    pub fn owner(&self, core: u32) -> Option<u16> {
        self.owners.get(self.cluster(core) as usize).copied()
    }

    pub fn kind_name(&self, kind: CoreKind) -> &str {
        match (&self.unit, kind) {
            (Some(unit), _) => unit,
            (None, CoreKind::Aic) => "AIC",
            (None, CoreKind::Aiv) => "AIV",
        }
    }

    /// `AIC 3`, `AIV 24` or `SM 7`.
    pub fn core_name(&self, core: u32) -> String {
        format!("{} {core}", self.kind_name(self.kind(core)))
    }

    /// Scheduler threads, the resolver or the wiring thread included.
    pub fn threads(&self) -> u16 {
        self.schedulers + u16::from(self.resolver || self.wiring_thread)
    }

    pub fn thread_name(&self, thread: u16) -> String {
        if self.resolver && thread == self.schedulers {
            "resolver".to_owned()
        } else if self.wiring_thread && thread == self.schedulers {
            "wiring".to_owned()
        } else {
            format!("scheduler {thread}")
        }
    }
}
