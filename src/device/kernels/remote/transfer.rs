//! `get` and `put`, and the data of every transfer.

use smallvec::{SmallVec, smallvec};

use super::signal::Notification;
use super::{Deed, Post};
use crate::context::Env;
use crate::device::causes::How;
use crate::device::fabric::{Carrier, Move, QueueId, RequestId};
use crate::device::kernels::block::Site;
use crate::device::kernels::hazard::{Guard, Mode};
use crate::device::kernels::{Machine, ThreadId};
use crate::io::SourceSpan;
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::body::Step;
use crate::workload::body::fabric::{Reduction, Symmetric, TransferOp, Via};
use crate::workload::{ProgramError, View};

/// Enough deferred conditions for the runtime to refuse.
const TOO_MANY_CONDITIONS: u64 = 65;

pub(super) struct Transfer<'p> {
    pub local: Site<'p>,
    /// The memory on other ranks, each piece with the element of `local` at which it starts.
    pub remote: SmallVec<[(Site<'p>, usize); 1]>,
    pub is_get: bool,
    /// How a put combines with its destination, or a get combines the replicas.
    pub reduce: Option<Reduction>,
    pub data: Vec<f64>,
    /// Of a fabric operation: the counters that change as it lands, and its barrier with its count.
    pub signals: Vec<Notification<'p>>,
    pub barrier: Option<(usize, i64)>,
}

impl Transfer<'_> {
    /// Each source and destination.
    pub fn ends(&self) -> SmallVec<[(u32, u32); 1]> {
        let ends = |(site, _): &(Site, usize)| {
            if self.is_get { (site.rank, self.local.rank) } else { (self.local.rank, site.rank) }
        };
        let mut ends: SmallVec<_> = self.remote.iter().map(ends).collect();
        ends.dedup();
        ends
    }
}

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

impl<'p> Machine<'p> {
    pub(super) fn transfer(
        &mut self,
        role: ThreadId,
        op: &'p TransferOp,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let local = self.site(role, &op.local, env)?;
        let Some(remote) = self.reach(role, &op.remote, &op.via, step, env)? else { return Ok(()) };
        same_dtype(&local, &remote, step.place)?;
        if local.view.elements() != remote.view.elements() {
            let [here, there] =
                [local, remote].map(|site| format!("`{}` has {}", site.name, site.view.elements()));
            return Err(ProgramError::new(step.place, format!("{here} elements here, and {there}")));
        }
        let links = env.model.links.0.expect("the body was checked against the model");
        let (bytes, engine) = (local.view.bytes(), self.engine(role, &op.via, remote.rank, env)?);
        let per_peer = op.via.engine.engine(env.model).filter(|engine| engine.channels.is_none());
        if per_peer.is_some() && ![local.view, remote.view].iter().all(View::is_contiguous) {
            let cause = format!(
                "`{}` moves only contiguous data, and its `{}` is strided",
                op.via.engine.name(),
                step.label
            );
            let refusal = Diagnostic::error("async_completion_invalid", cause)
                .with("fix", "post one transfer for each row");
            self.fail(role, step, refusal, env);
            return Ok(());
        }
        self.lane(role).walker.worked();
        let (is_get, reduce) = (op.is_get, op.reduce);
        let transfer = Transfer {
            local,
            remote: smallvec![(remote, 0)],
            is_get,
            reduce,
            data: Vec::new(),
            signals: Vec::new(),
            barrier: None,
        };
        let ends = transfer.ends();
        let key = self.open(role, step, op.ending, Deed::Transfer(Box::new(transfer)), env);
        self.register(
            key,
            per_peer.map_or(0, |engine| engine.entries(bytes).min(TOO_MANY_CONDITIONS) - 1) as u32,
        );
        if let Some(epoch) = self.tick(role).filter(|_| !local.is_tensor()) {
            let (issue, mode) = (self.issue(role, step), if is_get { Mode::Write } else { Mode::Read });
            self.access(role, issue, &local, (mode, epoch), Guard::InOrder, env);
        }
        if engine.is_some() {
            self.maybe_lose(key, env);
        }
        let carrier = engine.unwrap_or(Carrier::Core(links.core_bandwidth));
        self.dispatch(key, Move { ends, bytes, is_get, carrier, caption: None }, env);
        self.note_transfer(key);
        Ok(())
    }

    /// A region on the peer. None if no window opens it, which ends the run.
    pub(super) fn reach(
        &mut self,
        role: ThreadId,
        region: &'p Symmetric,
        via: &Via,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<Option<Site<'p>>, ProgramError> {
        let (own, variables, program) = (self.block_of(role).rank, self.variables(role), env.program);
        let (rank, view) = (via.peer(own, program.ranks, variables)?, region.view(variables)?);
        let name = program.symbol(region.tensor);
        if rank == own || program.domains.iter().any(|domain| domain.opens(view.buffer, own, rank)) {
            return Ok(Some(Site { rank, space: Space::Gm, name, view }));
        }
        let cause =
            format!("its `{}` goes to rank {rank}, and no window that they share holds `{name}`", step.label);
        let fix = format!(
            "put `{name}` in the `window` of a domain in which ranks {own} and {rank} are in one group"
        );
        self.fail(
            role,
            step,
            Diagnostic::error("outside_window", cause).with("peer", rank).with("fix", fix),
            env,
        );
        Ok(None)
    }

    /// The engine and the queue that a step names. By default a core has a channel of its own.
    pub(super) fn engine(
        &mut self,
        role: ThreadId,
        via: &Via,
        peer: u32,
        env: &Env,
    ) -> Result<Option<Carrier>, ProgramError> {
        let Some(engine) = via.engine.engine(env.model) else { return Ok(None) };
        let number = match (engine.channels, &via.channel) {
            (None, _) => peer,
            (Some(count), Some(channel)) => {
                channel.within(self.variables(role), "`channel`", 0..=i64::from(count) - 1)? as u32
            }
            (Some(count), None) => self.core_of(role).index % count,
        };
        Ok(Some(Carrier::Engine(
            QueueId { rank: self.block_of(role).rank, engine: via.engine, number },
            engine,
        )))
    }

    /// Counts a notification or an engine's completion, and loses it if the model says so.
    pub(super) fn maybe_lose(&mut self, key: RequestId, env: &Env) {
        let post = &mut self.remote.posts[key];
        let (rank, count) = (post.origin.rank, &mut self.remote.losable[post.origin.rank as usize]);
        post.is_lost =
            env.model.inject.lost_completion.iter().any(|lost| (lost.rank, lost.post) == (rank, *count));
        *count += 1;
    }

    /// Gives a post to the fabric. A queue keeps one role's posts in order.
    pub(super) fn dispatch(&mut self, key: RequestId, work: Move, env: &mut Env<'p>) {
        let Post { role, start, .. } = self.remote.posts[key];
        if let (Carrier::Engine(queue, _), Some(start), Some(journal)) =
            (work.carrier, start, &mut self.remote.journal)
        {
            let (post, queues) =
                (&mut self.remote.posts[key], &self.remote.posters.entry(role).or_default().queues);
            let owner = (post.origin.rank, post.origin.task);
            post.start =
                Some(journal.event(owner, false, queues.get(&queue).copied().into_iter().chain([start])));
            let end = self.mark_end(key, None);
            self.remote.posters.entry(role).or_default().queues.extend(end.map(|end| (queue, end)));
        } else if self.remote.posts[key].end.is_none() {
            self.mark_end(key, None);
        }
        let caption = self.caption(key, env);
        self.uncore.with_fabric(env, |fabric, port| fabric.start_move(key, Move { caption, ..work }, port));
    }

    pub(super) fn note_transfer(&mut self, key: RequestId) {
        let (Deed::Transfer(transfer), true) = (&self.remote.posts[key].deed, self.checks) else { return };
        let (here, there) = match (transfer.is_get, transfer.reduce) {
            (true, _) => (How::Write, How::Read),
            (false, None) => (How::Read, How::Write),
            (false, Some(_)) => (How::Read, How::Update),
        };
        let remote = transfer.remote.iter().map(|piece| (piece.0, there));
        for (site, how) in remote.chain([(transfer.local, here)]).collect::<Vec<_>>() {
            self.note_use(key, &site, how);
        }
    }

    pub(super) fn read_source(&mut self, key: RequestId) -> Result<(), ProgramError> {
        let Post { deed, origin, .. } = &mut self.remote.posts[key];
        let (Deed::Transfer(transfer), Some(values)) = (deed, &mut self.values) else { return Ok(()) };
        if !transfer.is_get {
            transfer.data = values.read(&transfer.local, origin.step.place)?;
            return Ok(());
        }
        for (site, first) in &transfer.remote {
            for (at, value) in (*first..).zip(values.read(site, origin.step.place)?) {
                match transfer.data.get_mut(at).zip(transfer.reduce) {
                    Some((sum, reduce)) => *sum = reduce.apply(*sum, value),
                    None => transfer.data.push(value),
                }
            }
        }
        Ok(())
    }

    pub(super) fn write_destination(
        &mut self,
        key: RequestId,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let Post { deed: Deed::Transfer(transfer), origin, .. } = &mut self.remote.posts[key] else {
            return Ok(());
        };
        let (signals, data) = (std::mem::take(&mut transfer.signals), std::mem::take(&mut transfer.data));
        let (place, reduce) = (origin.step.place, transfer.reduce.filter(|_| !transfer.is_get));
        let targets = if transfer.is_get { smallvec![(transfer.local, 0)] } else { transfer.remote.clone() };
        // Before the data, so that a counter that is new to the run starts from what it held.
        signals.iter().try_for_each(|&signal| self.arrive_at_counter(key, signal, env))?;
        for (site, first) in targets {
            if let Some(values) = &mut self.values {
                let mut data = data[first..][..site.view.elements() as usize].to_vec();
                if let Some(reduce) = reduce {
                    data.iter_mut()
                        .zip(values.read(&site, place)?)
                        .for_each(|(new, old)| *new = reduce.apply(old, *new));
                }
                values.write(&site, &data, false, place)?;
            }
            self.overwrite_counters(&site, &signals, place, env)?;
        }
        Ok(())
    }
}
