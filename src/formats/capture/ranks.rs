//! Several chips' captures of one launch, joined into one trace.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::assemble::{ChipRun, Clock};
use super::folder::{self, Files};
use super::foreign;
use super::launches::{self, Launch, RankFolder};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::trace::{BlockExecution, Edge, Interval, Layout, Phase, Task, Trace};

/// The ranks' counters are treated as one clock only if that adds at most this share to the longest
/// rank's makespan.
const STRETCH: f64 = 0.01;

const REPLAY: &str = "a replay starts all ranks together and runs each by itself: a wait for another rank inside a \
                      kernel is taken as kernel time, which no change shortens";

/// A run, with the number in the name of its rank's folder.
type RankRun = (u32, ChipRun);

/// For each program, the first rank that has name maps for it, and those files.
type NameMaps = BTreeMap<Option<String>, (u32, Vec<PathBuf>)>;

/// One trace for each run of each launch, with all its ranks.
pub(super) fn load(folders: &[RankFolder]) -> Result<Vec<Trace>> {
    let (mut name_maps, mut are_untimed) = (NameMaps::new(), None);
    for folder in folders {
        let Files { names, timings, .. } = files(folder)?;
        let (first, is_untimed) = *are_untimed.get_or_insert((folder, timings.is_empty()));
        if is_untimed != timings.is_empty() {
            let (untimed, timed) = if is_untimed { (first, folder) } else { (folder, first) };
            let cause =
                format!("it has a graph with no timing records, while {} has them", timed.path.display());
            return Err(Error::new(untimed.path.display(), cause));
        }
        if !names.is_empty() {
            name_maps.entry(folder.program()).or_insert((folder.rank, names));
        }
    }
    let mut traces = Vec::new();
    for Launch { folders, notes } in launches::launches(folders)? {
        let mut chips = Vec::new();
        for folder in folders {
            chips.push((folder.rank, load_rank(folder, &name_maps)?));
        }
        for run in pair_runs(chips) {
            let mut trace = combine(run);
            trace.notes.splice(..0, notes.iter().cloned());
            traces.push(trace);
        }
    }
    Ok(traces)
}

fn files(rank: &RankFolder) -> Result<Files> {
    let path = folder::outputs(&rank.path)?.unwrap_or_else(|| rank.path.clone());
    match Files::inside(&path)? {
        Some(files) => Ok(files),
        None => Err(foreign::refusal(&path)?),
    }
}

/// Kernel ids belong to a program, so names are borrowed only from a folder with the same one.
fn load_rank(folder: &RankFolder, name_maps: &NameMaps) -> Result<Vec<ChipRun>> {
    let mut own = files(folder)?;
    let mut note = None;
    if own.names.is_empty() && !name_maps.is_empty() {
        note = Some(match folder.program().and_then(|program| name_maps.get(&Some(program))) {
            Some((lender, names)) => {
                own.names.clone_from(names);
                format!(
                    "there is no name map, so the names are rank{lender}'s, which has the same `callable_digest`"
                )
            }
            None => "there is no name map, and no `callable_digest` shows that another folder's would fit"
                .to_owned(),
        });
    }
    let mut runs = super::load_chip(&own)?;
    runs.iter_mut().for_each(|run| run.trace.notes.extend(note.clone()));
    Ok(runs)
}

/// Pairs each rank's nth run if all have equally many, and otherwise leaves each alone.
fn pair_runs(chips: Vec<(u32, Vec<ChipRun>)>) -> Vec<Vec<RankRun>> {
    let is_even = chips.iter().all(|(_, runs)| runs.len() == chips[0].1.len());
    let count =
        |(rank, runs): &(u32, Vec<ChipRun>)| format!("rank{rank} has {}", counted(runs.len() as u64, "run"));
    let counts = chips.iter().map(count).collect::<Vec<_>>().join(", ");
    let mut paired: Vec<Vec<RankRun>> = Vec::new();
    for (rank, runs) in chips {
        for (index, mut run) in runs.into_iter().enumerate() {
            if !is_even {
                let note = format!(
                    "this is rank{rank} alone: {counts} of this launch, so nothing says which ran together"
                );
                run.trace.notes.insert(0, note);
            }
            match paired.get_mut(index).filter(|_| is_even) {
                Some(ranks) => ranks.push((rank, run)),
                None => paired.push(vec![(rank, run)]),
            }
        }
    }
    paired
}

/// Where each rank's zero goes on the trace's clock, and a note on why.
///
/// Each chip has its own counter, and no file says whether they agree. Ranks that work together end
/// together, so counters by which one rank's run covers the others' are one clock. By any other reading,
/// an offset between counters cannot be told from a late launch.
fn align(chips: &[RankRun]) -> (Vec<Time>, String) {
    let apart = |cause: &str| {
        let note =
            format!("each chip has its own counter, and {cause}, so each rank's times start at its own zero");
        (vec![Time::ZERO; chips.len()], note)
    };
    let counters: Option<Vec<Clock>> = chips.iter().map(|(_, run)| run.counter).collect();
    let Some(counters) = counters.filter(|all| all.iter().all(|counter| counter.rate == all[0].rate)) else {
        return apart("these files do not say how they compare");
    };
    let earliest = counters.iter().min_by_key(|counter| counter.zero).expect("a launch has a rank");
    let offsets: Vec<Time> = counters.iter().map(|counter| earliest.at(counter.zero)).collect();
    let spans = chips.iter().map(|(_, run)| run.trace.makespan().unwrap_or_default());
    let longest = spans.clone().map(Interval::length).max().unwrap_or_default();
    let spans: Vec<Interval> = spans.zip(&offsets).map(|(span, &offset)| shifted(span, offset)).collect();
    let whole = spans.iter().copied().reduce(Interval::hull).unwrap_or_default();
    let (last, span) =
        spans.iter().enumerate().max_by_key(|(_, span)| span.start).expect("a launch has a rank");
    let lag = format!("rank {last}'s first kernel starts {} after the earliest", span.start - whole.start);
    if whole.length() - longest > longest.scaled(STRETCH) {
        return apart(&format!("nothing confirms that they agree (by them, {lag})"));
    }
    (offsets, format!("the chips' counters appear to agree, and are taken for one clock: {lag}"))
}

fn shifted(span: Interval, offset: Time) -> Interval {
    Interval { start: span.start + offset, end: span.end + offset }
}

/// Lists each note once, and names its ranks unless all ranks have it.
fn joint_notes(chips: &[RankRun]) -> Vec<String> {
    let mut notes: Vec<(&String, Vec<String>)> = Vec::new();
    for (rank, (_, run)) in chips.iter().enumerate() {
        for note in &run.trace.notes {
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, ranks)) => ranks.push(rank.to_string()),
                None => notes.push((note, vec![rank.to_string()])),
            }
        }
    }
    let worded = |(note, ranks): (&String, Vec<String>)| match ranks.len() {
        all if all == chips.len() => note.clone(),
        _ => format!("on rank {}: {note}", ranks.join(", ")),
    };
    notes.into_iter().map(worded).collect()
}

fn combine(chips: Vec<RankRun>) -> Trace {
    let traces = || chips.iter().map(|(_, run)| &run.trace);
    let layouts = || traces().map(|trace| &trace.layout);
    let largest = layouts().rev().max_by_key(|layout| layout.clusters).cloned().unwrap_or_default();
    let threads = layouts().map(Layout::threads).max().unwrap_or(0);
    let mut whole =
        Trace { origin: chips[0].1.trace.origin.clone(), notes: joint_notes(&chips), ..Trace::default() };
    whole.origin.cpu_simulator = traces().any(|trace| trace.origin.cpu_simulator);
    let (offsets, clocks) = align(&chips);
    if chips.len() > 1 && whole.origin.is_untimed {
        whole.notes.insert(0, REPLAY.to_owned());
    } else if chips.len() > 1 {
        whole.notes.splice(..0, [clocks, REPLAY.to_owned()]);
    }
    let origin = &whole.origin;
    if traces().any(|trace| (&trace.origin.model, &trace.origin.runtime) != (&origin.model, &origin.runtime))
    {
        whole
            .notes
            .push("the ranks differ in their chip or runtime, and a replay gives all those of rank 0".into());
    }
    if layouts().any(|layout| layout.clusters != largest.clusters) {
        whole
            .notes
            .push(format!("the chips differ in size, and all are given {} clusters", largest.clusters));
    }
    if (0..).zip(&chips).any(|(position, chip)| chip.0 != position) {
        let names: Vec<String> = chips.iter().map(|chip| format!("rank{}", chip.0)).collect();
        whole.notes.push(format!("ranks are numbered from 0 here, and come from {}", names.join(", ")));
    }
    whole.layout =
        Layout { ranks: chips.len() as u32, schedulers: threads - u16::from(largest.resolver), ..largest };
    for (rank, ((_, run), offset)) in (0..).zip(chips.into_iter().zip(offsets)) {
        append(&mut whole, rank, run.trace, offset);
    }
    whole
}

/// Adds one chip's run, with its times moved by `offset`.
fn append(whole: &mut Trace, rank: u32, chip: Trace, offset: Time) {
    let first = whole.tasks.len() as u32;
    whole.outlines.push(chip.outlines.first().cloned().flatten());
    whole.spare_outlines.push(chip.spare_outlines.first().cloned().flatten());
    let later = |time: Option<Time>| time.map(|time| time + offset);
    let kernels: Vec<u32> = chip.kernels.into_iter().map(|name| position(&mut whole.kernels, name)).collect();
    whole.tasks.extend(chip.tasks.into_iter().map(|task| Task {
        rank,
        kernel: kernels[task.kernel as usize],
        submit: task.submit.map(|submit| shifted(submit, offset)),
        ready: later(task.ready),
        completed: later(task.completed),
        ..task
    }));
    whole.edges.extend(chip.edges.into_iter().map(|edge| Edge {
        from: first + edge.from,
        to: first + edge.to,
        ..edge
    }));
    whole.simpler.phases.extend(chip.simpler.phases.into_iter().map(|phase| Phase {
        rank,
        start: phase.start + offset,
        end: phase.end + offset,
        ..phase
    }));
    for row in chip.rows {
        whole.rows.push(BlockExecution {
            task: first + row.task,
            core: whole.layout.core(chip.layout.cluster(row.core), chip.layout.part(row.core)),
            dispatch: later(row.dispatch),
            receive: later(row.receive),
            start: row.start + offset,
            end: row.end + offset,
            finish: later(row.finish),
            ..row
        });
    }
}

/// Where `text` is in a list, after adding it if need be.
fn position(list: &mut Vec<String>, text: String) -> u32 {
    list.iter().position(|known| *known == text).unwrap_or_else(|| {
        list.push(text);
        list.len() - 1
    }) as u32
}
