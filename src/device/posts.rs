//! Collectives that a runtime has posted, with no kernel body.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::fabric::collective::{Call, Refusal};
use super::fabric::{Caption, Fabric, PostId, Requester};
use super::uncore::Uncore;
use crate::context::Env;
use crate::context::commands::{Completion, Post, Reply, Token};
use crate::engine::slab::Slab;
use crate::trace::Diagnostic;
use crate::workload::{Program, ProgramError};

/// More unmatched collectives than this would only repeat the same diagnosis.
const MAX_HANGS: usize = 64;

#[derive(Default)]
pub(super) struct Posts {
    open: Slab<PostId, (Post, Token)>,
    /// Each label's index in the trace.
    labels: FxHashMap<Arc<str>, u32>,
}

impl Posts {
    /// Makes one rank's call. The call that completes a rendezvous gets every member's, by group rank.
    pub fn post(
        &mut self,
        post: Post,
        token: Token,
        uncore: &mut Uncore,
        env: &mut Env,
    ) -> Result<Option<Vec<Call>>, ProgramError> {
        let Post { member, descriptor, place, .. } = post;
        let caption = self.caption(&post, env);
        let id = self.open.insert((post, token));
        let call =
            Call { requester: Requester::Runtime(id), member, descriptor, caption, since: env.clock.now };
        match uncore.with_fabric(env, |fabric, port| fabric.call(call, port)) {
            Ok(calls) => Ok(calls),
            Err(Refusal::Invalid(cause)) => Err(ProgramError::new(place, cause)),
            Err(Refusal::Limit(cause)) => Err(ProgramError::limit(place, cause)),
            Err(Refusal::Failure(failure)) => {
                env.diagnostics.halt(locate(&self.open[id].0, failure));
                Ok(None)
            }
        }
    }

    /// Forgets a collective that is over on its rank, and returns what its runtime must hear.
    pub fn complete(&mut self, id: PostId) -> Reply {
        let (post, token) = self.open.remove(id).expect("a collective completes once on each rank");
        Reply { rank: post.member.rank, token, completion: Completion::Ended }
    }

    /// Explains the posts that were never matched, once nothing more can happen.
    pub fn unmatched(&self, fabric: &Fabric, program: &Program) -> Vec<Diagnostic> {
        let mut hangs = Vec::new();
        for call in fabric.rendezvous().unmatched(program) {
            if let Requester::Runtime(id) = call.requester {
                hangs.push(locate(&self.open[id].0, call.why));
            }
        }
        hangs.truncate(MAX_HANGS);
        hangs
    }

    /// What a trace says of a post's messages, if one is kept.
    fn caption(&mut self, post: &Post, env: &mut Env) -> Option<Caption> {
        let task = post.task.and_then(|task| env.recorder.index(post.member.rank, task));
        let trace = env.recorder.trace.as_mut()?;
        let label = *self.labels.entry(post.label.clone()).or_insert_with(|| {
            trace.labels.push(post.label.to_string());
            trace.labels.len() as u32 - 1
        });
        Some(Caption { label, task })
    }
}

/// Begins a message in which "it" is a post with the post's rank and label.
fn locate(post: &Post, diagnostic: Diagnostic) -> Diagnostic {
    let (rank, label) = (post.member.rank, &*post.label);
    let diagnostic = diagnostic.reworded(|message| format!("rank {rank}, `{label}`: {message}"));
    diagnostic.with("rank", rank).with("operation", label)
}
