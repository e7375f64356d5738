//! The keys of links, engines and endpoints. A model may leave any section out.

use super::Rate;
use super::setting::{Cost, choice};

/// Declares keys that a model gives whole or not at all, under each of one or more prefixes.
macro_rules! optional_sections {
    ($(#[doc = $about:literal])* $section:ident: $($holder:ident $prefix:literal),+ => $fields:tt) => {
        optional_sections!(@values $(#[doc = $about])* $section $fields);
        $(optional_sections!(@holder $section $holder $prefix $fields);)+
    };
    (@values $(#[doc = $about:literal])* $section:ident {
        $($(#[doc = $doc:literal])+ $field:ident: $kind:ty $([$range:expr])?,)*
    }) => {
        $(#[doc = $about])*
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct $section {
            $($(#[doc = $doc])+ pub $field: $kind,)*
        }
    };
    (@holder $section:ident $holder:ident $prefix:literal {
        $($(#[doc = $doc:literal])+ $field:ident: $kind:ty $([$range:expr])?,)*
    }) => {
        #[derive(Clone, Debug)]
        pub(crate) struct $holder(pub Option<$section>);

        impl $holder {
            pub(super) const KEYS: &[super::Key] = &[$(super::Key {
                name: concat!($prefix, ".", stringify!($field)),
                doc: concat!($($doc),+).trim_ascii(),
                form: <$kind as super::setting::Setting>::FORM,
            }),*];

            pub(super) fn read(reader: &super::key::Reader) -> crate::error::Result<Self> {
                if !Self::KEYS.iter().any(|key| reader.has(key.name)) {
                    return Ok(Self(None));
                }
                Ok(Self(Some($section {
                    $($field: reader.get(concat!($prefix, ".", stringify!($field)), None $(.or(Some($range)))?, None)?,)*
                })))
            }
        }
    };
}
pub(super) use optional_sections;

choice! {
    Wiring {
        Mesh = "mesh" | "full_mesh",
        Ring = "ring",
        Switch = "switch",
    }
}

optional_sections! {
    Links: LinkKeys "links" => {
        /// How a node's ranks are joined: each pair, each rank to its two neighbours, or each to one switch.
        topology: Wiring,
        /// One link in one direction.
        bandwidth: Rate,
        /// One way from a rank to the next, the switch included.
        latency: Cost,
        /// One core's own reads or writes of a peer's memory.
        core_bandwidth: Rate,
        /// A core's time to send a notification.
        notify: Cost,
    }
}

optional_sections! {
    Network: NetworkKeys "network" => {
        /// Ranks in a node. Nodes hold consecutive ranks.
        ranks_per_node: u32 [1..=4096],
        /// All of a node's network ports together, in one direction.
        bandwidth: Rate,
        /// One way between ranks of two nodes.
        latency: Cost,
    }
}

optional_sections! {
    /// A DMA engine.
    Engine: SdmaKeys "sdma", UrmaKeys "urma" => {
        /// Queues per device, each served in order. Left out, there is one for each peer.
        channels: Option<u32> [1..=4096],
        /// Entries that a queue holds. A core that posts to a full queue waits.
        depth: u64 [1..=1 << 30],
        /// The most bytes of one entry.
        entry: u64 [1..=1 << 50],
        /// A core's time to post one transfer.
        post: Cost,
        /// From the post until the engine can move data.
        start: Cost,
        /// One queue's bandwidth.
        bandwidth: Rate,
    }
}

optional_sections! {
    Endpoints: EndpointKeys "endpoints" => {
        /// Logical endpoint ids that a process can reserve.
        ids: u32 [1..=1 << 20],
        /// What an endpoint's size, and a binding's offset and length, are multiples of.
        bind_alignment: u64 [16..=1 << 40],
        /// The largest endpoint; 0 for no limit.
        max_size: u64,
        /// Whether the device has multicast endpoints.
        multicast: bool,
        /// Whether the device has counted operations.
        counted: bool,
        /// Whether a device can reach its own unicast endpoint.
        own_access: bool,
        /// One host call.
        call: Cost,
        /// From the creation, import or last join of an endpoint until it is ready.
        ready: Cost,
        /// A thread's time to issue one fabric operation.
        issue: Cost,
    }
}

impl Engine {
    /// How many entries of a queue a transfer takes.
    pub fn entries(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.entry).max(1)
    }
}
