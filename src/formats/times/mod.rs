//! Kernel times by name, from a CSV or from other runs, for a graph that has none.

mod table;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::capture::{self, BlockTimes, GivenTask};
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::error::{Error, Result, nearest};
use crate::io::read_text;
use crate::trace::{Groups, Parts, TaskKind, Trace};
pub(crate) use template::template;

/// What each block of a kernel with no time is assumed to take. It is a guess at the order of magnitude.
pub(crate) const ASSUMED: Time = Time::from_us(10);

/// How many names a note lists.
const SHOWN: usize = 8;

/// What some files say of kernels' times.
#[derive(Debug, Default)]
pub(crate) struct KernelTimes {
    /// Later files win.
    files: Vec<TimesFile>,
}

#[derive(Debug)]
struct TimesFile {
    path: PathBuf,
    /// What kind of run it records. A table is none.
    recorded_on: Option<String>,
    /// A name that a table lists with no time has no tasks.
    kernels: BTreeMap<String, Vec<TaskTimes>>,
}

/// One task's blocks on each core of a cluster. A table gives one task of one block.
type TaskTimes = [BlockTimes; 3];

/// The times for one graph's tasks, and what a reader must know of them.
#[derive(Debug, Default)]
pub(crate) struct Timing {
    pub given: Vec<Option<GivenTask>>,
    pub notes: Vec<String>,
    /// The names in the files that no kernel of the graph has.
    pub unmatched: Vec<String>,
}

impl KernelTimes {
    pub fn read(paths: &[PathBuf]) -> Result<KernelTimes> {
        Ok(KernelTimes { files: paths.iter().map(|path| TimesFile::read(path)).collect::<Result<_>>()? })
    }

    /// Times each kernel that a file names. Another keeps its recorded times, or else gets [`ASSUMED`].
    pub fn of(&self, graph: &Trace) -> Timing {
        let mut timing = Timing::default();
        if self.files.is_empty() && !graph.origin.is_untimed {
            return timing;
        }
        timing.given = vec![None; graph.tasks.len()];
        let kernels = kernels_of(graph);
        let mut used: Vec<Vec<&str>> = vec![Vec::new(); self.files.len()];
        let mut timed = vec![0; self.files.len()];
        for (&(name, parts), tasks) in &kernels {
            let mut sources: [Option<Source>; 3] = [None; 3];
            let mut givers = [None; 3];
            for (index, file) in self.files.iter().enumerate() {
                for part in Parts(parts).iter() {
                    let matches = file
                        .matches(name, Parts(parts), part, |other| kernels.keys().any(|key| key.0 == other));
                    used[index].extend(matches.iter().map(|(name, _)| *name));
                    if let Some((_, recorded)) = matches.iter().find(|(_, tasks)| !tasks.is_empty()) {
                        (sources[part], givers[part]) =
                            (Some(Source::new(recorded, part, file)), Some(index));
                    }
                }
            }
            (0..timed.len()).for_each(|file| timed[file] += u64::from(givers.contains(&Some(file))));
            // The cores of a block work in step, so one with no time of its own takes another's.
            let any = sources.iter().flatten().next().copied();
            if any.is_none() && !graph.origin.is_untimed {
                continue;
            }
            for (nth, &task) in tasks.iter().enumerate() {
                let own = &graph.tasks[task];
                let lacks_blocks = graph.origin.is_untimed
                    && graph.outline(own.rank).is_some_and(|outline| outline.lacks_blocks);
                let blocks =
                    any.filter(|_| lacks_blocks).and_then(|source| source.blocks(nth)).unwrap_or(own.blocks);
                let times = |source: Source| source.times(nth, tasks.len(), blocks as usize);
                let on_core =
                    |source: Option<Source>| source.or(any).map_or([ASSUMED].into_iter().collect(), times);
                timing.given[task] =
                    Some(GivenTask { blocks, times: sources.map(on_core), is_assumed: any.is_none() });
            }
        }
        let names: Vec<&str> = kernels.keys().map(|key| key.0).collect();
        for ((file, used), timed) in self.files.iter().zip(used).zip(timed) {
            let unmatched: Vec<&String> =
                file.kernels.keys().filter(|name| !used.contains(&name.as_str())).collect();
            timing.notes.extend(file.notes(timed, &unmatched, &names));
            timing.unmatched.extend(unmatched.into_iter().cloned());
        }
        timing
    }
}

/// The indices of a trace's tasks, by their kernel's name and the bits of its cores.
fn kernels_of(trace: &Trace) -> BTreeMap<(&str, u8), Vec<usize>> {
    let mut kernels: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, task) in trace.tasks.iter().enumerate().filter(|(_, task)| task.kind == TaskKind::Kernel) {
        kernels.entry((trace.kernel_name(task), task.parts.0)).or_default().push(index);
    }
    kernels
}

/// What one file has for one core of one kernel.
#[derive(Clone, Copy)]
struct Source<'a> {
    /// The tasks that were recorded. A table has none.
    tasks: &'a [TaskTimes],
    part: usize,
    mean: Time,
}

impl<'a> Source<'a> {
    /// Takes the times of the core `part`, or of another if the kernel did not run on that one.
    fn new(tasks: &'a [TaskTimes], part: usize, file: &TimesFile) -> Source<'a> {
        let has_times = |&part: &usize| tasks.iter().any(|task| !task[part].is_empty());
        let part = [part, 1, 0, 2].into_iter().find(has_times).unwrap_or(part);
        let blocks = tasks.iter().flat_map(|task| &task[part]);
        let total: u128 = blocks.clone().map(|time| u128::from(time.ps())).sum();
        let mean = Time((total / blocks.count().max(1) as u128) as u64);
        Source { tasks: if file.recorded_on.is_some() { tasks } else { &[] }, part, mean }
    }

    /// How many blocks the nth task had, counting round, if any task was recorded.
    fn blocks(self, nth: usize) -> Option<u32> {
        Some(self.tasks[nth.checked_rem(self.tasks.len())?][self.part].len().max(1) as u32)
    }

    /// The times of the nth of `count` tasks. Where the graph repeats the recorded tasks, each keeps its own
    /// blocks' times, since the slowest block decides when a task ends. Otherwise every block takes the mean.
    fn times(self, nth: usize, count: usize, blocks: usize) -> BlockTimes {
        let is_repeat = !self.tasks.is_empty() && count.is_multiple_of(self.tasks.len());
        let own = is_repeat.then(|| &self.tasks[nth % self.tasks.len()][self.part]);
        own.filter(|own| own.len() == blocks).cloned().unwrap_or_else(|| [self.mean].into_iter().collect())
    }
}

impl TimesFile {
    fn read(path: &Path) -> Result<TimesFile> {
        let metadata = path.metadata().map_err(|cause| Error::io(path.display(), cause))?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if ["xlsx", "xlsm", "xls", "ods", "numbers"].iter().any(|workbook| extension == *workbook) {
            return Err(Error::new(path.display(), "this is a workbook; save the sheet of times as CSV"));
        } else if metadata.is_file() && Trace::is_file_name(path) {
            return TimesFile::of_runs(path, &[Trace::read(path)?]);
        } else if extension != "csv" && capture::is_capture(path) {
            return TimesFile::of_runs(path, &capture::load(path)?);
        }
        let mut kernels: BTreeMap<String, Vec<TaskTimes>> = BTreeMap::new();
        let mut first_rows = BTreeMap::new();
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
        Ok(TimesFile { path: path.to_owned(), recorded_on: None, kernels })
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
        if kernels.is_empty() {
            return Err(Error::new(path.display(), "it records no kernel's time, so it cannot give any"));
        }
        let origin = &runs[0].origin;
        let recorded_on = match origin.source {
            _ if origin.cpu_simulator => {
                "from what looks like simpler's CPU simulator, and so not a chip's".to_owned()
            }
            crate::trace::Source::Simulated => format!("as simulated on {}", origin.model),
            _ => format!("as recorded on {}", origin.model),
        };
        Ok(TimesFile { path: path.to_owned(), recorded_on: Some(recorded_on), kernels })
    }

    /// The entries for one core of a kernel, the most specific first. A MIX kernel's cores also go by their
    /// own names. Letter case counts only where `is_kernel` shows that it tells two kernels apart.
    fn matches(
        &self,
        kernel: &str,
        parts: Parts,
        part: usize,
        is_kernel: impl Fn(&str) -> bool,
    ) -> Vec<(&str, &[TaskTimes])> {
        let mut names = Vec::new();
        if parts.count() > 1 {
            let members: Vec<&str> = kernel.split('+').collect();
            let nth = parts.iter().position(|other| other == part).unwrap_or(0).min(members.len() - 1);
            names.push(format!("{}_{}", members[nth], if part == 0 { "aic" } else { "aiv" }));
            names.push(members[nth].to_owned());
        }
        names.push(kernel.to_owned());
        let mut found = Vec::new();
        for name in names {
            found.extend(self.kernels.get_key_value(&name));
            found.extend(
                self.kernels.iter().filter(|(own, _)| own.eq_ignore_ascii_case(&name) && !is_kernel(own)),
            );
        }
        found.into_iter().map(|(name, tasks)| (name.as_str(), &tasks[..])).collect()
    }

    /// Says how many of the graph's `kernels` this file timed, and which of its names match none.
    fn notes(&self, timed: u64, unmatched: &[&String], kernels: &[&str]) -> Vec<String> {
        let (path, all) = (self.path.display(), counted(kernels.len() as u64, "kernel"));
        let how = self.recorded_on.as_ref().map_or(String::new(), |how| format!(", {how}"));
        let mut notes = vec![format!("{path} gives the times of {} of {all}{how}", count(timed))];
        let described = |name: &&String| match nearest(name, kernels) {
            Some(near) => format!("`{name}` (did you mean `{near}`?)"),
            None => format!("`{name}`"),
        };
        if !unmatched.is_empty() {
            let mut names: Vec<String> = unmatched.iter().take(SHOWN).map(described).collect();
            names.extend((unmatched.len() > SHOWN).then(|| format!("and {} more", unmatched.len() - SHOWN)));
            notes.push(format!("{path} also names what is no kernel of this graph: {}", names.join(", ")));
        }
        notes
    }
}
