//! The profiles of ranks that ran together, as one trace.

use rustc_hash::FxHashMap;

use super::findings::Findings;
use super::launches::Launches;
use super::meetings::{Meetings, match_collectives};
use super::profile::{OperationKind, Platform, Profile, Ranks};
use super::writer::{Draft, Writer};
use super::{contradictions, rank};
use crate::context::recorder::Tally;
use crate::engine::Time;
use crate::engine::units::counted;
use crate::io::text::some_of;
use crate::model::{self, RuntimeKind};
use crate::trace::{
    CollectiveKind, Edge, EdgeKind, Interval, Job, Layout, Origin, SizedCollective, Source, SpanKind, Trace,
    Traffic,
};

/// The profiles are in the order of their ranks.
pub(super) fn trace(name: &str, profiles: &[Profile]) -> Trace {
    let launches: Vec<_> = profiles.iter().map(Launches::new).collect();
    let meetings = match_collectives(profiles, &launches);
    let (zeros, on_clocks) = zeros(profiles, &meetings);
    let (mut draft, mut findings, mut tasks) = (Draft::default(), Findings::default(), Vec::new());
    // A launch is three tasks: the host's code, its call and the operation.
    let expected = profiles.iter().map(|profile| 3 * profile.operations.len()).sum();
    draft.trace.tasks.reserve(expected);
    for (number, profile) in profiles.iter().enumerate() {
        findings.operations += profile.operations.len() as u64;
        findings.unreadable.extend(profile.unreadable.iter().map(|&name| profile.names.get(name).to_owned()));
        let writer = Writer::new(&mut draft, profile, number as u32, zeros[number]);
        tasks.push(rank::write(profile, &launches[number], writer, &mut findings));
    }
    let (model, lacks_model) = model_of(&profiles[0]);
    let origin = Origin {
        source: Source::Captured,
        model: model.to_owned(),
        runtime: Some(RuntimeKind::Streams.to_string()),
        device: Some(device_name(&profiles[0])),
        fixed_scheduler: true,
        ..Origin::default()
    };
    let layout = Layout { ranks: profiles.len() as u32, ..Layout::default() };
    let mut trace = Trace { name: name.to_owned(), origin, layout, ..draft.trace };
    let mut met: Vec<Vec<u32>> = meetings
        .matched
        .iter()
        .map(|all| all.iter().map(|own| tasks[own.rank][own.operation]).collect())
        .collect();
    let unmatched =
        trace.executions.iter().filter(|execution| execution.kind == SpanKind::Collective).count()
            - met.iter().map(Vec::len).sum::<usize>();
    let on_contradictions = contradictions::remove(&trace, &mut met);
    trace.traffic = join(&mut trace, &met);
    let (holes, on_holes) = findings.pauses.judge(&trace);
    let job = Job { lacks_model, holes, ..sizes(profiles, &tasks) };
    trace.notes.extend(on_contradictions.into_iter().chain(on_holes).chain(findings.notes()));
    trace.notes.extend(on_clocks.into_iter().chain(rank_notes(profiles, job.world, unmatched as u64)));
    trace.job = Some(job);
    trace
}

/// The instant on each rank's clock at which the first rank starts, and what a reader must know of that.
fn zeros(profiles: &[Profile], meetings: &Meetings) -> (Vec<i64>, Option<String>) {
    let shifts = || {
        profiles
            .iter()
            .zip(&meetings.skews)
            .map(|(profile, skew)| (profile, profile.base.saturating_sub(*skew)))
    };
    let starts = || shifts().map(|(profile, shift)| profile.window.start.saturating_add(shift));
    let first_end = shifts().map(|(profile, shift)| profile.window.end.saturating_add(shift)).min();
    if starts().max() > first_end {
        let note =
            "the ranks' clocks share no stretch of time and no collective aligns them, so all start together";
        return (profiles.iter().map(|profile| profile.window.start).collect(), Some(note.to_owned()));
    }
    let first = starts().min().unwrap_or_default();
    let skew = Time::from_ns(meetings.skews.iter().map(|skew| skew.unsigned_abs()).max().unwrap_or(0));
    let note = (skew > Time::ZERO).then(|| {
        format!("the ranks' clocks differ by up to {skew}, as inferred from the ends of their collectives")
    });
    (shifts().map(|(_, shift)| first - shift).collect(), note)
}

/// Gives each member of a collective an edge from the last to come, and adds up the communication. A task's index
/// is also its execution's.
fn join(trace: &mut Trace, meetings: &[Vec<u32>]) -> Option<Traffic> {
    let (mut tally, mut begun) = (Tally::new(trace.layout.ranks), FxHashMap::default());
    for members in meetings {
        let start = |task: u32| trace.executions[task as usize].start;
        let last = members.iter().copied().max_by_key(|&task| start(task))?;
        for &member in members.iter().filter(|&&member| member != last) {
            trace.edges.push(Edge::of_kind(last, member, EdgeKind::Collective));
            tally.held_up[trace.tasks[last as usize].rank as usize] += start(last) - start(member);
            begun.insert(member, start(last));
        }
    }
    let mut communicates = false;
    for execution in trace.executions.iter().filter(|execution| !trace.is_on_host(execution.task)) {
        let rank = trace.tasks[execution.task as usize].rank;
        if execution.kind == SpanKind::Compute {
            tally.computes(rank, execution.interval());
        } else if execution.kind == SpanKind::Collective {
            let start = begun.get(&execution.task).map_or(execution.start, |&begun| begun.min(execution.end));
            tally.communicates(rank, Interval { start, end: execution.end });
            communicates = true;
        }
    }
    communicates.then(|| tally.finish(trace.makespan().unwrap_or_default()))
}

/// The job's size and groups, and the collectives whose kind and size the profiles give.
fn sizes(profiles: &[Profile], tasks: &[Vec<u32>]) -> Job {
    let stated =
        profiles.iter().flat_map(|profile| [profile.world, profile.rank.map(|rank| rank + 1)]).flatten();
    let mut job = Job { world: stated.fold(profiles.len() as u32, u32::max), ..Job::default() };
    let everyone = Ranks::Spaced { first: 0, stride: 1, count: job.world };
    for (number, (profile, tasks)) in (0..).zip(profiles.iter().zip(tasks)) {
        let mut groups = FxHashMap::default();
        for (operation, &task) in profile.operations.iter().zip(tasks) {
            let OperationKind::Collective(index) = operation.kind else { continue };
            let known = &profile.communications[index as usize];
            let (Some(kind), Some(input)) = (known.kind, known.input) else { continue };
            let (ranks, is_pair) = (known.ranks.unwrap_or(everyone), kind == CollectiveKind::SendReceive);
            let group = *groups.entry((ranks, is_pair.then_some(known.peer))).or_insert_with(|| {
                let all = ranks.list(&profile.names);
                job.groups.push(if is_pair {
                    pair(&all, profile.rank.unwrap_or(number), known.peer)
                } else {
                    all
                });
                job.groups.len() as u32 - 1
            });
            let members = job.groups[group as usize].len() as u64;
            let gathered =
                if kind == CollectiveKind::AllGather { input.saturating_mul(members) } else { input };
            let bytes = known.output.map_or(gathered, |output| output.max(gathered));
            job.collectives.push(SizedCollective { task, kind, bytes, group });
        }
    }
    job.world = job.groups.iter().flatten().map(|rank| rank + 1).fold(job.world, u32::max);
    job
}

/// The two ends of a send. With no word of the other end, it is taken to be the next rank of the group.
fn pair(group: &[u32], own: u32, peer: Option<u32>) -> Vec<u32> {
    let next = || group.iter().find(|&&rank| rank > own).or(group.iter().rfind(|&&rank| rank < own));
    let other = peer.and_then(|peer| group.get(peer as usize)).or_else(next).filter(|&&other| other != own);
    other.map_or(vec![own], |&other| vec![own.min(other), own.max(other)])
}

fn rank_notes(profiles: &[Profile], world: u32, unmatched: u64) -> Vec<String> {
    let mut notes = Vec::new();
    let numbers =
        || profiles.iter().zip(0u32..).map(|(profile, number)| (profile.rank.unwrap_or(number), number));
    if profiles.len() > 1 && numbers().any(|(own, number)| own != number) {
        let own: Vec<u32> = numbers().map(|(own, _)| own).collect();
        notes.push(format!("the job's ranks {} are numbered from 0 here", some_of(own.iter(), 8)));
    }
    if unmatched > 0 {
        let advice = match profiles.len() > 1 && profiles.len() as u32 >= world {
            true => "Every rank has a file, so records are missing or the ranks profiled different steps",
            false => "Give a folder with a trace of each rank to tell the two apart",
        };
        notes.push(format!(
            "for {} no other rank's record is at hand, so the recorded times include any wait for other \
             ranks. {advice}",
            counted(unmatched, "collective")
        ));
    } else if profiles.len() > 1 && (profiles.len() as u32) < world {
        notes.push(format!(
            "only {} of {world} ranks are at hand, so a collective's time includes any wait for the others",
            profiles.len()
        ));
    }
    if profiles.iter().any(|profile| profile.window.start != profiles[0].window.start) {
        notes.push(
            "each rank starts as late as its first step did, which is inferred from timestamps".to_owned(),
        );
    }
    notes
}

fn device_name(profile: &Profile) -> String {
    let unnamed = match profile.platform {
        _ if profile.operations.is_empty() => "a CPU",
        Platform::Cuda => "a GPU",
        Platform::Rocm => "an AMD GPU",
        Platform::Ascend => "an Ascend NPU",
    };
    profile.device.clone().unwrap_or_else(|| unnamed.to_owned())
}

/// The device's built-in model or else one that stands in, and whether that lacks the device's fabric.
fn model_of(profile: &Profile) -> (&'static str, bool) {
    let name = profile.device.as_deref().unwrap_or_default();
    let stand_in = match profile.platform {
        Platform::Cuda => "base/gpu",
        Platform::Rocm => "mi300x",
        Platform::Ascend => "a2a3",
    };
    model::builtin_for_device(name).map_or((stand_in, true), |model| (model, model::is_pcie_card(name)))
}
