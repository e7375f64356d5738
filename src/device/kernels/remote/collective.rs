//! A rank's part in a collective: its regions, its values, and what it puts in order.

use std::rc::Rc;

use super::transfer::same_dtype;
use super::{Deed, Post};
use crate::context::Env;
use crate::device::causes::How;
use crate::device::fabric::PostKey;
use crate::device::fabric::collective::{Call, Party, Refusal, Terms};
use crate::device::kernels::block::Site;
use crate::device::kernels::{Machine, ThreadId};
use crate::workload::body::Step;
use crate::workload::body::fabric::{CollectiveOp, Partners, Pattern};
use crate::workload::{Program, ProgramError};

pub(super) struct Part<'p> {
    input: Option<Site<'p>>,
    output: Option<Site<'p>>,
    /// What `output` will hold.
    result: Rc<[f64]>,
}

impl<'p> Machine<'p> {
    pub(super) fn collective(
        &mut self,
        role: ThreadId,
        op: &'p CollectiveOp,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let [input, output] = [&op.input, &op.output]
            .map(|operand| operand.as_ref().map(|operand| self.site(role, operand, env)).transpose());
        let part = Part { input: input?, output: output?, result: Rc::default() };
        let (party, member, members, root) =
            seat(op, step, self.block_of(role).rank, self.variables(role), env.program)?;
        let bytes = part.bytes(op.pattern, members, step)?;
        let dtype = part.input.or(part.output).map(|site| site.view.dtype);
        let terms =
            Terms { pattern: op.pattern, bytes, dtype, root, algorithm: op.algorithm, reduce: op.reduce };
        self.lane(role).walker.worked();
        let post = self.open(role, step, op.ending, Deed::Collective(Box::new(part)), env);
        self.let_go(post, env);
        let caption = self.caption(post, env);
        match self
            .with_fabric(env, |fabric, port| fabric.call(Call { post, party, member, terms, caption }, port))
        {
            Ok(Some(posts)) => self.gather(&posts, terms, self.block_of(role).rank, env)?,
            Ok(None) => {}
            Err(Refusal::Failure(failure)) => self.fail(role, step, failure, env),
            Err(Refusal::Limit(cause)) => return Err(ProgramError::new(step.place, cause)),
        }
        Ok(())
    }

    /// Rank `last` has completed the calls of a collective, whose posts are in the order of its members.
    fn gather(
        &mut self,
        posts: &[PostKey],
        terms: Terms,
        last: u32,
        env: &mut Env,
    ) -> Result<(), ProgramError> {
        let (mut inputs, mut starts) = (Vec::new(), Vec::new());
        for &key in posts {
            let Post { deed: Deed::Collective(part), origin, since, start, .. } = &mut self.remote.posts[key]
            else {
                continue;
            };
            env.recorder
                .tally
                .iter_mut()
                .for_each(|tally| tally.held_up[last as usize] += env.clock.now - *since);
            *since = env.clock.now;
            starts.extend(*start);
            if let Some((values, input)) = self.values.as_mut().zip(part.input) {
                inputs.push(values.read(&input, origin.step.place)?);
            }
        }
        // Only the root's call is sure to precede the end of a collective that has one.
        let gate = match terms.pattern.has_root() {
            true => starts.get(terms.root as usize).copied(),
            false => self.mark_end(posts[0], starts),
        };
        let mut shared = None;
        for (member, &key) in posts.iter().enumerate() {
            self.mark_end(key, gate);
            let Deed::Collective(part) = &mut self.remote.posts[key].deed else { continue };
            if !inputs.is_empty() {
                part.result = shared.unwrap_or_else(|| result(terms, &inputs, member).into());
                let is_own = matches!(terms.pattern, Pattern::ReduceScatter | Pattern::AllToAll);
                shared = (!is_own).then(|| part.result.clone());
            }
            let input = part.input.filter(|_| !terms.pattern.has_root() || member == terms.root as usize);
            for (site, how) in [(input, How::Read), (part.output, How::Write)] {
                site.inspect(|site| self.note_use(key, site, how));
            }
        }
        Ok(())
    }

    pub(super) fn write_result(&mut self, key: PostKey) -> Result<(), ProgramError> {
        let Post { deed: Deed::Collective(part), origin, .. } = &self.remote.posts[key] else {
            return Ok(());
        };
        let target = self.values.as_mut().zip(part.output);
        target
            .map_or(Ok(()), |(values, output)| values.write(&output, &part.result, false, origin.step.place))
    }
}

/// The caller's party and its place there, the party's size, and the root's place.
pub(super) fn seat(
    op: &CollectiveOp,
    step: &Step,
    own: u32,
    variables: &[i64],
    program: &Program,
) -> Result<(Party, usize, u64, u32), ProgramError> {
    let ranks = 0..=i64::from(program.ranks) - 1;
    match &op.partners {
        Partners::Peer { rank, tag } => {
            let (peer, tag) = (rank.within(variables, "`peer`", ranks)? as u32, tag.value(variables)?);
            let (from, to) = if op.input.is_some() { (own, peer) } else { (peer, own) };
            Ok((Party::Pair { from, to, tag }, usize::from(op.input.is_none()), 2, 0))
        }
        Partners::Group(index, root) => {
            let domain = &program.domains[*index];
            let seat = domain.seats[own as usize];
            let seat = seat.ok_or_else(|| {
                ProgramError::new(
                    step.place,
                    format!("rank {own} is in no group of domain `{}`", domain.name),
                )
            })?;
            let group = &domain.groups[seat.group];
            let root =
                root.as_ref().map_or(Ok(group[0].into()), |root| root.within(variables, "`root`", ranks))?;
            let root = group.binary_search(&(root as u32)).map_err(|_| {
                ProgramError::new(
                    step.place,
                    format!("the `root`, rank {root}, is not in rank {own}'s group"),
                )
            })?;
            Ok((
                Party::Group { domain: *index, group: seat.group },
                seat.member,
                group.len() as u64,
                root as u32,
            ))
        }
    }
}

impl Part<'_> {
    /// The size of the whole buffer, if the regions fit one another.
    fn bytes(&self, pattern: Pattern, members: u64, step: &Step) -> Result<u64, ProgramError> {
        let (Some(input), Some(output)) = (self.input, self.output) else {
            return Ok(self.input.or(self.output).map_or(0, |site| site.view.bytes()));
        };
        same_dtype(&input, &output, step.place)?;
        let (given, made) = (input.view.elements(), output.view.elements());
        let (fits, rule) = match pattern {
            Pattern::AllGather => (made == given * members, "the result holds every member's input"),
            Pattern::ReduceScatter => (given == made * members, "the input holds every member's result"),
            Pattern::AllToAll => {
                (given == made && given.is_multiple_of(members), "both hold one equal part for each member")
            }
            _ => (given == made, "they must have as many"),
        };
        let cause = || {
            format!(
                "`{}` has {given} elements and `{}` has {made}, in a group of {members}; {rule}",
                input.name, output.name
            )
        };
        if fits {
            Ok(input.view.bytes().max(output.view.bytes()))
        } else {
            Err(ProgramError::new(step.place, cause()))
        }
    }
}

/// What one member ends up with.
fn result(terms: Terms, inputs: &[Vec<f64>], member: usize) -> Vec<f64> {
    let share = inputs[0].len() / inputs.len();
    let own = member * share..(member + 1) * share;
    let reduced = |at: usize| {
        inputs.iter().filter_map(|input| input.get(at).copied()).reduce(|a, b| terms.reduce.apply(a, b))
    };
    match terms.pattern {
        Pattern::AllReduce => (0..inputs[0].len()).filter_map(reduced).collect(),
        Pattern::ReduceScatter => own.filter_map(reduced).collect(),
        Pattern::AllGather => inputs.concat(),
        Pattern::AllToAll => {
            inputs.iter().filter_map(|input| input.get(own.clone())).flatten().copied().collect()
        }
        Pattern::Broadcast | Pattern::SendReceive | Pattern::Barrier => inputs[terms.root as usize].clone(),
    }
}
