//! The layout of cores and scheduler threads that a capture implies.

use super::run::{HOST_BUILD_GRAPH, Run};
use crate::trace::{CoreKind, Layout, MAX_CLUSTERS};

/// The run's layout. Its rows are renumbered to match, which changes nothing on a whole chip.
pub(super) fn layout(run: &mut Run) -> Result<Layout, String> {
    let kinds =
        if run.cores.kinds.is_empty() { run.cores.infer(&mut run.notes) } else { run.cores.kinds.clone() };
    let places = places(&kinds);
    let clusters = places.iter().map(|&(cluster, _)| cluster + 1).max().unwrap_or(0);
    if clusters > MAX_CLUSTERS as usize {
        return Err(format!("it has {clusters} clusters, and the limit is {MAX_CLUSTERS}"));
    }
    let mut owners = vec![None; clusters];
    for (&(cluster, _), &thread) in places.iter().zip(&run.cores.threads) {
        owners[cluster] = owners[cluster].or(u16::try_from(thread).ok());
    }
    // A cluster that no thread owned could not be given work, so it was no part of the run.
    let is_stated = run.rows.iter().all(|row| owners[places[row.core as usize].0].is_some());
    let kept: Vec<usize> = (0..clusters).filter(|&cluster| !is_stated || owners[cluster].is_some()).collect();
    if kept.len() < clusters {
        run.notes
            .push(format!("schedulers owned {} of {clusters} clusters; the others are left out", kept.len()));
    }
    let owners = if is_stated { owners.into_iter().flatten().collect() } else { Vec::new() };
    let mut layout = Layout { ranks: 1, clusters: kept.len() as u32, owners, ..Layout::default() };
    for row in &mut run.rows {
        let (cluster, part) = places[row.core as usize];
        row.core = layout.core(kept.partition_point(|&other| other < cluster) as u32, part);
    }
    let owning = layout.owners.iter().max().map(|last| last + 1);
    let threads =
        run.phases.iter().filter_map(|phase| Some(phase.thread? + 1)).max().max(owning).unwrap_or(0);
    layout.resolver = run.runtime.as_deref() == Some(HOST_BUILD_GRAPH) && threads > owning.unwrap_or(1);
    layout.schedulers = threads - u16::from(layout.resolver);
    Ok(layout)
}

/// Each core's cluster, and its place there.
fn places(kinds: &[CoreKind]) -> Vec<(usize, usize)> {
    let mut counts = [0; 2];
    let place = |&kind: &CoreKind| {
        let nth = counts[kind as usize];
        counts[kind as usize] += 1;
        if kind == CoreKind::Aic { (nth, 0) } else { (nth / 2, 1 + nth % 2) }
    };
    kinds.iter().map(place).collect()
}
