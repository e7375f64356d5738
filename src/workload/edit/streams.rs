//! The edits of a stream workload: its host, its named ranges, its copies and collectives, and graph launches.

use super::setting::{Names, listed, number, scale, switch};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::{Error, Result, unknown};
use crate::model::{Override, RANGE_PREFIX};
use crate::trace::is_step;
use crate::workload::cursor::Cursor;
use crate::workload::program::{MAX_RANKS, Program};
use crate::workload::streams::Work;
use crate::workload::submit::Op;

/// Host code of this length between two launches is more than the overhead of launching.
const LONG_CODE: Time = Time::from_us(5000);

impl Program {
    /// Makes those of the settings that are edits of a stream workload, and returns what a reader of the result
    /// must be told about them.
    pub fn edit_streams(&mut self, settings: &[Override]) -> Result<Vec<String>> {
        for setting in settings.iter().filter(|setting| setting.is_stream_edit()) {
            self.edit_stream_key(&setting.key, &setting.text())
                .map_err(|cause| Error::new(setting.origin.describe(), cause))?;
        }
        let (edits, mut notes) = (&self.stream_edits, Vec::new());
        if edits.cuda_graph {
            notes.extend(self.graph_notes()?);
        }
        if edits.range_scales.iter().any(|&scale| scale != 1.0) && self.posts_to_fabric()? {
            let note =
                "a collective or a message takes its time from the fabric, even in a range that is scaled";
            notes.push(note.to_owned());
        }
        if self.streams.job.is_some() && (edits.cuda_graph || edits.host_scale < 1.0) {
            let note = "the host's recorded times include the profiler's overhead, so a run with no profiler \
                        gains less from a faster host or a graph";
            notes.push(note.to_owned());
        }
        Ok(notes)
    }

    fn edit_stream_key(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.check_stream_key(key, value)?;
        let edits = &mut self.stream_edits;
        match key {
            "host.scale" => edits.host_scale = scale(value)?,
            "copies.scale" => edits.copy_scale = scale(value)?,
            "collectives.scale" => edits.collective_scale = scale(value)?,
            "cuda_graph" => edits.cuda_graph = switch(value)?,
            "collectives.simulated" => edits.simulates_collectives = switch(value)? || edits.world.is_some(),
            _ => match key[RANGE_PREFIX.len()..].rsplit_once('.') {
                Some((pattern, "scale")) => {
                    self.scale_ranges(&Names::new(pattern, "range")?, scale(value)?)?
                }
                Some((_, change)) => return Err(unknown("edit of a range", change, ["scale"])),
                None => return Err("a range is edited as in `ranges.*DataLoader*.scale=0`".to_owned()),
            },
        }
        Ok(())
    }

    /// Refuses an edit that would give a confident answer about work that it does not reach.
    fn check_stream_key(&self, key: &str, value: &str) -> Result<(), String> {
        let cause = match key {
            "collectives.scale" if self.posts_to_fabric() == Ok(true) => {
                "these collectives take their times from the model's fabric, and have none to scale; change a key \
                 such as `links.bandwidth`"
            }
            "cuda_graph" if switch(value)? && self.any_stream_work(Work::is_on_device) == Ok(false) => {
                "the workload launches nothing on a device, so there is nothing for a graph to hold"
            }
            _ => return Ok(()),
        };
        Err(cause.to_owned())
    }

    /// Whether its collectives or messages run on the fabric, where a replay's have times.
    pub fn posts_to_fabric(&self) -> Result<bool> {
        let is_message = |work| matches!(work, Work::Send { .. } | Work::Receive { .. });
        Ok(self.streams.job.is_none()
            && (!self.collectives.is_empty() || self.any_stream_work(is_message)?))
    }

    fn any_stream_work(&self, is_wanted: impl Fn(Work) -> bool) -> Result<bool> {
        let mut is_found = false;
        for rank in 0..self.ranks {
            self.visit_stream_work(rank, |_, work, _| is_found |= is_wanted(work))?;
            if is_found {
                break;
            }
        }
        Ok(is_found)
    }

    fn scale_ranges(&mut self, names: &Names, factor: f64) -> Result<(), String> {
        let named = self.scopes.iter().enumerate().skip(1);
        let (scopes, known): (Vec<usize>, Vec<&str>) =
            named.filter_map(|(index, scope)| Some((index, scope.name.as_deref()?))).unzip();
        names.check("range", &known)?;
        self.stream_edits.range_scales.resize(self.scopes.len(), 1.0);
        for (scope, _) in scopes.into_iter().zip(names.matches(&known)).filter(|(_, is_match)| *is_match) {
            self.stream_edits.range_scales[scope] = factor;
        }
        Ok(())
    }

    /// A replayed job's one parameter is its number of `ranks`, which makes its collectives simulated.
    pub fn set_job_parameter(&mut self, name: &str, value: &str) -> Result<()> {
        let refuse = |cause| Error::new(format!("-p {name}={value}"), cause);
        if name != "ranks" {
            return Err(refuse(unknown("parameter", name, ["ranks"])));
        }
        let world = number(value, 1..=MAX_RANKS.into(), "a number of ranks").map_err(refuse)?;
        (self.stream_edits.world, self.stream_edits.simulates_collectives) = (Some(world as u32), true);
        Ok(())
    }

    /// Whether any of its ranges is a step.
    pub fn has_steps(&self) -> bool {
        self.scopes.iter().any(|scope| scope.name.as_deref().is_some_and(is_step))
    }

    /// Calls `visit` with the name, the work and the preceding host code of each task of a rank.
    pub fn visit_stream_work<'p>(
        &'p self,
        rank: u32,
        mut visit: impl FnMut(&'p str, Work, Time),
    ) -> Result<()> {
        let mut cursor = Cursor::unedited(self, rank);
        loop {
            match cursor.next().map_err(|error| self.error(error))? {
                Some(Op::Submit) => {
                    let task = &cursor.submit;
                    let (work, code) =
                        (task.call.unwrap_or_default().work, task.own_time.unwrap_or_default().code);
                    visit(&self.kernels[task.kernel as usize].name, work, code);
                }
                Some(Op::Delay(time)) => visit("delay", Work::OtherCode(time), Time::ZERO),
                Some(Op::Abort(..)) => return Ok(()),
                None if !cursor.next_round() => return Ok(()),
                _ => {}
            }
        }
    }

    /// What a graph cannot hold, and what it is only assumed to remove.
    fn graph_notes(&self) -> Result<Vec<String>> {
        let (mut blocking, mut kept, mut longest) = (0, Vec::new(), Time::ZERO);
        self.visit_stream_work(0, |name, work, code| match work {
            Work::Synchronize(_) => blocking += 1,
            Work::OtherCode(_) => kept.push(name),
            Work::Code(time) => longest = longest.max(time),
            _ => longest = longest.max(code),
        })?;
        let mut notes = Vec::new();
        if blocking > 0 {
            notes.push(format!(
                "a graph cannot hold a blocking call, so with cuda_graph=true the host still makes {}, and \
                 launches a new graph after each",
                counted(blocking, "such call")
            ));
        }
        if !kept.is_empty() {
            notes.push(format!(
                "cuda_graph=true keeps the host's work in {}, which launches nothing",
                listed(kept)
            ));
        }
        if longest >= LONG_CODE {
            notes.push(format!(
                "cuda_graph=true takes all other host code in a step to be the cost of launching. One stretch of it \
                 lasts {longest}; if that does other work, the gain is less"
            ));
        }
        Ok(notes)
    }
}
