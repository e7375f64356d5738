//! Steps on logical endpoints: the host's calls, and fabric operations.

use super::fabric::Labelled;
use super::{Compiler, reference};
use crate::engine::units::Dimension;
use crate::formats::scenario::file::body::BodyStep;
use crate::formats::scenario::verbs::required;
use crate::io::SourceSpan;
use crate::model::Space;
use crate::workload::ProgramError;
use crate::workload::body::Expr;
use crate::workload::body::fabric::{EndpointId, EndpointKind, EndpointOp, FabricOp, HostCall};
use crate::workload::expr::Subscript;

/// Each kind of step, with the other keys that it takes.
pub(super) const VERBS: &[(&str, &[&str])] = &[
    ("reserve", &["count"]),
    ("release", &[]),
    ("create", &["kind", "bytes", "devices", "counted", "ipc", "hold"]),
    ("add_device", &[]),
    ("export", &["handle"]),
    ("import", &["kind", "handle", "peer", "hold"]),
    ("wait_ready", &["timeout"]),
    ("bind", &["to", "offset"]),
    ("unbind", &["offset"]),
    ("destroy", &[]),
    ("fabric_put", &["to", "offset", "barrier", "kind", "counter", "flag"]),
    ("fabric_reduce", &["to", "offset", "barrier", "kind", "counter", "reduce"]),
    ("fabric_get", &["to", "offset", "barrier"]),
    ("fabric_pull_reduce", &["to", "offset", "barrier", "reduce"]),
    ("fabric_submit", &[]),
];

impl Compiler<'_> {
    pub(super) fn endpoint(&mut self, step: &BodyStep, verb: &str, place: SourceSpan) -> Labelled {
        if self.model.endpoints.0.is_none() {
            let cause = format!(
                "model `{}` has no logical endpoints, which `{verb}` needs: fabric instructions start with sm_100; \
                 use `--model b200`, or a model with an `endpoints` section",
                self.model.name()
            );
            return Err(ProgramError::new(self.places.key(place, verb), cause));
        }
        let moves = [&step.fabric_put, &step.fabric_reduce, &step.fabric_get, &step.fabric_pull_reduce];
        match moves.into_iter().flatten().next() {
            Some(from) => self.on_fabric(step, verb, from, place),
            None if step.fabric_submit => Ok((verb.to_owned(), FabricOp::Submit)),
            None => self.on_host(step, verb, place),
        }
    }

    fn on_fabric(&mut self, step: &BodyStep, verb: &str, from: &str, place: SourceSpan) -> Labelled {
        let [at, to_at, counter_at] = [verb, "to", "counter"].map(|key| self.places.key(place, key));
        let (to, pulls) = (&required(&step.to, verb, "to", place)?.0, step.fabric_pull_reduce.is_some());
        let is_get = pulls || step.fabric_get.is_some();
        let (id, local) = match is_get {
            true => (self.id(from, at)?, self.operand(to, true, to_at)?),
            false => (self.id(to, to_at)?, self.operand(from, false, at)?),
        };
        if local.space != Space::Shared {
            return Err(ProgramError::new(local.place, format!("`{verb}` needs a buffer in shared memory")));
        }
        let label = format!("{verb} {}", local.name);
        let operation = EndpointOp {
            is_get,
            local,
            id,
            kind: if pulls { EndpointKind::Multicast } else { step.kind.unwrap_or_default() },
            offset: self.or(&step.offset, 0, place, "offset")?,
            reduce: (pulls || step.fabric_reduce.is_some()).then(|| step.reduce.unwrap_or_default()),
            counter: step
                .counter
                .as_ref()
                .map(|offset| self.names.number(&offset.0, counter_at))
                .transpose()?,
            flag: self.optional(&step.flag, place, "flag")?,
            barrier: self.barrier(required(&step.barrier, verb, "barrier", place)?, place, "barrier")?,
        };
        Ok((label, FabricOp::Endpoint(operation)))
    }

    fn on_host(&mut self, step: &BodyStep, verb: &str, place: SourceSpan) -> Labelled {
        let [at, to_at, timeout_at] = [verb, "to", "timeout"].map(|key| self.places.key(place, key));
        let named = [
            &step.reserve,
            &step.release,
            &step.create,
            &step.add_device,
            &step.export,
            &step.import,
            &step.wait_ready,
            &step.unbind,
            &step.destroy,
        ];
        let id = match named.into_iter().flatten().next() {
            Some(id) => self.id(id, at)?,
            None => self.id(&required(&step.to, verb, "to", place)?.0, to_at)?,
        };
        let (kind, holds) = (step.kind.unwrap_or_default(), step.hold.unwrap_or(true));
        let handle = || required(&step.handle, verb, "handle", place).cloned();
        let call = match verb {
            "reserve" | "release" if id.index.is_some() => {
                return Err(ProgramError::new(at, format!("`{verb}` names a whole range, with no index")));
            }
            "reserve" => HostCall::Reserve(self.needed(&step.count, verb, place, "count")?),
            "release" => HostCall::Release,
            "create" => HostCall::Create {
                kind,
                bytes: self.needed(&step.bytes, verb, place, "bytes")?,
                devices: match (kind, &step.devices) {
                    (EndpointKind::Multicast, devices) => self.needed(devices, verb, place, "devices")?,
                    (_, None) => Expr::fixed(1, place),
                    _ => return Err(ProgramError::new(place, "only a `multicast` endpoint takes `devices`")),
                },
                counted: self.or(&step.counted, 0, place, "counted")?,
                ipc: step.ipc,
                holds,
            },
            "add_device" => HostCall::AddDevice,
            "export" => HostCall::Export(handle()?),
            "import" => HostCall::Import {
                kind,
                handle: handle()?,
                peer: self.needed(&step.peer, verb, place, "peer")?,
                holds,
            },
            "wait_ready" => HostCall::WaitReady(
                self.names.time(step.timeout.as_ref().map_or("0", |time| &time.0), timeout_at)?,
            ),
            "bind" => {
                let memory = self.symmetric(required(&step.bind, verb, verb, place)?, at)?;
                HostCall::Bind(memory, self.or(&step.offset, 0, place, "offset")?)
            }
            "unbind" => HostCall::Unbind(self.or(&step.offset, 0, place, "offset")?),
            _ => HostCall::Destroy,
        };
        Ok((format!("{verb} {}", id.name), FabricOp::Host(id, call)))
    }

    fn id(&self, text: &str, place: SourceSpan) -> Result<EndpointId, ProgramError> {
        let given = reference(text, place)?;
        let index = match &given.subscripts[..] {
            [] => None,
            [Subscript::At(index)] => Some(self.names.lower(index, Dimension::Number, place)?),
            _ => {
                return Err(ProgramError::new(
                    place,
                    "an endpoint id is a name with at most one index, as in `ids[1]`",
                ));
            }
        };
        Ok(EndpointId { name: given.name.to_owned(), index })
    }
}
