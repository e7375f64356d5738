//! One file of kernel times: a table, a capture or a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::table;
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::error::{Error, Result, nearest};
use crate::formats::capture::{self, BlockTimes};
use crate::formats::{chakra, kineto};
use crate::io::read_text;
use crate::io::text::some_of;
use crate::trace::{Groups, Parts, Source, Trace};

const WORKBOOKS: [&str; 5] = ["xlsx", "xlsm", "xls", "ods", "numbers"];
const NOT_FROM_STREAMS: &str = "kernel times are not taken from a PyTorch trace, a Chakra trace or any other run on \
                                streams; give a CSV with the columns `kernel` and `time`";

/// How many names a note lists.
pub(super) const SHOWN: usize = 8;

#[derive(Debug)]
pub(super) struct TimesFile {
    pub path: PathBuf,
    /// What kind of run it records, in words. A table records none.
    recorded: Option<String>,
    /// The model of the chip that ran it.
    pub chip: Option<String>,
    /// A table gives one task of one block, or none where the time is left empty.
    kernels: BTreeMap<String, Vec<TaskTimes>>,
}

/// One task's blocks on each core of a cluster.
type TaskTimes = [BlockTimes; 3];

/// One file's names, under their spelling in lower case.
pub(super) struct Spellings<'a>(BTreeMap<String, Vec<&'a str>>);

/// What one file has for one core of one kernel.
#[derive(Clone, Copy)]
pub(super) struct CoreTimes<'a> {
    /// The tasks that were recorded. A table has none.
    tasks: &'a [TaskTimes],
    part: usize,
    pub mean: Time,
}

impl CoreTimes<'_> {
    /// How many blocks the nth of `count` tasks had, if just as many tasks were recorded.
    pub fn blocks(self, nth: usize, count: usize) -> Option<u32> {
        (self.tasks.len() == count).then(|| self.tasks[nth][self.part].len().max(1) as u32)
    }

    /// Whether a graph with this many blocks in all can be some whole number of the recorded runs, or one part of them.
    pub fn fits(self, blocks: u64) -> bool {
        let recorded: u64 = self.tasks.iter().map(|task| task[self.part].len() as u64).sum();
        blocks.is_multiple_of(recorded) || recorded.is_multiple_of(blocks)
    }

    /// The times of the nth of `count` tasks. Where the graph repeats the recorded tasks, each keeps its own
    /// blocks' times, since the slowest block decides when a task ends. Otherwise every block takes the mean.
    pub fn of_task(self, nth: usize, count: usize, blocks: u32) -> BlockTimes {
        let is_repeat = !self.tasks.is_empty() && count.is_multiple_of(self.tasks.len());
        let own = is_repeat.then(|| &self.tasks[nth % self.tasks.len()][self.part]);
        own.filter(|own| own.len() == blocks as usize)
            .cloned()
            .unwrap_or_else(|| [self.mean].into_iter().collect())
    }
}

impl<'a> Spellings<'a> {
    /// The file's names for one core of a kernel, the most specific first. A MIX kernel's cores also go by
    /// their own names. Letter case counts only where it tells two of the workload's `kernels` apart.
    pub fn entries(&self, kernel: &str, parts: Parts, part: usize, kernels: &BTreeSet<&str>) -> Vec<&'a str> {
        let mut wanted = Vec::new();
        if parts.count() > 1 {
            let members: Vec<&str> = kernel.split('+').collect();
            let nth = parts.iter().position(|other| other == part).unwrap_or(0).min(members.len() - 1);
            wanted.push(format!("{}_{}", members[nth], if part == 0 { "aic" } else { "aiv" }));
            wanted.push(members[nth].to_owned());
            // Such a name may be that of a kernel in its own right.
            wanted.retain(|name| !kernels.contains(name.as_str()));
        }
        wanted.push(kernel.to_owned());
        let mut found = Vec::new();
        for name in wanted {
            let alike = self.0.get(&name.to_ascii_lowercase()).into_iter().flatten().copied();
            found.extend(alike.clone().filter(|own| *own == name));
            found.extend(alike.filter(|own| !kernels.contains(own)));
        }
        found
    }
}

impl TimesFile {
    pub fn read(path: &Path) -> Result<TimesFile> {
        let metadata = path.metadata().map_err(|cause| Error::io(path.display(), cause))?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if WORKBOOKS.iter().any(|workbook| extension == *workbook) {
            Err(Error::new(path.display(), "this is a workbook; save the sheet of times as CSV"))
        } else if kineto::is_trace(path) || chakra::is_trace(path) {
            Err(Error::new(path.display(), NOT_FROM_STREAMS))
        } else if metadata.is_file() && Trace::is_file_name(path) {
            TimesFile::of_runs(path, &[Trace::read(path)?])
        } else if extension != "csv" && capture::is_capture(path) {
            TimesFile::of_runs(path, &capture::load(path)?)
        } else {
            TimesFile::of_table(path)
        }
    }

    fn of_table(path: &Path) -> Result<TimesFile> {
        let (mut kernels, mut first_rows) = (BTreeMap::<String, Vec<TaskTimes>>::new(), BTreeMap::new());
        for row in table::read(path, &read_text(path)?)? {
            let tasks = kernels.entry(row.kernel.clone()).or_default();
            let Some(time) = row.time else { continue };
            let (line, first) = *first_rows.entry(row.kernel.clone()).or_insert((row.line, time));
            if first != time {
                let cause =
                    format!("`{}` takes {time} here, and {first} on line {line}; keep one", row.kernel);
                return Err(Error::new(format!("{}:{}", path.display(), row.line), cause));
            }
            *tasks = vec![std::array::from_fn(|_| [time].into_iter().collect())];
        }
        Ok(TimesFile { path: path.to_owned(), recorded: None, chip: None, kernels })
    }

    fn of_runs(path: &Path, runs: &[Trace]) -> Result<TimesFile> {
        let mut kernels: BTreeMap<String, Vec<TaskTimes>> = BTreeMap::new();
        for run in runs {
            let rows = Groups::new(run.tasks.len(), (0..run.rows.len()).map(|row| (run.rows[row].task, row)));
            let rows = rows.sorted_by(|&row| run.rows[row].block);
            for (index, task) in (0..).zip(&run.tasks).filter(|(index, _)| !rows.get(*index).is_empty()) {
                let mut times = TaskTimes::default();
                for row in rows.get(index).iter().map(|&row| &run.rows[row]) {
                    times[task.parts.run_by(run.layout.part(row.core))].push(row.end - row.start);
                }
                kernels.entry(run.kernel_name(task).to_owned()).or_default().push(times);
            }
        }
        if kernels.is_empty() && runs.iter().any(|run| !run.executions.is_empty()) {
            return Err(Error::new(path.display(), NOT_FROM_STREAMS));
        } else if kernels.is_empty() {
            return Err(Error::new(path.display(), "it records no kernel's time, so it cannot give any"));
        }
        let origin = &runs[0].origin;
        let mut recorded = match origin.source {
            _ if origin.cpu_simulator => {
                "from what looks like simpler's CPU simulator, and so not a chip's".to_owned()
            }
            Source::Simulated => format!("as simulated on {}", origin.model),
            _ => format!("as recorded on {}", origin.model),
        };
        if kernels.keys().any(|name| name.starts_with("func_")) {
            recorded += "; kernels with no name go by number, which holds only within one program";
        }
        Ok(TimesFile {
            path: path.to_owned(),
            recorded: Some(recorded),
            chip: Some(origin.model.clone()).filter(|_| !origin.cpu_simulator),
            kernels,
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.kernels.keys().map(String::as_str)
    }

    pub fn spellings(&self) -> Spellings<'_> {
        let mut spellings = BTreeMap::<String, Vec<&str>>::new();
        for name in self.names() {
            spellings.entry(name.to_ascii_lowercase()).or_default().push(name);
        }
        Spellings(spellings)
    }

    /// An entry's times on the core `part`, or on another if the kernel did not run on that one.
    pub fn times(&self, name: &str, part: usize) -> Option<CoreTimes<'_>> {
        let tasks = &self.kernels[name];
        let part =
            [part, 1, 0, 2].into_iter().find(|&part| tasks.iter().any(|task| !task[part].is_empty()))?;
        let blocks = tasks.iter().flat_map(|task| &task[part]);
        let total: u128 = blocks.clone().map(|time| u128::from(time.ps())).sum();
        let mean = Time((total / blocks.count() as u128) as u64);
        Some(CoreTimes { tasks: if self.recorded.is_some() { tasks } else { &[] }, part, mean })
    }

    /// Says how many of the workload's `kernels` this file timed, and which of its names match none.
    pub fn notes(&self, timed: usize, unmatched: &[&str], kernels: &BTreeSet<&str>) -> Vec<String> {
        let (path, all) = (self.path.display(), counted(kernels.len() as u64, "kernel"));
        let how = self.recorded.as_ref().map_or(String::new(), |how| format!(", {how}"));
        let mut notes = vec![format!("{path} gives the times of {} of {all}{how}", count(timed as u64))];
        // A name that the file spells rightly elsewhere is not the one that was meant.
        let wanting: Vec<&str> = kernels
            .iter()
            .copied()
            .filter(|name| self.kernels.get(*name).is_none_or(Vec::is_empty))
            .collect();
        let all: Vec<&str> = kernels.iter().copied().collect();
        let described = |name: &&str| match nearest(name, &wanting)
            .or_else(|| nearest(name, &all).filter(|_| self.recorded.is_none()))
        {
            Some(near) => format!("`{name}` (did you mean `{near}`?)"),
            None => format!("`{name}`"),
        };
        if !unmatched.is_empty() {
            notes.push(format!(
                "{path} has names that match no kernel: {}",
                some_of(unmatched.iter().map(described), SHOWN)
            ));
        }
        notes
    }
}
