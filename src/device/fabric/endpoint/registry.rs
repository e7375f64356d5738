//! The host side of logical endpoints, and the rules that a fabric operation must keep.

use std::collections::BTreeMap;

use super::ids::{Alias, Id, Ids};
use super::{Misuse, Name, misuse};
use crate::engine::Time;
use crate::engine::units::size;
use crate::model::fabric::Endpoints;
use crate::workload::View;
use crate::workload::body::fabric::EndpointKind;

/// What `create` asks for.
#[derive(Clone, Copy, Debug)]
pub(in crate::device) struct Spec {
    pub kind: EndpointKind,
    pub bytes: u64,
    /// How many devices must join a multicast endpoint.
    pub devices: u32,
    pub counted: bool,
    pub ipc: bool,
}

struct Endpoint {
    spec: Spec,
    /// The owner of a unicast endpoint, or the devices that have joined a multicast one.
    members: Vec<u32>,
    joined: Time,
    bindings: Vec<Binding>,
    /// An endpoint lives until the last id that names it is destroyed.
    aliases: u32,
}

/// Contiguous memory of one device, at an offset of an endpoint.
#[derive(Clone, Copy)]
struct Binding {
    rank: u32,
    offset: u64,
    memory: View,
}

/// A fabric operation's use of an endpoint.
#[derive(Clone, Copy, Debug)]
pub(in crate::device) struct Use {
    pub kind: EndpointKind,
    pub offset: u64,
    pub bytes: u64,
    pub counted: bool,
}

/// The memory behind some of an endpoint's bytes, on one device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::device) struct Extent {
    pub rank: u32,
    pub memory: View,
    /// How far into the operation's bytes it starts.
    pub from: u64,
}

pub(in crate::device) struct Registry {
    limits: Endpoints,
    ids: BTreeMap<u32, Ids>,
    endpoints: Vec<Endpoint>,
    /// By exporting rank and name.
    handles: BTreeMap<(u32, Name), usize>,
}

impl Registry {
    pub fn new(limits: Endpoints) -> Registry {
        Registry { limits, ids: BTreeMap::new(), endpoints: Vec::new(), handles: BTreeMap::new() }
    }

    fn ids(&mut self, rank: u32) -> &mut Ids {
        self.ids.entry(rank).or_default()
    }

    pub fn reserve(&mut self, rank: u32, range: Name, count: u32) -> Result<(), Misuse> {
        let limit = self.limits.ids;
        self.ids(rank).reserve(range, count, limit)
    }

    pub fn release(&mut self, rank: u32, range: Name) -> Result<(), Misuse> {
        self.ids(rank).release(range)
    }

    /// With `own_id`, the endpoint reserves one id for itself and frees it when it is destroyed.
    pub fn create(&mut self, rank: u32, claim: Claim, spec: Spec) -> Result<(), Misuse> {
        let multicast = spec.kind == EndpointKind::Multicast;
        for (lacks, what) in [
            (multicast && !self.limits.multicast, "multicast"),
            (spec.counted && !self.limits.counted, "counted"),
        ] {
            if lacks {
                let cause = format!("is to be a {what} endpoint, which this device does not support");
                return Err(misuse(
                    "endpoint_unsupported",
                    cause,
                    format!("use a model with `endpoints.{what}`"),
                ));
            }
        }
        self.aligned("size", spec.bytes)?;
        if self.limits.max_size != 0 && spec.bytes > self.limits.max_size {
            let cause =
                format!("is to hold {}, and the limit is {}", size(spec.bytes), size(self.limits.max_size));
            return Err(misuse("endpoint_limit", cause, "split the memory over several endpoints"));
        }
        let members = if multicast { Vec::new() } else { vec![rank] };
        self.endpoints.push(Endpoint { spec, members, joined: claim.now, bindings: Vec::new(), aliases: 0 });
        self.associate(rank, claim, self.endpoints.len() - 1, false)
    }

    fn associate(&mut self, rank: u32, claim: Claim, endpoint: usize, imported: bool) -> Result<(), Misuse> {
        let Claim { id, own_id, holds, now } = claim;
        let reserves = own_id && !self.ids(rank).is_reserved(id.range);
        if reserves {
            self.reserve(rank, id.range, 1)?;
        }
        let alias = Alias { endpoint, imported, holds: holds || reserves, since: now, seen_ready: false };
        self.ids(rank).associate(id, alias)?;
        self.endpoints[endpoint].aliases += 1;
        if reserves { self.release(rank, id.range) } else { Ok(()) }
    }

    pub fn destroy(&mut self, rank: u32, id: Id) -> Result<(), Misuse> {
        let alias = self.ids(rank).dissociate(id)?;
        self.endpoints[alias.endpoint].aliases -= 1;
        Ok(())
    }

    pub fn add_device(&mut self, rank: u32, id: Id, now: Time) -> Result<(), Misuse> {
        let (_, endpoint) = self.find(rank, id)?;
        endpoint.expect(EndpointKind::Multicast, "`add_device`")?;
        if endpoint.members.contains(&rank) {
            return Err(misuse("endpoint_membership", "already has this device", "add each device once"));
        } else if endpoint.members.len() as u32 == endpoint.spec.devices {
            let cause = format!("already has all its {} devices", endpoint.spec.devices);
            return Err(misuse("endpoint_membership", cause, "create it with more `devices`"));
        }
        endpoint.members.push(rank);
        endpoint.members.sort_unstable();
        endpoint.joined = now;
        Ok(())
    }

    pub fn export(&mut self, rank: u32, id: Id, handle: Name) -> Result<(), Misuse> {
        let (alias, endpoint) = self.find(rank, id)?;
        if alias.imported {
            return Err(misuse(
                "endpoint_export",
                "was imported, and only its owner can export it",
                "export it from the rank that created it",
            ));
        } else if !endpoint.spec.ipc {
            return Err(misuse(
                "endpoint_export",
                "was created without IPC, so it cannot be exported",
                "create it with `\"ipc\": true`",
            ));
        }
        self.handles.insert((rank, handle), alias.endpoint);
        Ok(())
    }

    /// Whether a rank has exported a living endpoint under this name.
    pub fn is_exported(&self, handle: (u32, Name)) -> bool {
        self.handles.get(&handle).is_some_and(|&endpoint| self.endpoints[endpoint].aliases > 0)
    }

    /// The handle must be exported.
    pub fn import(
        &mut self,
        rank: u32,
        claim: Claim,
        handle: (u32, Name),
        kind: EndpointKind,
    ) -> Result<(), Misuse> {
        let endpoint = self.handles[&handle];
        self.endpoints[endpoint].expect(kind, "this `import`")?;
        self.associate(rank, claim, endpoint, true)
    }

    /// Says when the driver's work on an endpoint can start, or else how many of its devices have joined.
    pub fn complete_since(&mut self, rank: u32, id: Id) -> Result<Result<Time, String>, Misuse> {
        let (alias, endpoint) = self.find(rank, id)?;
        Ok(match (endpoint.members.len() as u32, endpoint.spec.devices) {
            (joined, devices) if joined < devices => {
                Err(format!("{joined} of its {devices} devices have joined (ranks {:?})", endpoint.members))
            }
            _ => Ok(alias.since.max(endpoint.joined)),
        })
    }

    pub fn saw_ready(&mut self, rank: u32, id: Id) -> Result<(), Misuse> {
        self.ids(rank).alias(id).map(|alias| alias.seen_ready = true)
    }

    pub fn bind(&mut self, rank: u32, id: Id, offset: u64, memory: View) -> Result<(), Misuse> {
        let bytes = memory.bytes();
        self.aligned("binding's offset", offset)?;
        self.aligned("binding's length", bytes)?;
        self.aligned("bound memory's offset in its tensor", memory.extent().start)?;
        let endpoint = self.bindable(rank, id)?;
        endpoint.contains(offset, bytes)?;
        let overlaps = |old: &&Binding| old.rank == rank && old.offset < offset + bytes && offset < old.end();
        if let Some(old) = endpoint.bindings.iter().find(overlaps) {
            let cause = format!("already has memory at offsets {} to {}", old.offset, old.end());
            return Err(misuse("endpoint_binding", cause, "unbind it first"));
        }
        endpoint.bindings.push(Binding { rank, offset, memory });
        Ok(())
    }

    /// Returns the memory that was bound at `offset`.
    pub fn unbind(&mut self, rank: u32, id: Id, offset: u64) -> Result<View, Misuse> {
        let bindings = &mut self.bindable(rank, id)?.bindings;
        match bindings.iter().position(|binding| (binding.rank, binding.offset) == (rank, offset)) {
            Some(position) => Ok(bindings.remove(position).memory),
            None => Err(misuse(
                "endpoint_unbound",
                format!("has no binding that starts at offset {offset}"),
                "unbind with the offset of a `bind`",
            )),
        }
    }

    /// The memory that a fabric operation reaches, on each device behind the endpoint.
    pub fn reach(&mut self, rank: u32, id: Id, usage: Use) -> Result<Vec<Extent>, Misuse> {
        let own_access = self.limits.own_access;
        let (_, endpoint) = self.ready(rank, id)?;
        endpoint.expect(usage.kind, "this operation")?;
        match (usage.kind, endpoint.members.contains(&rank)) {
            (EndpointKind::Multicast, false) => return Err(not_a_member()),
            (EndpointKind::Unicast, true) if !own_access => {
                let cause = "is this device's own, which it cannot reach over the fabric";
                return Err(misuse("endpoint_unsupported", cause, "use a plain load or store"));
            }
            _ if usage.counted && !endpoint.spec.counted => {
                let cause = "was created without counted operations";
                return Err(misuse("endpoint_not_counted", cause, "create it with `\"counted\": true`"));
            }
            _ => endpoint.contains(usage.offset, usage.bytes)?,
        }
        let mut extents = Vec::new();
        for &member in &endpoint.members {
            endpoint.cover(member, usage, &mut extents)?;
        }
        Ok(extents)
    }

    fn find(&mut self, rank: u32, id: Id) -> Result<(Alias, &mut Endpoint), Misuse> {
        let alias = *self.ids(rank).alias(id)?;
        Ok((alias, &mut self.endpoints[alias.endpoint]))
    }

    fn ready(&mut self, rank: u32, id: Id) -> Result<(Alias, &mut Endpoint), Misuse> {
        self.find(rank, id).and_then(|found| match found.0.seen_ready {
            true => Ok(found),
            false => Err(misuse(
                "endpoint_not_ready",
                "is used before it is known to be ready",
                "add a `wait_ready` before this",
            )),
        })
    }

    fn bindable(&mut self, rank: u32, id: Id) -> Result<&mut Endpoint, Misuse> {
        let (alias, endpoint) = self.ready(rank, id)?;
        if alias.imported && endpoint.spec.kind == EndpointKind::Unicast {
            let cause = "is an imported unicast endpoint, whose memory only its owner binds";
            return Err(misuse("endpoint_binding", cause, format!("bind on rank {}", endpoint.members[0])));
        }
        if endpoint.members.contains(&rank) { Ok(endpoint) } else { Err(not_a_member()) }
    }

    fn aligned(&self, what: &str, bytes: u64) -> Result<(), Misuse> {
        multiple(what, bytes, self.limits.bind_alignment)
    }
}

/// The id that a created or imported endpoint takes.
#[derive(Clone, Copy, Debug)]
pub(in crate::device) struct Claim {
    pub id: Id,
    /// Whether the scenario gave a bare name, with no index into a range.
    pub own_id: bool,
    pub holds: bool,
    pub now: Time,
}

pub(in crate::device) fn multiple(what: &str, bytes: u64, of: u64) -> Result<(), Misuse> {
    if bytes.is_multiple_of(of) {
        return Ok(());
    }
    let cause = format!("needs its {what} to be a multiple of {of} bytes, and it is {bytes}");
    Err(misuse("endpoint_alignment", cause, format!("make it {}", bytes.next_multiple_of(of))))
}

fn not_a_member() -> Misuse {
    misuse(
        "endpoint_membership",
        "is a multicast endpoint that this device has not joined",
        "call `add_device` on this rank",
    )
}

impl Binding {
    fn end(&self) -> u64 {
        self.offset + self.memory.bytes()
    }
}

impl Endpoint {
    fn expect(&self, kind: EndpointKind, user: &str) -> Result<(), Misuse> {
        if self.spec.kind == kind {
            return Ok(());
        }
        let cause = format!("is a {} endpoint, and {user} needs a {kind} one", self.spec.kind);
        Err(misuse("endpoint_wrong_kind", cause, format!("name a {kind} endpoint")))
    }

    fn contains(&self, offset: u64, bytes: u64) -> Result<(), Misuse> {
        if offset + bytes <= self.spec.bytes {
            return Ok(());
        }
        let cause = format!(
            "has {} bytes, so offsets {offset} to {} lie outside it",
            self.spec.bytes,
            offset + bytes
        );
        Err(misuse("endpoint_out_of_range", cause, "create a larger endpoint"))
    }

    /// Adds one device's memory behind a range, which may span neighbouring bindings.
    fn cover(&self, rank: u32, usage: Use, extents: &mut Vec<Extent>) -> Result<(), Misuse> {
        let (mut at, end) = (usage.offset, usage.offset + usage.bytes);
        while at < end {
            let holds =
                |binding: &&Binding| binding.rank == rank && (binding.offset..binding.end()).contains(&at);
            let Some(binding) = self.bindings.iter().find(holds) else {
                let cause = format!("has no memory bound at offset {at} on rank {rank}");
                return Err(misuse(
                    "endpoint_unbound",
                    cause,
                    format!(
                        "bind it on rank {rank}, then pass a `group_barrier`, or a signal, on both ranks"
                    ),
                ));
            };
            let stop = end.min(binding.end());
            let memory = binding
                .memory
                .flat(at - binding.offset..stop - binding.offset)
                .expect("bound memory can be flattened");
            extents.push(Extent { rank, memory, from: at - usage.offset });
            at = stop;
        }
        Ok(())
    }
}
