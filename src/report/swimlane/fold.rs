//! Chooses the strips of a panel: a lane each where there is room, and several to one where not.

use std::collections::{BTreeMap, BTreeSet};

use crate::report::View;
use crate::report::item::{LaneGroup, LaneId};
use crate::trace::{CoreKind, Trace};

/// The most strips in a panel. A group's heading counts as two.
const MOST_STRIPS: usize = 170;
/// Every core is opened if the panel then has no more strips than this.
const ROOMY: usize = 56;

/// Strips of a kind lie together, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Runtime,
    Streams,
    Cores(CoreKind),
    Fabric,
}

/// One strip of the picture.
pub(super) struct Line {
    /// The heading above it and its neighbours; empty in a run of one rank.
    pub group: String,
    pub kind: Kind,
    pub name: String,
    /// Whether it is a core that is opened, or a part of one.
    pub opened: bool,
    /// Ranks and lanes.
    pub lanes: Vec<(u32, LaneId)>,
}

/// From the finest to the coarsest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fold {
    /// This many neighbouring cores to a strip.
    Cores(u32),
    /// One strip for each kind of lane of a rank.
    Kinds,
    /// This many ranks to a strip, once for their cores and once for their links.
    Ranks(u32),
}

/// Lanes with the same key share a strip. Keys are in drawing order.
type Key = (u32, Kind, u32, Option<LaneId>);

/// `used` holds the lanes that have something to show.
pub(super) fn lines(trace: &Trace, used: &BTreeSet<(u32, LaneId)>, view: &View) -> Vec<Line> {
    let has_links = used
        .iter()
        .any(|&(_, lane)| matches!(lane, LaneId::Track(_)) && lane.group(trace) == LaneGroup::Fabric);
    let folder = Folder { trace, opened: opened(trace, used, view), has_links };
    let sizes = |most: u32| (0..32).map(|power| 1 << power).take_while(move |size| size / 2 < most.max(1));
    let by_cores = sizes(trace.layout.cores()).map(Fold::Cores);
    let mut lines = Vec::new();
    for fold in by_cores.chain([Fold::Kinds]).chain(sizes(trace.layout.ranks).map(Fold::Ranks)) {
        let mut strips: BTreeMap<Key, Vec<(u32, LaneId)>> = BTreeMap::new();
        for &(rank, lane) in used {
            if let Some(key) = folder.key(rank, lane, fold) {
                strips.entry(key).or_default().push((rank, lane));
            }
        }
        lines = strips.into_iter().map(|(key, lanes)| folder.line(key.1, lanes, fold)).collect();
        let headings = lines.chunk_by(|a, b| a.group == b.group).count();
        // A user who opens the cores of a single rank wants a tall picture, so the limit is then higher.
        let whole = view.open.is_some() && headings == 1 && lines.len() <= 8 * MOST_STRIPS;
        if whole || lines.len() + 2 * headings <= MOST_STRIPS {
            break;
        }
    }
    lines
}

/// The ranks and cores to open: those asked for, all if there is room, or else one of each kind.
fn opened(trace: &Trace, used: &BTreeSet<(u32, LaneId)>, view: &View) -> BTreeSet<(u32, u32)> {
    let parts = used.iter().filter(|(_, lane)| matches!(lane, LaneId::Track(_)));
    let mut cores: BTreeSet<_> = parts.filter_map(|&(rank, lane)| Some((rank, lane.core(trace)?))).collect();
    let mut kinds = BTreeSet::new();
    cores.retain(|&(_, core)| match &view.open {
        Some(chosen) => chosen.contains(core),
        None => used.len() <= ROOMY || kinds.insert(trace.layout.kind(core)),
    });
    cores
}

struct Folder<'a> {
    trace: &'a Trace,
    opened: BTreeSet<(u32, u32)>,
    has_links: bool,
}

impl Folder<'_> {
    fn is_opened(&self, rank: u32, lane: LaneId) -> bool {
        lane.core(self.trace).is_some_and(|core| self.opened.contains(&(rank, core)))
    }

    /// None for a lane that this fold leaves out.
    fn key(&self, rank: u32, lane: LaneId, fold: Fold) -> Option<Key> {
        let core = lane.core(self.trace);
        let kind = match (lane.group(self.trace), core) {
            (_, Some(core)) => Kind::Cores(self.trace.layout.kind(core)),
            (LaneGroup::Runtime, None) => Kind::Runtime,
            (LaneGroup::Streams, None) => Kind::Streams,
            (_, None) => Kind::Fabric,
        };
        let within = |index: u32, lane: Option<LaneId>| Some((rank, kind, index, lane));
        match (fold, lane, core) {
            (Fold::Ranks(size), LaneId::Core(_), _) => {
                Some((0, Kind::Cores(CoreKind::Aic), rank / size, None))
            }
            (Fold::Ranks(size), _, _) if kind == Kind::Streams => Some((0, kind, rank / size, None)),
            (Fold::Ranks(size), LaneId::Track(_), None) if kind == Kind::Fabric => {
                Some((1, kind, rank / size, None))
            }
            (Fold::Ranks(size), LaneId::Transfers, _) if !self.has_links => {
                Some((1, kind, rank / size, None))
            }
            (Fold::Ranks(_), _, _) => None,
            (_, _, Some(core)) if self.is_opened(rank, lane) => within(core, Some(lane)),
            (_, LaneId::Track(_), Some(_)) => None,
            (Fold::Cores(size), _, Some(core)) => within(core / size * size + size - 1, None),
            (Fold::Kinds, _, Some(_)) => within(u32::MAX, None),
            (_, LaneId::Orchestrator, _) => within(0, Some(lane)),
            (_, LaneId::Transfers, _) => within(2, Some(lane)),
            (Fold::Cores(_), LaneId::Track(_), _) | (Fold::Cores(1), _, _) => within(1, Some(lane)),
            _ => within(1, None),
        }
    }

    fn line(&self, kind: Kind, lanes: Vec<(u32, LaneId)>, fold: Fold) -> Line {
        let ((rank, first), (last_rank, last)) = (lanes[0], lanes[lanes.len() - 1]);
        let by_rank = matches!(fold, Fold::Ranks(_));
        let group = match kind {
            Kind::Fabric if by_rank => {
                if self.has_links { "engines and links" } else { "transfers" }.to_owned()
            }
            Kind::Streams if by_rank => "streams".to_owned(),
            _ if by_rank => "cores".to_owned(),
            _ if self.trace.layout.ranks > 1 => format!("rank {rank}"),
            _ => String::new(),
        };
        let name = match last {
            _ if rank != last_rank => format!("ranks {rank}-{last_rank}"),
            _ if by_rank => format!("rank {rank}"),
            _ if first == last => first.name(self.trace),
            LaneId::Core(core) => format!("{}-{core}", first.name(self.trace)),
            LaneId::Scheduler(_) => "schedulers".to_owned(),
            _ if kind == Kind::Runtime => "host threads".to_owned(),
            _ if kind == Kind::Streams => "streams".to_owned(),
            _ => "engines, links".to_owned(),
        };
        Line { group, kind, name, opened: !by_rank && self.is_opened(rank, first), lanes }
    }
}
