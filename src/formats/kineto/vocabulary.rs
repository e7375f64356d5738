//! What the names in a trace mean.

use super::event::Args;
use super::profile::{CallKind, Communication, Names, Ranks};
use super::scanner::{first_list, integer};
use crate::trace::CollectiveKind;
use crate::workload::streams::Direction;

/// The most ranks of a job.
pub(super) const MAX_WORLD: u32 = 1 << 20;

/// In lower case and without underscores, as libraries spell one thing in several ways.
fn plain(name: &str) -> String {
    name.chars().filter(|&letter| letter != '_').collect::<String>().to_lowercase()
}

/// What a call of CUDA's, HIP's or CANN's does. One that can launch nothing and takes no part in ordering has no kind.
pub(super) fn call_kind(name: &str) -> Option<CallKind> {
    let name = plain(name);
    let has = |word: &str| name.contains(word);
    Some(match () {
        () if has("graphlaunch") => CallKind::GraphLaunch,
        () if has("launch") && has("kernel") => CallKind::Launch,
        () if has("synchronize") && has("stream") => CallKind::SyncStream,
        () if has("synchronize") && has("event") => CallKind::SyncEvent,
        () if has("synchronize") => CallKind::SyncDevice,
        () if has("streamwaitevent") => CallKind::WaitEvent,
        () if has("eventrecord") => CallKind::RecordEvent,
        () if has("memcpy") && has("async") => CallKind::Copy,
        () if has("memcpy") => CallKind::BlockingCopy,
        () if ["cudafree", "hipfree", "cudafreehost"].contains(&name.as_str()) => CallKind::Free,
        // A call that the profiler has no name for may be a launch.
        () if ["launch", "memset", "invalid", "prefetch"].into_iter().any(has) => CallKind::Other,
        () => return None,
    })
}

/// Whether a kernel waits for other ranks.
pub(super) fn communicates(kernel: &str) -> bool {
    const WORDS: [&str; 8] =
        ["nccl", "rccl", "msccl", "crossdevicereduce", "allreduce", "allgather", "reducescatter", "alltoall"];
    let name = plain(kernel);
    // torch.compile names a kernel after every operator that it fused, even a collective that only reads its result.
    let is_compiled = name.starts_with("triton") && name.contains("fused");
    !is_compiled && WORDS.iter().any(|word| name.contains(word))
        || name.contains("deepep") && (name.contains("dispatch") || name.contains("combine"))
}

/// The direction of a copy with a name such as `Memcpy HtoD (Pinned -> Device)`.
pub(super) fn direction(copy: &str) -> Option<Direction> {
    match () {
        () if copy.contains("HtoD") || copy.contains("HostToDevice") => Some(Direction::ToDevice),
        () if copy.contains("DtoH") || copy.contains("DeviceToHost") => Some(Direction::ToHost),
        () => None,
    }
}

pub(super) fn collective_kind(name: &[u8]) -> Option<CollectiveKind> {
    const KINDS: [(&str, CollectiveKind); 10] = [
        ("barrier", CollectiveKind::Barrier),
        ("allreduce", CollectiveKind::AllReduce),
        ("allgather", CollectiveKind::AllGather),
        ("reducescatter", CollectiveKind::ReduceScatter),
        ("alltoall", CollectiveKind::AllToAll),
        ("broadcast", CollectiveKind::Broadcast),
        ("reduce", CollectiveKind::Broadcast),
        ("send", CollectiveKind::SendReceive),
        ("recv", CollectiveKind::SendReceive),
        ("receive", CollectiveKind::SendReceive),
    ];
    let name = plain(&String::from_utf8_lossy(name));
    KINDS.iter().find(|(word, _)| name.contains(word)).map(|&(_, kind)| kind)
}

/// The bytes of one element, from a name such as `BFloat16`, `long int` or `FP32`.
fn element_size(name: &[u8]) -> Option<u64> {
    const SIZES: [(&[&str], u64); 4] = [
        (&["float8", "fp8", "int8", "byte", "char", "bool"], 1),
        (&["16", "half", "short"], 2),
        (&["64", "double", "long"], 8),
        (&["32", "float", "int"], 4),
    ];
    let name = plain(&String::from_utf8_lossy(name));
    SIZES.iter().find(|(words, _)| words.iter().any(|word| name.contains(word))).map(|&(_, size)| size)
}

/// What an event's arguments say of a collective. `name` is the event's own, if that tells its kind.
pub(super) fn communication(name: &[u8], args: &Args, names: &mut Names) -> Communication {
    let number = |raw| u32::try_from(integer(raw)?).ok().filter(|&number| number <= MAX_WORLD);
    let bytes =
        |elements| u64::try_from(integer(elements)?).ok()?.checked_mul(element_size(args.element_type)?);
    // Older files have only the shape of the first input, on the range that names the collective.
    let of_shape = || {
        let first_type = args.input_types.split(|&byte| byte == b',').next()?;
        let mut sizes = first_list(args.input_sizes).peekable();
        sizes.peek().filter(|_| !name.is_empty())?;
        sizes.try_fold(element_size(first_type)?, u64::checked_mul)
    };
    let count = number(args.group_size).filter(|&count| count > 0);
    let is_listed = |count: &u32| first_list(args.group_ranks).count() == *count as usize;
    let ranks = match (number(args.first_rank), number(args.rank_stride), count) {
        (Some(first), Some(stride @ 1..), Some(count)) => Some(Ranks::Spaced { first, stride, count }),
        _ if count.as_ref().is_some_and(is_listed) => Some(Ranks::Listed(names.add(args.group_ranks))),
        _ => count.map(|count| {
            // PyTorch shortens a long list, but its start still gives the spacing.
            let mut listed = first_list(args.group_ranks).map(|rank| rank.min(MAX_WORLD.into()) as u32);
            let first = listed.next().unwrap_or(0);
            let stride = listed.next().map_or(1, |second| second.saturating_sub(first).max(1));
            Ranks::Spaced { first, stride, count }
        }),
    };
    Communication {
        kind: collective_kind(args.collective).or_else(|| collective_kind(name)),
        input: bytes(args.elements_in).or_else(of_shape),
        output: bytes(args.elements_out),
        group_name: (!args.group_name.is_empty()).then(|| names.add(args.group_name)),
        ranks,
        peer: number(args.target_rank).or(number(args.source_rank)),
    }
}

impl Communication {
    /// Takes from `other` what this lacks.
    pub fn complete_from(&mut self, other: &Communication) {
        self.kind = self.kind.or(other.kind);
        self.input = self.input.or(other.input);
        self.output = self.output.or(other.output);
        self.group_name = self.group_name.or(other.group_name);
        self.ranks = self.ranks.or(other.ranks);
        self.peer = self.peer.or(other.peer);
    }
}

impl Ranks {
    pub fn first(self, names: &Names) -> u32 {
        match self {
            Ranks::Spaced { first, .. } => first,
            Ranks::Listed(name) => first_list(names.get(name).as_bytes()).next().unwrap_or(0) as u32,
        }
    }

    /// In rising order.
    pub fn list(self, names: &Names) -> Vec<u32> {
        let all: Vec<u64> = match self {
            Ranks::Spaced { first, stride, count } => {
                (0..u64::from(count)).map(|nth| u64::from(first) + nth * u64::from(stride)).collect()
            }
            Ranks::Listed(name) => first_list(names.get(name).as_bytes()).collect(),
        };
        let mut ranks: Vec<u32> =
            all.into_iter().filter(|&rank| rank < MAX_WORLD.into()).map(|rank| rank as u32).collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }
}
