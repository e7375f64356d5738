//! Steps on logical endpoints: the host's calls, and fabric operations.

use rustc_hash::FxHashMap;

use super::operation::{Awaits, Notification, PendingCall, RemoteOperation, Transfer};
use super::peer::same_dtype;
use super::requests::{Request, Requests};
use super::transfer::note_transfer;
use crate::context::Env;
use crate::device::causes::{EventId, How};
use crate::device::fabric::endpoint::{
    Claim, Extent, Id, Misuse, Name, Registry, Spec, Use, misuse, multiple,
};
use crate::device::fabric::{Carrier, Move, RequestId};
use crate::device::kernels::context::Context;
use crate::device::kernels::hazard::{Guard, Mode, NewAccess};
use crate::device::kernels::ids::ThreadId;
use crate::device::kernels::site::Site;
use crate::engine::Time;
use crate::model::{Space, fabric};
use crate::trace::Diagnostic;
use crate::workload::body::fabric::{Ending, EndpointId, EndpointOp, HostCall};
use crate::workload::body::{CompiledStep, Expr};
use crate::workload::{ProgramError, View};

/// Sizes and offsets of fabric operations are multiples of this, and a put counts in such units.
const UNIT: u64 = 16;
const COUNTER_BYTES: u64 = 8;
const COUNTER_ALIGNMENT: u64 = 256;
const MAX_OFFSET: i64 = 1 << 60;

#[derive(Default)]
pub(super) struct Endpoints<'p> {
    registry: Option<Registry>,
    names: FxHashMap<&'p str, Name>,
    /// Host calls that wait for another rank's.
    waiting: Vec<RequestId>,
    /// Where each handle was exported.
    exports: FxHashMap<(u32, Name), EventId>,
}

impl<'p> Endpoints<'p> {
    fn name(&mut self, name: &'p str) -> Name {
        let next = self.names.len() as Name;
        *self.names.entry(name).or_insert(next)
    }

    /// The addresses of the counters that an operation would raise, if it were issued now.
    pub fn signalled(
        &mut self,
        rank: u32,
        op: &EndpointOp,
        variables: &[i64],
    ) -> Option<Vec<(u32, u64, u64)>> {
        let offset = op
            .counter
            .as_ref()
            .or(op.flag.as_ref().and(Some(&op.offset)))?
            .within(variables, "", 0..=MAX_OFFSET)
            .ok()? as u64;
        let index = op.id.index.as_ref().map_or(Ok(0), |index| index.value(variables)).ok()? as u32;
        let id = Id { range: *self.names.get(op.id.name.as_str())?, index };
        let usage = Use { kind: op.kind, offset, bytes: COUNTER_BYTES, counted: false };
        let extents = self.registry.as_mut()?.reach(rank, id, usage).ok()?;
        Some(
            extents
                .iter()
                .map(|extent| (extent.rank, extent.memory.buffer, extent.memory.extent().start))
                .collect(),
        )
    }

    fn registry(&mut self, env: &Env) -> &mut Registry {
        self.registry.get_or_insert_with(|| Registry::new(limits(env)))
    }
}

fn limits(env: &Env) -> fabric::Endpoints {
    env.model.endpoints.0.expect("the body was checked against the model")
}

/// Begins the message of a misuse with its endpoint's name.
fn about(name: &EndpointId, id: Id, misuse: Misuse) -> Diagnostic {
    let name = if name.index.is_some() { format!("{}[{}]", name.name, id.index) } else { name.name.clone() };
    misuse.reworded(|cause| format!("endpoint `{name}` {cause}")).with("endpoint", name)
}

/// Memory that was bound to an endpoint.
fn bound<'p>(rank: u32, view: View, env: &Env<'p>) -> Site<'p> {
    Site {
        rank,
        space: Space::Gm,
        name: env.program.symbol(env.program.tensors[view.buffer as usize].name),
        view,
    }
}

impl<'p> Endpoints<'p> {
    fn endpoint_id(
        &mut self,
        role: ThreadId,
        id: &'p EndpointId,
        cx: &mut Context<'_, 'p>,
    ) -> Result<Id, ProgramError> {
        let index = id
            .index
            .as_ref()
            .map(|index| index.within(cx.threads.variables(role), "an id's index", 0..=i32::MAX.into()));
        Ok(Id { range: self.name(&id.name), index: index.transpose()?.unwrap_or(0) as u32 })
    }

    pub fn host_call(
        &mut self,
        role: ThreadId,
        name: &'p EndpointId,
        call: &'p HostCall,
        step: &'p CompiledStep,
        requests: &mut Requests<'p>,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        let (id, rank, variables) = (
            self.endpoint_id(role, name, cx)?,
            cx.threads.block_of(role).rank,
            cx.threads.variables(role).to_vec(),
        );
        let size =
            |value: &Expr, what| value.within(&variables, what, 0..=MAX_OFFSET).map(|value| value as u64);
        let (now, ranks) = (cx.env.clock.now, i64::from(cx.env.program.ranks));
        let handle = if let HostCall::Export(handle) = call { Some(self.name(handle)) } else { None };
        let (registry, mut awaits, mut memory) = (self.registry(cx.env), Awaits::Nothing, None);
        let outcome = match call {
            HostCall::Reserve(count) => {
                registry.reserve(rank, id.range, size(count, "`count`")?.min(u32::MAX.into()) as u32)
            }
            HostCall::Release => registry.release(rank, id.range),
            HostCall::Create { kind, bytes, devices, counted, ipc, holds } => {
                let bytes = bytes.within(&variables, "`bytes`", 1..=MAX_OFFSET)? as u64;
                let (devices, counted) = (
                    devices.within(&variables, "`devices`", 1..=ranks)? as u32,
                    counted.value(&variables)? != 0,
                );
                let claim = Claim { id, own_id: name.index.is_none(), holds: *holds, now };
                registry.create(rank, claim, Spec { kind: *kind, bytes, devices, counted, ipc: *ipc })
            }
            HostCall::AddDevice => registry.add_device(rank, id, now),
            HostCall::Export(_) => registry.export(rank, id, handle.unwrap_or_default()),
            HostCall::Import { kind, handle, peer, holds } => {
                let peer = peer.within(&variables, "`peer`", 0..=ranks - 1)? as u32;
                awaits = Awaits::Export { peer, handle, kind: *kind, holds: *holds };
                Ok(())
            }
            HostCall::WaitReady(timeout) => {
                let timeout = Some(timeout.time(&variables)?).filter(|&timeout| timeout > Time::ZERO);
                let deadline = timeout.map_or(Time::NEVER, |timeout| now + timeout);
                awaits = Awaits::Readiness { delay: cx.env.meter.pay(limits(cx.env).ready), deadline };
                Ok(())
            }
            HostCall::Bind(region, offset) => {
                let view = *memory.insert(region.view(&variables)?);
                if !view.is_contiguous() || view.flat(0..view.bytes()).is_none() {
                    return Err(ProgramError::new(
                        region.place,
                        "bound memory is contiguous, in a tensor of fewer than 2^32 elements",
                    ));
                }
                registry.bind(rank, id, size(offset, "`offset`")?, view)
            }
            HostCall::Unbind(offset) => {
                registry.unbind(rank, id, size(offset, "`offset`")?).map(|view| memory = Some(view))
            }
            HostCall::Destroy => registry.destroy(rank, id),
        };
        if let Err(misuse) = outcome {
            cx.fail(role, step, about(name, id, misuse));
            return Ok(());
        }
        let earliest = now + cx.env.meter.pay(limits(cx.env).call);
        let key = requests.add(
            role,
            step,
            Ending::Sync,
            RemoteOperation::Host(PendingCall { name, id, earliest, awaits }),
            cx,
        );
        let end = requests.mark_end(key, None, cx);
        self.exports.extend(handle.map(|handle| (rank, handle)).zip(end));
        memory.inspect(|&view| requests.note_use(key, &bound(rank, view, cx.env), How::Bind, cx));
        cx.uncore.fabric.remind(earliest, key);
        match (call, awaits) {
            (HostCall::Export(_) | HostCall::AddDevice, _) => {
                std::mem::take(&mut self.waiting)
                    .into_iter()
                    .for_each(|key| self.poll_host(key, requests, cx));
            }
            (_, Awaits::Readiness { deadline, .. }) if deadline < Time::LIMIT => {
                cx.uncore.fabric.remind(deadline, key)
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends a host call if what it waits for has come, and otherwise arranges to look again.
    pub fn poll_host(&mut self, key: RequestId, requests: &mut Requests<'p>, cx: &mut Context<'_, 'p>) {
        let Some(&Request { operation: RemoteOperation::Host(pending), role, origin, since, .. }) =
            requests.open.get(key)
        else {
            return;
        };
        let (PendingCall { name, id, earliest, awaits }, rank, now) =
            (pending, origin.rank, cx.env.clock.now);

        let outcome = match awaits {
            _ if now < earliest => return,
            Awaits::Nothing => Ok(()),
            Awaits::Export { peer, handle, kind, holds } => {
                let handle = (peer, self.name(handle));
                if !self.registry(cx.env).is_exported(handle) {
                    return self.waiting.push(key);
                }
                let exported = self.exports.get(&handle).copied();
                requests.mark_end(key, exported, cx);
                let claim = Claim { id, own_id: name.index.is_none(), holds, now };
                self.registry(cx.env).import(rank, claim, handle, kind)
            }
            Awaits::Readiness { delay, deadline } => {
                let registry = self.registry(cx.env);
                match registry.complete_since(rank, id).map(|since| since.map(|since| since + delay)) {
                    Err(misuse) => Err(misuse),
                    Ok(Ok(ready)) if ready <= now.min(deadline) => registry.saw_ready(rank, id),
                    Ok(Ok(ready)) if now < deadline => {
                        return cx.uncore.fabric.remind(ready.min(deadline), key);
                    }
                    Ok(Err(_)) if now < deadline => return self.waiting.push(key),
                    Ok(ready) => {
                        let why = ready.map_or_else(
                            |why| why,
                            |ready| format!("it would be {} later", ready - deadline),
                        );
                        let cause =
                            format!("is not ready by its deadline, after {}: {why}", deadline - since);
                        Err(misuse(
                            "endpoint_timeout",
                            cause,
                            "give it a longer `timeout`, and have every member call `add_device`",
                        ))
                    }
                }
            }
        };
        match outcome {
            Ok(()) => requests.close(key, cx),
            Err(misuse) => cx.fail(role, origin.step, about(name, id, misuse)),
        }
    }

    /// Says why a host call never ends.
    pub fn explain_host(
        &mut self,
        rank: u32,
        PendingCall { name, id, awaits, .. }: PendingCall,
        env: &Env,
    ) -> Diagnostic {
        let why = match (awaits, self.registry(env).complete_since(rank, id)) {
            (Awaits::Export { peer, handle, .. }, _) => {
                let cause = format!(
                    "is to be imported from rank {peer}, which exports no living endpoint as `{handle}`"
                );
                misuse(
                    "endpoint_missing",
                    cause,
                    format!("`export` it on rank {peer}, and destroy it only after the import"),
                )
            }
            (_, Ok(Err(why))) => misuse(
                "endpoint_not_ready",
                format!("never becomes ready: {why}"),
                "have every member call `add_device`",
            ),
            _ => misuse(
                "endpoint_missing",
                "was destroyed during a `wait_ready`",
                "destroy it after its last use",
            ),
        };
        about(name, id, why)
    }

    pub fn fabric_operation(
        &mut self,
        role: ThreadId,
        op: &'p EndpointOp,
        step: &'p CompiledStep,
        requests: &mut Requests<'p>,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        let (id, local) = (self.endpoint_id(role, &op.id, cx)?, cx.threads.site(role, &op.local)?);
        let (variables, bytes) = (cx.threads.variables(role), local.view.bytes());
        let offset =
            |value: &Expr| value.within(variables, "an offset", 0..=MAX_OFFSET).map(|value| value as u64);
        let usage = Use { kind: op.kind, offset: offset(&op.offset)?, bytes, counted: op.counter.is_some() };
        let counter = op.counter.as_ref().map(offset).transpose()?;
        let flag = op.flag.as_ref().map(|flag| flag.value(variables)).transpose()?;
        let number = op.barrier.number(variables)?;
        let (data, counters) = match resolve(self.registry(cx.env), id, &local, usage, counter) {
            Ok(extents) => extents,
            Err(misuse) => {
                cx.fail(role, step, about(&op.id, id, misuse));
                return Ok(());
            }
        };
        let site = |extent: &Extent| bound(extent.rank, extent.memory, cx.env);
        let word = |extent: &Extent| Site {
            view: extent.memory.flat(0..extent.memory.dtype.bytes()).unwrap_or_default(),
            ..site(extent)
        };
        if cx.values.is_some() {
            data.iter().try_for_each(|extent| same_dtype(&local, &site(extent), step.place))?;
        }
        let counted = counters.iter().map(|extent| Notification {
            counter: word(extent),
            sets: false,
            value: bytes as i64,
        });
        let flags = data
            .iter()
            .filter(|extent| extent.from == 0)
            .filter_map(|extent| Some(Notification { counter: word(extent), sets: true, value: flag? }));
        let (signals, count) =
            (counted.chain(flags).collect(), if op.is_get { bytes } else { bytes / UNIT } as i64);
        let remote = data
            .iter()
            .map(|extent| (site(extent), (extent.from / local.view.dtype.bytes()) as usize))
            .collect();
        let transfer = Transfer {
            local,
            remote,
            is_get: op.is_get,
            reduce: op.reduce,
            data: Vec::new(),
            signals,
            barrier: Some((number, count)),
        };
        let counters: Vec<_> = counters.iter().map(site).collect();
        cx.threads.lane(role).walker.worked();
        cx.threads.core_of(role).active += 1;
        let epoch = cx.start_on_barrier(role, number, step, count);
        let key = requests.add(role, step, Ending::None, RemoteOperation::Transfer(Box::new(transfer)), cx);
        requests.issuers.entry(role).or_default().unsubmitted.push(key);
        cx.uncore.fabric.remind(cx.env.clock.now + cx.env.meter.pay(limits(cx.env).issue), key);
        if let Some((end, journal)) = requests.mark_end(key, None, cx).zip(cx.hazards.journal.as_mut()) {
            journal.stand_for(epoch, (local.rank, requests.open[key].origin.task), [end]);
            let (issue, guard) =
                (cx.threads.issue(role, step), Guard::Barrier { number, phase: epoch.count - 1 });
            cx.access(
                role,
                NewAccess {
                    issue,
                    site: &local,
                    mode: if op.is_get { Mode::Write } else { Mode::Read },
                    epoch,
                    guard,
                },
            );
            cx.hazards.must_await(role, step, epoch, guard, cx.threads);
            note_transfer(requests, key, cx);
            counters.iter().for_each(|counter| requests.note_use(key, counter, How::Update, cx));
        }
        Ok(())
    }
}

/// The memory behind an operation's data, and behind its counter.
fn resolve(
    registry: &mut Registry,
    id: Id,
    local: &Site,
    usage: Use,
    counter: Option<u64>,
) -> Result<(Vec<Extent>, Vec<Extent>), Misuse> {
    multiple("operation's size", usage.bytes, UNIT)?;
    multiple("operation's offset", usage.offset, UNIT)?;
    multiple("operation's offset in its buffer", local.view.extent().start, UNIT)?;
    if !local.view.is_contiguous() {
        return Err(misuse(
            "endpoint_alignment",
            format!("needs contiguous data, and this region of `{}` is strided", local.name),
            "issue one operation for each row",
        ));
    }
    let data = registry.reach(local.rank, id, usage)?;
    let Some(offset) = counter else { return Ok((data, Vec::new())) };
    multiple("counter's offset", offset, COUNTER_ALIGNMENT)?;
    if offset < usage.offset + usage.bytes && usage.offset < offset + COUNTER_BYTES {
        return Err(misuse(
            "endpoint_alignment",
            format!("has its counter at offset {offset}, inside the data"),
            "put the counter apart from the data",
        ));
    }
    Ok((data, registry.reach(local.rank, id, Use { offset, bytes: COUNTER_BYTES, ..usage })?))
}

/// Hands the fabric all the operations that a role has issued since its last `fabric_submit`.
pub(super) fn fabric_submit<'p>(requests: &mut Requests<'p>, role: ThreadId, cx: &mut Context<'_, 'p>) {
    for key in std::mem::take(&mut requests.issuers.entry(role).or_default().unsubmitted) {
        let Request { operation: RemoteOperation::Transfer(transfer), since, .. } = &mut requests.open[key]
        else {
            continue;
        };
        let (ends, bytes, is_get) = (transfer.ends(), transfer.local.view.bytes(), transfer.is_get);
        *since = cx.env.clock.now;
        requests.dispatch(key, Move { ends, bytes, is_get, carrier: Carrier::Endpoint, caption: None }, cx);
    }
}
