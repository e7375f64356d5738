//! Tells from its label what a wait or a message between ranks was part of.

/// A kind of kernel step that involves other ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RemoteCall {
    /// It needs no call on the other side.
    OneSided,
    Send,
    Receive,
    /// One of [`COLLECTIVES`], which starts when its last member calls it.
    Collective(usize),
}

const ONE_SIDED: [&str; 9] = [
    "get",
    "put",
    "notify",
    "fabric_get",
    "fabric_put",
    "fabric_reduce",
    "fabric_pull_reduce",
    "import",
    "wait_ready",
];
const COLLECTIVES: [&str; 6] =
    ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "group_barrier"];

impl RemoteCall {
    /// Such a step is labelled with its verb and its operand, and a wait within a block with one name.
    /// A `wait_signal` is none of these, as the signal may come from its own rank.
    pub fn of(label: &str) -> Option<RemoteCall> {
        let verb = match label {
            "flush" => return Some(RemoteCall::OneSided),
            "group_barrier" => label,
            _ => label.split_once(' ')?.0,
        };
        match verb {
            "send" => Some(RemoteCall::Send),
            "recv" => Some(RemoteCall::Receive),
            _ if ONE_SIDED.contains(&verb) => Some(RemoteCall::OneSided),
            _ => COLLECTIVES.iter().position(|&known| known == verb).map(RemoteCall::Collective),
        }
    }

    /// What the other ranks must call before it can start.
    pub fn counterpart(self) -> Option<RemoteCall> {
        match self {
            RemoteCall::OneSided => None,
            RemoteCall::Send => Some(RemoteCall::Receive),
            RemoteCall::Receive => Some(RemoteCall::Send),
            RemoteCall::Collective(_) => Some(self),
        }
    }
}
