//! Studies of a stream workload: its edits with their caveats, and the changes that are worth trying.

use std::collections::BTreeMap;

use super::idea::Idea;
use super::{Experiment, Prepared, Seeds, Setting};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::io::text::shortened;
use crate::model::{Model, Origin, RANGE_PREFIX, RuntimeKind};
use crate::workload::Program;
use crate::workload::edit::{Change, Edit};
use crate::workload::streams::Work;

/// The starts of the model keys that bear on a replay only if its collectives are simulated.
const FABRIC: [&str; 8] =
    ["links.", "network.", "collectives.", "ll.", "ll128.", "simple.", "in_switch.", "inject.slow_link"];
/// The starts of the model keys that bear only on a kernel with a body, or with bytes.
const CHIP: [&str; 8] =
    ["clocks.", "cores.", "memory.", "local.", "paths.", "compute.", "registers.", "sync."];
/// How many of the ranges that launch nothing are tried as free.
const MOST_RANGES: usize = 3;
/// The seeds that a study of given times takes, which are enough for an interval.
const SEEDS_OF_GIVEN_TIMES: u32 = 3;

impl Prepared {
    /// All the seeds, or only a few for a replay whose times are given, as then they hardly differ.
    pub(super) fn useful_seeds(&self, seeds: Seeds) -> Seeds {
        let has_given_times = self.program.streams.job.is_some() && self.model.noise.kernel == 0.0;
        if has_given_times { Seeds { count: seeds.count.min(SEEDS_OF_GIVEN_TIMES), ..seeds } } else { seeds }
    }
}

impl Experiment {
    /// Makes the edits that only a stream workload takes, and gives their caveats. `edits` are those of its kernels.
    pub(super) fn edit_streams(
        &self,
        program: &mut Program,
        model: &Model,
        edits: &[Edit],
    ) -> Result<Vec<String>> {
        if model.runtime.kind != RuntimeKind::Streams {
            let cause =
                "this edit is for the stream runtime, as of a PyTorch trace or with runtime.kind=streams";
            let given = self.overrides.iter().find(|set| set.is_stream_edit());
            return given.map_or(Ok(Vec::new()), |set| Err(Error::new(set.origin.describe(), cause)));
        }
        let mut notes = program.edit_streams(&self.overrides)?;
        notes.extend(self.chip_notes(program));
        if program.streams.job.is_some() {
            let is_unfit = |edit: &&Edit| {
                matches!(
                    edit.change,
                    Change::Blocks(_) | Change::SyncStart(_) | Change::Early(_) | Change::NoDep(_)
                )
            };
            if let Some(edit) = edits.iter().find(is_unfit) {
                return Err(edit.error("a recorded trace times a kernel as one piece, with no blocks or tensors; use `scale` or `time`"));
            }
            notes.extend(self.fabric_notes(program, model)?);
        }
        Ok(notes)
    }

    /// Names the changes to the chip that look as if they would make kernels faster, and cannot.
    fn chip_notes(&self, program: &Program) -> Vec<String> {
        let moves_bytes =
            || program.any_kernel_task(&|| Ok(()), |task| task.durations.bytes() > 0) == Ok(true);
        let keys = self.model_overrides().map(|set| set.key);
        let idle = keys
            .filter(|key| CHIP.iter().any(|start| key.starts_with(start)))
            .filter(|key| key != "memory.hbm" || !moves_bytes());
        let note = |key| {
            format!(
                "kernels on streams keep their given times, so this run cannot tell what `{key}` would change in \
                 them; `kernels.GLOB.scale` changes their times"
            )
        };
        idle.map(note).collect()
    }

    fn fabric_notes(&self, program: &Program, model: &Model) -> Result<Vec<String>> {
        let (tables, edits) = (&program.streams, &program.stream_edits);
        let Some(job) = tables.job.filter(|_| edits.simulates_collectives) else {
            let idle =
                self.model_overrides().filter(|set| FABRIC.iter().any(|keys| set.key.starts_with(keys)));
            let note = |key| {
                format!(
                    "`{key}` has no effect while collectives take their recorded times; add collectives.simulated=true"
                )
            };
            return Ok(idle
                .filter(|set| matches!(set.origin, Origin::Flag(_)))
                .map(|set| note(set.key))
                .collect());
        };
        let refuse = |cause: &str| Err(Error::new(self.name(), cause));
        if tables.meetings.is_empty() {
            return refuse(
                "it records no collective, so there is none to simulate, and no size is known for other ranks",
            );
        } else if tables.exchanges.is_empty() {
            return refuse(
                "it records no collective's size, so none can be simulated; profile with record_shapes=True",
            );
        } else if job.lacks_model && self.model.is_none() {
            return refuse(
                "no built-in model describes its device's fabric; choose one with `--model`, or calibrate one from nccl-tests",
            );
        }
        let mut notes = vec![format!(
            "collectives are simulated on the fabric of {}, each alone: none shares links with another or slows a \
             kernel, and none waits for a rank that was not recorded",
            model.name()
        )];
        let lacking = tables.meetings.iter().filter(|meeting| meeting.exchange.is_none()).count() as u64;
        if lacking > 0 {
            notes.push(format!(
                "the trace has no size for {}, so those keep their recorded times",
                counted(lacking, "collective")
            ));
        }
        if let Some(world) = edits.world.filter(|&world| world != job.world) {
            notes.push(format!(
                "with {} in place of {}, each still does the recorded work, and only the groups that span \
                 the job change. No measurement supports such a prediction; judge it against ranks={}",
                counted(world.into(), "rank"),
                job.world,
                job.world
            ));
        }
        Ok(notes)
    }
}

/// The changes to a stream workload's host, kernels, copies and collectives.
pub(super) fn ideas(prepared: &Prepared) -> Result<Vec<Idea>> {
    let (program, edits) = (&prepared.program, &prepared.program.stream_edits);
    let (mut other_work, mut copies, mut meetings) = (BTreeMap::<&str, Time>::new(), false, false);
    program.visit_stream_work(0, |name, work, _| match work {
        Work::OtherCode(time) => *other_work.entry(name).or_default() += time,
        Work::Copy(_) => copies = true,
        Work::Meeting(_) => meetings = true,
        _ => {}
    })?;
    let idea = |name: &str, key: &str, value: &dyn ToString, is_switch| Idea {
        name: name.to_owned(),
        settings: vec![Setting::new(key, value.to_string())],
        is_switch,
        beyond_chip: None,
    };
    let mut ideas = vec![idea("a host twice as fast", "host.scale", &(edits.host_scale / 2.0), false)];
    ideas.extend((!edits.cuda_graph).then(|| idea("each step as a CUDA graph", "cuda_graph", &true, true)));
    ideas.extend(
        copies.then(|| idea("copies twice as fast", "copies.scale", &(edits.copy_scale / 2.0), false)),
    );
    let halved = edits.collective_scale / 2.0;
    ideas.extend(meetings.then(|| idea("collectives twice as fast", "collectives.scale", &halved, false)));
    if let Some(rate) = prepared.model.rate("links.bandwidth")
        && program.posts_to_fabric()?
    {
        ideas.push(idea("links twice as fast", "links.bandwidth", &format!("{}B/s", 2 * rate), false));
    }
    if program.task_edits.is_empty() {
        ideas.push(idea("every kernel 20% faster", &Edit::key("*", "scale"), &0.8, false));
    }
    let is_range = |name: &str| program.scopes.iter().any(|scope| scope.name.as_deref() == Some(name));
    let mut ranges: Vec<_> = other_work.into_iter().filter(|(name, _)| is_range(name)).collect();
    ranges.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
    for (name, _) in ranges.into_iter().take(MOST_RANGES) {
        // Workers can hide a data loader's time. Whether another range's can go, only its author knows.
        let (title, pattern, is_switch) = match name.contains("DataLoader") {
            true => ("data loading hidden".to_owned(), "*DataLoader*", true),
            false => (format!("`{}` made free", shortened(name)), name, false),
        };
        if ideas.iter().all(|known| known.name != title) {
            ideas.push(idea(&title, &format!("{RANGE_PREFIX}{pattern}.scale"), &0, is_switch));
        }
    }
    Ok(ideas)
}
