//! Kernel times by name, from a CSV or from other runs.
//!
//! `table` and `file` read them, this module gives them to a graph's tasks, and `template` writes the CSV.

mod file;
mod table;
mod template;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::capture::GivenTask;
use crate::engine::Time;
use crate::error::Result;
use crate::io::text::some_of;
use crate::trace::{Parts, TaskKind, Trace};
use file::{CoreTimes, SHOWN, TimesFile};
pub(crate) use template::template;

/// What each block of a kernel with no time is assumed to take. It is a guess at the order of magnitude.
pub(crate) const ASSUMED: Time = Time::from_us(10);

/// What some files say of kernels' times.
#[derive(Debug, Default)]
pub(crate) struct KernelTimes {
    /// Later files win.
    files: Vec<TimesFile>,
}

/// How the files' names met a workload's kernels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Matches {
    pub notes: Vec<String>,
    /// The names that no kernel has.
    pub unmatched: Vec<String>,
    /// The models of the chips on which some of the times were recorded.
    pub chips: BTreeSet<String>,
}

/// The times for one recorded graph.
#[derive(Debug, Default)]
pub(crate) struct Timing {
    /// By the trace's indices of tasks.
    pub given: Vec<Option<GivenTask>>,
    pub matches: Matches,
}

/// A kernel's times on each core of a cluster, if any file has some.
type Found<'a> = Option<[CoreTimes<'a>; 3]>;

impl KernelTimes {
    pub fn read(paths: &[PathBuf]) -> Result<KernelTimes> {
        Ok(KernelTimes { files: paths.iter().map(|path| TimesFile::read(path)).collect::<Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|file| &file.path)
    }

    /// Text that differs whenever the times do. It is empty where there is no file.
    pub fn fingerprint(&self) -> String {
        self.files.iter().map(|file| format!("{file:?}")).collect()
    }

    /// Times each kernel that a file names. Another keeps its recorded times, or else gets [`ASSUMED`].
    pub fn for_graph(&self, graph: &Trace) -> Timing {
        if self.is_empty() && !graph.origin.is_untimed {
            return Timing::default();
        }
        let mut tasks: BTreeMap<(&str, u8), Vec<usize>> = BTreeMap::new();
        for (index, task) in graph.tasks.iter().enumerate().filter(|(_, task)| task.kind == TaskKind::Kernel)
        {
            tasks.entry((graph.kernel_name(task), task.parts.0)).or_default().push(index);
        }
        let kernels: Vec<_> = tasks.keys().map(|&(name, parts)| (name, Parts(parts))).collect();
        let ((found, mut matches), mut given) = (self.find(&kernels), vec![None; graph.tasks.len()]);
        let mut reshaped = Vec::new();
        for (tasks, found) in
            tasks.values().zip(found).filter(|(_, found)| found.is_some() || graph.origin.is_untimed)
        {
            for (nth, &index) in tasks.iter().enumerate() {
                let task = &graph.tasks[index];
                let Some(cores) = found else {
                    let times = std::array::from_fn(|_| [ASSUMED].into_iter().collect());
                    given[index] = Some(GivenTask { blocks: task.blocks, times, is_assumed: true });
                    continue;
                };
                let lacks_blocks =
                    graph.origin.is_untimed && graph.is_outlined(|outline| outline.lacks_blocks);
                let blocks =
                    cores[0].blocks(nth, tasks.len()).filter(|_| lacks_blocks).unwrap_or(task.blocks);
                let times = cores.map(|core| core.of_task(nth, tasks.len(), blocks));
                given[index] = Some(GivenTask { blocks, times, is_assumed: false });
            }
            let blocks =
                tasks.iter().filter_map(|&task| given[task].as_ref()).map(|task| u64::from(task.blocks));
            if found.is_some_and(|cores| !cores[0].fits(blocks.sum())) {
                reshaped.push(graph.kernel_name(&graph.tasks[tasks[0]]));
            }
        }
        if !reshaped.is_empty() {
            matches.notes.push(format!(
                "some kernels ran another number of blocks there, so a block's work may differ: {}",
                some_of(reshaped.into_iter(), SHOWN)
            ));
        }
        Timing { given, matches }
    }

    /// For each of these kernels, the mean time of a block on its slowest core, if any file has one.
    pub fn means(&self, kernels: &[(&str, Parts)]) -> (Vec<Option<Time>>, Matches) {
        let (found, matches) = self.find(kernels);
        (found.into_iter().map(|cores| cores?.iter().map(|core| core.mean).max()).collect(), matches)
    }

    fn find(&self, kernels: &[(&str, Parts)]) -> (Vec<Found<'_>>, Matches) {
        let names: BTreeSet<&str> = kernels.iter().map(|kernel| kernel.0).collect();
        let mut found: Vec<[Option<CoreTimes>; 3]> = vec![[None; 3]; kernels.len()];
        let mut matches = Matches::default();
        for file in &self.files {
            let (mut used, mut timed) = (BTreeSet::new(), BTreeSet::new());
            let spellings = file.spellings();
            for (&(name, parts), found) in kernels.iter().zip(&mut found) {
                for part in parts.iter() {
                    let entries = spellings.entries(name, parts, part, &names);
                    if let Some(times) = entries.iter().find_map(|entry| file.times(entry, part)) {
                        found[part] = Some(times);
                        timed.insert(name);
                    }
                    used.extend(entries);
                }
            }
            let unmatched: Vec<&str> = file.names().filter(|name| !used.contains(name)).collect();
            matches.notes.extend(file.notes(timed.len(), &unmatched, &names));
            matches.chips.extend(file.chip.clone().filter(|_| !timed.is_empty()));
            matches.unmatched.extend(unmatched.into_iter().map(str::to_owned));
        }
        // The cores of a block work in step, so one with no time of its own takes another's.
        let complete = |cores: [Option<_>; 3]| {
            let any = cores.into_iter().flatten().next()?;
            Some(cores.map(|core| core.unwrap_or(any)))
        };
        (found.into_iter().map(complete).collect(), matches)
    }
}
