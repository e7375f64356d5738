//! Choosing an algorithm and a protocol as NCCL does: by rated times, which are not the real ones.

use super::plan::Job;
use crate::engine::Time;
use crate::model::collective::{Algorithm, Collectives, Protocol, ProtocolName};
use crate::model::fabric::Wiring;
use crate::model::{Cost, Model};
use crate::scenario::body::fabric::Pattern;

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
    let pairwise = matches!(job.pattern, Pattern::AllToAll | Pattern::SendReceive);
    let fits = |algorithm| match job.pattern {
        Pattern::SendReceive | Pattern::Barrier => false,
        Pattern::AllToAll => matches!(algorithm, Algorithm::Ring | Algorithm::Direct),
        _ => algorithm != Algorithm::Auto,
    };
    if wanted != Algorithm::Auto && !fits(wanted) {
        return Err(format!("{} has no `{wanted}` algorithm; use `direct` or `ring`", job.pattern));
    }
    let forced = [wanted, library.algorithm].into_iter().find(|&algorithm| fits(algorithm));
    let algorithms = forced.map_or_else(|| candidates(model, library, job), |algorithm| vec![algorithm]);
    if algorithms == [Algorithm::InSwitch] && !is_under_one_switch(model, job) {
        return Err("`in_switch` needs the whole group on one switch".to_owned());
    }
    let names = match library.protocol {
        ProtocolName::Auto if pairwise => {
            let peers = if job.pattern == Pattern::AllToAll { job.nodes.len() as u64 } else { 1 };
            let small = library.peer_ll_limit.is_some_and(|limit| job.bytes / peers <= limit);
            vec![if small { ProtocolName::Ll } else { ProtocolName::Simple }]
        }
        ProtocolName::Auto => vec![ProtocolName::Simple, ProtocolName::Ll, ProtocolName::Ll128],
        name => vec![name],
    };
    let choices = algorithms.iter().flat_map(|&algorithm| {
        names.iter().filter_map(move |&name| {
            let keys = match (algorithm, name) {
                (Algorithm::InSwitch, _) => model.in_switch.0,
                (_, ProtocolName::Ll) => model.ll.0,
                (_, ProtocolName::Ll128) => model.ll128.0,
                _ => model.simple.0,
            };
            Some(Choice { algorithm, protocol: keys? })
        })
    });
    let mut choice =
        choices.min_by_key(|choice| rating(model, job, choice).unwrap_or(Time::NEVER)).ok_or_else(|| {
            let section = if algorithms == [Algorithm::InSwitch] {
                "in_switch".to_owned()
            } else {
                names[0].to_string()
            };
            format!("model `{}` has no `{section}` section", model.name())
        })?;
    if pairwise {
        choice.protocol.channels = library.peer_channels;
        choice.protocol.chunk = choice.protocol.chunk.min(library.peer_chunk);
    }
    Ok(choice)
}

fn is_under_one_switch(model: &Model, job: Job) -> bool {
    model.links.0.is_some_and(|links| links.topology == Wiring::Switch) && node_count(job) == 1
}

fn node_count(job: Job) -> u64 {
    job.nodes.chunk_by(|a, b| a == b).count() as u64
}

fn candidates(model: &Model, library: &Collectives, job: Job) -> Vec<Algorithm> {
    let is_mesh = model.links.0.is_some_and(|links| links.topology == Wiring::Mesh);
    let is_large = library.in_switch_ranks.is_some_and(|least| job.nodes.len() >= least as usize);
    match job.pattern {
        Pattern::AllToAll | Pattern::SendReceive => vec![Algorithm::Direct],
        Pattern::Barrier => vec![if job.nodes.len() <= 16 { Algorithm::Direct } else { Algorithm::Tree }],
        // A ring would leave most of a mesh's links idle.
        _ if is_mesh && node_count(job) == 1 => vec![Algorithm::Direct],
        Pattern::AllReduce if node_count(job) > 1 => vec![Algorithm::Ring, Algorithm::Tree],
        Pattern::AllReduce if is_large && is_under_one_switch(model, job) => {
            vec![Algorithm::Ring, Algorithm::InSwitch]
        }
        _ => vec![Algorithm::Ring],
    }
}

/// The library's estimate: a fixed time, a time for each step, and the bytes that a rank sends.
fn rating(model: &Model, job: Job, choice: &Choice) -> Option<Time> {
    let (members, nodes) = (job.nodes.len() as u64, node_count(job));
    let phases = if job.pattern == Pattern::AllReduce { 2 } else { 1 };
    let levels = u64::from(nodes.ilog2());
    let (steps, crossings, bytes) = match choice.algorithm {
        Algorithm::InSwitch => (1, 0, job.bytes + job.bytes / members),
        Algorithm::Tree => (phases * (members / nodes - 1 + levels), phases * levels, phases * job.bytes),
        Algorithm::Direct => {
            (phases, phases * u64::from(nodes > 1), phases * (job.bytes - job.bytes / members))
        }
        _ if job.pattern == Pattern::Broadcast => (members - 1, nodes - 1, job.bytes),
        _ => (phases * (members - 1), phases * (nodes - 1), phases * (job.bytes - job.bytes / members)),
    };
    let mean = |cost: Option<Cost>| cost.map_or(Time::ZERO, |cost| cost.mean);
    let Protocol { rated_base, rated_step, rated_bandwidth, .. } = choice.protocol;
    let network = mean(model.network.0.map(|network| network.latency)) * crossings;
    Some(mean(rated_base) + mean(rated_step) * steps + network + rated_bandwidth?.time(bytes))
}
