//! Choosing an algorithm and a protocol as NCCL does: by rated times, which are not the real ones.

use super::job::Job;
use crate::engine::Time;
use crate::model::collective::{Algorithm, Collectives, Protocol, ProtocolName};
use crate::model::fabric::Wiring;
use crate::model::{Cost, Model};
use crate::workload::body::fabric::Pattern;

/// A barrier of more members than this uses a tree, since a direct one sends a message between every pair.
const MAX_DIRECT_BARRIER: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub algorithm: Algorithm,
    pub protocol: Protocol,
}

/// How a job runs on this model, or why it cannot. `wanted` is the algorithm that the call named.
pub(super) fn choose(
    model: &Model,
    library: &Collectives,
    job: Job,
    wanted: Algorithm,
) -> Result<Choice, String> {
    let fits = |algorithm| match job.pattern {
        Pattern::SendReceive | Pattern::Barrier => false,
        Pattern::AllToAll => matches!(algorithm, Algorithm::Ring | Algorithm::Direct),
        _ => algorithm != Algorithm::Auto,
    };
    if wanted != Algorithm::Auto && !fits(wanted) {
        return Err(format!("{} has no `{wanted}` algorithm; use `direct` or `ring`", job.pattern));
    }
    let forced = [wanted, library.algorithm].into_iter().find(|&algorithm| fits(algorithm));
    if forced == Some(Algorithm::InSwitch) {
        switch_can(model, job)?;
    }
    let algorithms = forced.map_or_else(|| candidates(model, library, job), |algorithm| vec![algorithm]);
    let names = protocols(model, library, job);
    let choices = algorithms.iter().flat_map(|&algorithm| {
        names.iter().filter_map(move |&name| {
            let protocol = match (algorithm, name) {
                (Algorithm::InSwitch, _) => model.in_switch.0,
                (_, ProtocolName::Ll) => model.ll.0,
                (_, ProtocolName::Ll128) => model.ll128.0,
                _ => model.simple.0,
            };
            Some(Choice { algorithm, protocol: protocol? })
        })
    });
    let best = choices.min_by_key(|choice| rating(model, job, choice).unwrap_or(Time::NEVER));
    let mut choice =
        best.ok_or_else(|| format!("model `{}` has no `{}` protocol", model.name(), names[0]))?;
    if job.pattern.is_pairwise() {
        let protocol = &mut choice.protocol;
        protocol.channels = library.peer_channels.unwrap_or(protocol.channels);
        protocol.chunk = protocol.chunk.min(library.peer_chunk.unwrap_or(u64::MAX));
    }
    Ok(choice)
}

fn protocols(model: &Model, library: &Collectives, job: Job) -> Vec<ProtocolName> {
    match library.protocol {
        ProtocolName::Auto if job.pattern.is_pairwise() => {
            let peers = if job.pattern == Pattern::AllToAll { job.members().into() } else { 1 };
            let is_small = library.peer_ll_limit.is_some_and(|limit| job.bytes / peers <= limit);
            vec![if is_small && model.ll.0.is_some() { ProtocolName::Ll } else { ProtocolName::Simple }]
        }
        ProtocolName::Auto => vec![ProtocolName::Simple, ProtocolName::Ll, ProtocolName::Ll128],
        name => vec![name],
    }
}

fn is_wired(model: &Model, wiring: Wiring) -> bool {
    model.links.0.is_some_and(|links| links.topology == wiring)
}

fn switch_can(model: &Model, job: Job) -> Result<(), String> {
    let nodes = job.by_node();
    if !is_wired(model, Wiring::Switch) || model.in_switch.0.is_none() {
        Err(format!("model `{}` has no switch that can do `in_switch`", model.name()))
    } else if nodes.len() > 1 && job.pattern != Pattern::AllReduce {
        Err(format!("an `in_switch` {} needs the whole group in one node", job.pattern))
    } else if nodes.iter().any(|members| members.len() != nodes[0].len()) {
        Err("`in_switch` needs as many of the group in each of its nodes".to_owned())
    } else {
        Ok(())
    }
}

fn candidates(model: &Model, library: &Collectives, job: Job) -> Vec<Algorithm> {
    let nodes = job.by_node();
    match job.pattern {
        Pattern::AllToAll | Pattern::SendReceive => vec![Algorithm::Direct],
        Pattern::Barrier if job.members() <= MAX_DIRECT_BARRIER => vec![Algorithm::Direct],
        Pattern::Barrier => vec![Algorithm::Tree],
        // A ring would leave most of a mesh's links idle.
        _ if is_wired(model, Wiring::Mesh) && nodes.len() == 1 => vec![Algorithm::Direct],
        Pattern::AllReduce => {
            let is_large = library.in_switch_ranks.is_some_and(|least| nodes[0].len() >= least as usize);
            let switch = (is_large && switch_can(model, job).is_ok()).then_some(Algorithm::InSwitch);
            [Algorithm::Ring]
                .into_iter()
                .chain((nodes.len() > 1).then_some(Algorithm::Tree))
                .chain(switch)
                .collect()
        }
        _ => vec![Algorithm::Ring],
    }
}

/// The library's estimate: a fixed time, a time for each step, and the bytes that a rank sends.
fn rating(model: &Model, job: Job, choice: &Choice) -> Option<Time> {
    let Protocol { rated_base, rated_step, rated_bandwidth, .. } = choice.protocol;
    let (rate, phases) = (rated_bandwidth?, job.phases());
    let (members, nodes) = (u64::from(job.members()), job.by_node().len() as u64);
    let (local, levels) = (members / nodes, u64::from(nodes.ilog2()));
    let others = job.bytes - job.bytes / members;
    let (steps, crossings, bytes) = match choice.algorithm {
        Algorithm::InSwitch => {
            // With many nodes, the network's share is the larger.
            let across = 2 * (job.bytes - job.bytes / nodes);
            (1, 2 * levels, across.max(job.bytes + job.bytes / local))
        }
        Algorithm::Tree => (phases * (local - 1 + levels), phases * levels, phases * job.bytes),
        Algorithm::Direct => (phases, phases * u64::from(nodes > 1), phases * others),
        _ if job.pattern == Pattern::Broadcast => (members - 1, nodes - 1, job.bytes),
        _ => (phases * (members - 1), if nodes > 1 { phases * nodes } else { 0 }, phases * others),
    };
    let mean = |cost: Option<Cost>| cost.map_or(Time::ZERO, |cost| cost.mean);
    let network = mean(model.network.0.map(|network| network.latency)) * crossings;
    Some(mean(rated_base) + mean(rated_step) * steps + network + rate.time(bytes))
}
