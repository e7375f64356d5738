//! Steps that hold only numbers, which is all that a recorded graph needs.
//!
//! Each stands for a [`Step`], and compiles to the same without being spelt and parsed.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::Steps;
use super::file::{Either, Formula, List, Step};
use crate::engine::Time;
use crate::engine::units::exact_time;
use crate::trace::{Parts, TaskKind};

/// The one name of ids, which takes one index.
pub(super) const ID: &str = "t";

pub(crate) type PlainSteps<'a> = Box<dyn Iterator<Item = Plain<'a>> + 'a>;

pub(crate) enum Plain<'a> {
    Task(PlainTask<'a>),
    Scope(PlainSteps<'a>),
}

pub(crate) struct PlainTask<'a> {
    pub id: Option<u32>,
    /// Earlier tasks that it waits for and holds. An allocation has none.
    pub after: IdRanges,
    /// Those that it only waits for.
    pub wait: IdRanges,
    pub work: Work<'a>,
}

pub(crate) type IdRanges = SmallVec<[Range<u32>; 4]>;

pub(crate) enum Work<'a> {
    Allocation,
    Dummy {
        name: &'a str,
        early: bool,
    },
    /// It names one of the scenario's kernels. A `mix` kernel's times are by core.
    Kernel {
        name: &'a str,
        blocks: u32,
        sync_start: bool,
        early: bool,
        time: Either<BlockTimes, Vec<(usize, BlockTimes)>>,
    },
}

/// One time for every block, or one for each.
pub(crate) type BlockTimes = SmallVec<[Time; 2]>;

impl Plain<'_> {
    /// As a file has it.
    pub(super) fn spelt(self) -> Step {
        let task = match self {
            Plain::Task(task) => task,
            Plain::Scope(steps) => {
                let steps = Steps::Listed(steps.map(Plain::spelt).collect());
                return Step { scope: Some(steps), ..Step::default() };
            }
        };
        let linked = Step {
            id: task.id.map(|id| format!("{ID}[{id}]")),
            after: spelt_ids(&task.after),
            wait: spelt_ids(&task.wait),
            ..Step::default()
        };
        let flag = |is_set: bool| is_set.then(|| Formula::from(&true));
        let list = |times: BlockTimes| shortest(times.into_iter().map(exact_time));
        match task.work {
            Work::Allocation => Step { alloc: Some(BTreeMap::new()), ..linked },
            Work::Dummy { name, early } => {
                Step { dummy: Some(name.to_owned()), early: flag(early), ..linked }
            }
            Work::Kernel { name, blocks, sync_start, early, time } => Step {
                submit: Some(name.to_owned()),
                blocks: (blocks > 1).then(|| Formula::from(&blocks)),
                sync_start: flag(sync_start),
                early: flag(early),
                time: Some(match time {
                    Either::Short(times) => Either::Short(list(times)),
                    Either::Object(cores) => Either::Object(
                        cores
                            .into_iter()
                            .map(|(part, times)| (Parts::NAMES[part].to_owned(), list(times)))
                            .collect(),
                    ),
                }),
                ..linked
            },
        }
    }
}

impl<'a> Work<'a> {
    pub(super) fn identity(&self) -> (TaskKind, &'a str) {
        match *self {
            Work::Allocation => (TaskKind::Allocation, "alloc"),
            Work::Dummy { name, .. } => (TaskKind::Dummy, name),
            Work::Kernel { name, .. } => (TaskKind::Kernel, name),
        }
    }
}

fn spelt_ids(ranges: &IdRanges) -> List {
    shortest(ranges.iter().map(|ids| match ids.len() {
        1 => format!("{ID}[{}]", ids.start),
        _ => format!("{ID}[{}:{}]", ids.start, ids.end),
    }))
}

fn shortest(items: impl Iterator<Item = String>) -> List {
    let list: List = items.collect();
    List { bare: list.items.len() == 1, ..list }
}
