//! How busy a run kept each kind of core and track, for every report that says so.

use crate::trace::{CoreKind, Summary, TrackKind};

/// What a user calls one track of this kind.
pub(super) fn track_noun(kind: TrackKind) -> &'static str {
    match kind {
        TrackKind::HostThread => "host thread",
        TrackKind::Stream => "stream",
        TrackKind::Core => "core",
        TrackKind::Pipe => "pipe",
        TrackKind::Engine => "engine",
        TrackKind::Link => "link",
    }
}

/// The name of each kind that the run has, with the share of the time that it was busy.
pub(super) fn shares(summary: &Summary) -> Vec<(&str, f64)> {
    let layout = &summary.layout;
    let kinds = CoreKind::ALL.into_iter().filter(|&kind| layout.count(kind) > 0);
    let cores = kinds.map(|kind| (layout.kind_name(kind), summary.utilisation(kind)));
    let name = |kind| if kind == TrackKind::HostThread { "host" } else { track_noun(kind) };
    let tracks = summary.tracks.keys().map(|&kind| (name(kind), summary.track_utilisation(kind)));
    cores.chain(tracks).collect()
}
