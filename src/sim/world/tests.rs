//! Collectives that a runtime posts, with no kernel body.

use std::cell::RefCell;

use super::World;
use crate::context::collective::{Descriptor, Member};
use crate::context::commands::{Command, Completion, Post, Token};
use crate::context::{Env, Settings, Trials};
use crate::engine::Time;
use crate::error::Result;
use crate::formats::scenario::Scenario;
use crate::io::SourceSpan;
use crate::model::collective::Algorithm;
use crate::model::{Model, Override};
use crate::runtime::Runtime;
use crate::sim::Options;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::fabric::{Pattern, Reduction};

/// Each completion: the rank that heard it, its token, and the time in nanoseconds.
type Log = RefCell<Vec<(u32, Token, u64)>>;

/// Posts one all-reduce of `bytes` when it wakes, if it has a size to post.
struct PostOnce<'a> {
    rank: u32,
    actor: usize,
    bytes: Option<u64>,
    log: &'a Log,
}

impl<'a> Runtime<'a> for PostOnce<'a> {
    fn wake(&mut self, _actor: usize, env: &mut Env<'a>) -> Result<(), ProgramError> {
        env.clock.agenda.set(self.actor, Time::NEVER);
        if let Some(bytes) = self.bytes {
            let (pattern, algorithm, reduce) = (Pattern::AllReduce, Algorithm::Ring, Reduction::Add);
            let post = Post {
                member: Member::of_domain(env.program, 0, self.rank).unwrap(),
                descriptor: Descriptor { pattern, bytes, dtype: None, root: 0, algorithm, reduce },
                label: "gradients".into(),
                task: None,
                place: SourceSpan::ROOT,
            };
            env.command(Command::Post(post), Token(70 + u64::from(self.rank)));
        }
        Ok(())
    }

    fn on_complete(&mut self, token: Token, completion: Completion, env: &mut Env<'a>) {
        assert_eq!(completion, Completion::Ended);
        self.log.borrow_mut().push((self.rank, token, env.clock.now.ps() / 1000));
        self.bytes = None;
    }

    fn is_done(&self) -> bool {
        self.bytes.is_none()
    }

    fn blocked_on(&self, _env: &Env<'a>) -> Diagnostic {
        Diagnostic::error("blocked", format!("rank {} waits for its post", self.rank))
    }
}

struct NoTrials;

impl Trials for NoTrials {
    fn run(&self, _model: &Model, _check: bool) -> Option<Vec<Diagnostic>> {
        None
    }
}

/// Rank 0 posts at the start and rank 1 after 3 us. A byte takes a nanosecond and a hop a microsecond.
fn run(sizes: [Option<u64>; 2], log: &Log) -> Vec<Diagnostic> {
    let keys = [("links.bandwidth", "1GB/s"), ("links.latency", "1us")];
    let model =
        Model::load("ideal").unwrap().set_all(keys.map(|(key, value)| Override::flag(key, value))).unwrap();
    let scenario = Scenario::parse("empty", r#"{ "version": 1, "ranks": 2, "program": [] }"#).unwrap();
    let program = scenario.compile(&model).unwrap();
    let (options, settings) = (Options::default(), Settings::default());
    let build = |first_actor: usize, env: &mut Env| {
        let on_rank = |rank: u32| {
            let actor = first_actor + rank as usize;
            env.clock.agenda.set(actor, Time::from_ns(3000 * u64::from(rank)));
            PostOnce { rank, actor, bytes: sizes[rank as usize], log }
        };
        Ok([0, 1].map(on_rank).into())
    };
    let world = World::with_runtimes(&program, &model, &options, &settings, &NoTrials, 1, build);
    world.unwrap().run().unwrap().diagnostics
}

#[test]
fn a_posted_all_reduce_takes_the_time_of_its_messages_and_returns_each_token() {
    let log = Log::default();
    assert_eq!(run([Some(16_000); 2], &log), []);
    // From the later call, a ring of two takes two steps, each with half of the buffer and one hop.
    let end = 3000 + 2 * (8000 + 1000);
    log.borrow_mut().sort_by_key(|completion| completion.0);
    assert_eq!(log.into_inner(), [(0, Token(70), end), (1, Token(71), end)]);
}

#[test]
fn a_post_that_is_never_matched_names_the_absent_rank() {
    let log = Log::default();
    let found = run([Some(16_000), None], &log);
    assert_eq!(found.iter().map(Diagnostic::kind).collect::<Vec<_>>(), ["absent_member", "blocked"]);
    let message = found[0].message();
    assert!(message.starts_with("rank 0, `gradients`: ") && message.ends_with("lacks rank 1"), "{message}");
    assert_eq!(log.into_inner(), []);
}

#[test]
fn posts_that_disagree_halt_the_run() {
    let found = run([Some(16_000), Some(8000)], &Log::default());
    assert_eq!(found.iter().map(Diagnostic::kind).collect::<Vec<_>>(), ["collective_mismatch"]);
}
