//! Finding the memory that a step names on another rank, and the engine that goes there.

use crate::device::fabric::{Carrier, QueueId};
use crate::device::kernels::context::Context;
use crate::device::kernels::ids::ThreadId;
use crate::device::kernels::site::Site;
use crate::io::SourceSpan;
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::CompiledStep;
use crate::workload::body::fabric::{Symmetric, Via};

/// Refuses regions that bytes cannot be moved between as they are.
pub(super) fn same_dtype(a: &Site, b: &Site, place: SourceSpan) -> Result<(), ProgramError> {
    match a.view.dtype == b.view.dtype {
        true => Ok(()),
        false => Err(ProgramError::new(
            place,
            format!("a transfer does not convert, and `{}` and `{}` differ in `dtype`", a.name, b.name),
        )),
    }
}

/// Finds a region on the peer. If no window opens it, the run fails and there is none.
pub(super) fn reach<'p>(
    role: ThreadId,
    region: &'p Symmetric,
    via: &Via,
    step: &'p CompiledStep,
    cx: &mut Context<'_, 'p>,
) -> Result<Option<Site<'p>>, ProgramError> {
    let (own, variables, program) =
        (cx.threads.block_of(role).rank, cx.threads.variables(role), cx.env.program);
    let (rank, view) = (via.peer(own, program.ranks, variables)?, region.view(variables)?);
    let name = program.symbol(region.tensor);
    if rank == own || program.domains.iter().any(|domain| domain.opens(view.buffer, own, rank)) {
        return Ok(Some(Site { rank, space: Space::Gm, name, view }));
    }
    let cause =
        format!("its `{}` goes to rank {rank}, and no window that they share holds `{name}`", step.label);
    let fix =
        format!("put `{name}` in the `window` of a domain in which ranks {own} and {rank} are in one group");
    cx.fail(role, step, Diagnostic::error("outside_window", cause).with("peer", rank).with("fix", fix));
    Ok(None)
}

/// The engine and the queue that a step names. By default a core has a channel of its own.
pub(super) fn engine(
    role: ThreadId,
    via: &Via,
    peer: u32,
    cx: &mut Context,
) -> Result<Option<Carrier>, ProgramError> {
    let Some(engine) = via.engine.engine(cx.env.model) else { return Ok(None) };
    let number = match (engine.channels, &via.channel) {
        (None, _) => peer,
        (Some(count), Some(channel)) => {
            channel.within(cx.threads.variables(role), "`channel`", 0..=i64::from(count) - 1)? as u32
        }
        (Some(count), None) => cx.threads.core_of(role).index % count,
    };
    Ok(Some(Carrier::Engine(
        QueueId { rank: cx.threads.block_of(role).rank, engine: via.engine, number },
        engine,
    )))
}
