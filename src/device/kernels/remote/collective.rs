//! A rank's part in a collective: its regions, its values, and what it puts in order.

use std::rc::Rc;

use super::transfer::same_dtype;
use super::{Deed, Post};
use crate::context::Env;
use crate::context::collective::{Descriptor, Member};
use crate::device::causes::How;
use crate::device::fabric::collective::{Call, Refusal};
use crate::device::fabric::{RequestId, Requester};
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
        let (member, members, root) =
            membership(op, step, self.block_of(role).rank, self.variables(role), env.program)?;
        let bytes = part.bytes(op.pattern, members, step)?;
        let dtype = part.input.or(part.output).map(|site| site.view.dtype);
        let descriptor = Descriptor {
            pattern: op.pattern,
            bytes,
            dtype,
            root,
            algorithm: op.algorithm,
            reduce: op.reduce,
        };
        self.lane(role).walker.worked();
        let request = self.open(role, step, op.ending, Deed::Collective(Box::new(part)), env);
        self.let_go(request, env);
        let (requester, caption) = (Requester::Kernel(request), self.caption(request, env));
        let call = Call { requester, member, descriptor, caption, since: env.clock.now };
        match self.uncore.with_fabric(env, |fabric, port| fabric.call(call, port)) {
            Ok(Some(calls)) => self.collective_matched(&calls, env)?,
            Ok(None) => {}
            Err(Refusal::Failure(failure)) => self.fail(role, step, failure, env),
            Err(Refusal::Invalid(cause)) => return Err(ProgramError::new(step.place, cause)),
        }
        Ok(())
    }

    /// Works out the results of a collective, and what it puts in order, once all its calls are made.
    pub(in crate::device) fn collective_matched(
        &mut self,
        calls: &[Call],
        env: &mut Env,
    ) -> Result<(), ProgramError> {
        let descriptor = calls[0].descriptor;
        let (mut members, mut inputs, mut starts) = (Vec::new(), Vec::new(), vec![None; calls.len()]);
        for (group_rank, call) in calls.iter().enumerate() {
            let Requester::Kernel(key) = call.requester else { continue };
            let Post { deed: Deed::Collective(part), origin, since, start, .. } = &mut self.remote.posts[key]
            else {
                continue;
            };
            members.push((group_rank, key));
            (*since, starts[group_rank]) = (env.clock.now, *start);
            if let Some((values, input)) = self.values.as_mut().zip(part.input) {
                inputs.push(values.read(&input, origin.step.place)?);
            }
        }
        let Some(&(_, first)) = members.first() else { return Ok(()) };
        // A member that a runtime posted brings no values, so there is then no result to work out.
        let has_result = !inputs.is_empty() && members.len() == calls.len();
        // Only the root's call is sure to precede the end of a collective that has a root.
        let gate = match descriptor.pattern.has_root() {
            true => starts[descriptor.root as usize],
            false => self.mark_end(first, starts.into_iter().flatten()),
        };
        let mut shared = None;
        for (group_rank, key) in members {
            self.mark_end(key, gate);
            let Deed::Collective(part) = &mut self.remote.posts[key].deed else { continue };
            if has_result {
                part.result = shared.unwrap_or_else(|| result(descriptor, &inputs, group_rank).into());
                let is_own = matches!(descriptor.pattern, Pattern::ReduceScatter | Pattern::AllToAll);
                shared = (!is_own).then(|| part.result.clone());
            }
            let input = part
                .input
                .filter(|_| !descriptor.pattern.has_root() || group_rank == descriptor.root as usize);
            for (site, how) in [(input, How::Read), (part.output, How::Write)] {
                site.inspect(|site| self.note_use(key, site, how));
            }
        }
        Ok(())
    }

    pub(super) fn write_result(&mut self, key: RequestId) -> Result<(), ProgramError> {
        let Post { deed: Deed::Collective(part), origin, .. } = &self.remote.posts[key] else {
            return Ok(());
        };
        let target = self.values.as_mut().zip(part.output);
        target
            .map_or(Ok(()), |(values, output)| values.write(&output, &part.result, false, origin.step.place))
    }
}

/// The caller as a member of its communicator, the number of members, and the root's group rank.
pub(super) fn membership(
    op: &CollectiveOp,
    step: &Step,
    own: u32,
    variables: &[i64],
    program: &Program,
) -> Result<(Member, u64, u32), ProgramError> {
    let ranks = 0..=i64::from(program.ranks) - 1;
    match &op.partners {
        Partners::Peer { rank, tag } => {
            let (peer, tag) = (rank.within(variables, "`peer`", ranks)? as u32, tag.value(variables)?);
            let member = if op.input.is_some() {
                Member::sender(own, peer, tag)
            } else {
                Member::receiver(own, peer, tag)
            };
            Ok((member, 2, 0))
        }
        Partners::Group(domain, root) => {
            let member = Member::of_domain(program, *domain, own).ok_or_else(|| {
                let name = &program.domains[*domain].name;
                ProgramError::new(step.place, format!("rank {own} is in no group of domain `{name}`"))
            })?;
            let group = member.communicator.ranks(program);
            let root =
                root.as_ref().map_or(Ok(group[0].into()), |root| root.within(variables, "`root`", ranks))?;
            let root = group.binary_search(&(root as u32)).map_err(|_| {
                ProgramError::new(
                    step.place,
                    format!("the `root`, rank {root}, is not in rank {own}'s group"),
                )
            })?;
            Ok((member, group.len() as u64, root as u32))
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
fn result(descriptor: Descriptor, inputs: &[Vec<f64>], member: usize) -> Vec<f64> {
    let share = inputs[0].len() / inputs.len();
    let own = member * share..(member + 1) * share;
    let reduced = |at: usize| {
        inputs.iter().filter_map(|input| input.get(at).copied()).reduce(|a, b| descriptor.reduce.apply(a, b))
    };
    match descriptor.pattern {
        Pattern::AllReduce => (0..inputs[0].len()).filter_map(reduced).collect(),
        Pattern::ReduceScatter => own.filter_map(reduced).collect(),
        Pattern::AllGather => inputs.concat(),
        Pattern::AllToAll => {
            inputs.iter().filter_map(|input| input.get(own.clone())).flatten().copied().collect()
        }
        Pattern::Broadcast | Pattern::SendReceive | Pattern::Barrier => {
            inputs[descriptor.root as usize].clone()
        }
    }
}
