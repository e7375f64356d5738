//! The totals of communication between ranks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Hertz, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Traffic {
    /// Each direction of each link that was used.
    pub links: Vec<LinkUse>,
    /// From the first kernel's start until the last kernel or transfer has ended.
    pub span: Time,
    /// Summed over ranks: the time with a transfer or a collective of the rank under way.
    pub communicating: Time,
    /// The part of that in which the rank also computed.
    pub hidden: Time,
    /// By rank: how long others had waited when it at last signalled them or joined their collective.
    pub held_up: Vec<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LinkUse {
    pub name: String,
    pub bytes: u64,
    pub bytes_per_second: u64,
}

impl Traffic {
    /// The share of what a link could have carried during the span.
    pub fn utilisation(&self, link: &LinkUse) -> f64 {
        Hertz(link.bytes_per_second.max(1)).time(link.bytes).share_of(self.span)
    }
}
