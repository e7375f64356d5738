//! Traces of PyTorch's profiler, which its Kineto library writes, and of torch_npu's; and their blind replay.
//!
//! `scanner` and `read` turn a file into a `profile`, which `tidy` puts in order. `rank` makes tasks of one profile,
//! in the order that `moments` gives, while `device` and `blocking` find what each waited for. `job` joins the
//! ranks, whose collectives `meetings` matches and `contradictions` checks. `replay` turns the trace into a graph for
//! the stream runtime.

mod ascend;
mod blocking;
mod contradictions;
mod device;
mod event;
mod findings;
mod folder;
mod holes;
mod job;
mod launches;
mod meetings;
mod moments;
mod placed;
mod profile;
mod rank;
mod read;
mod replay;
mod scanner;
mod tidy;
mod vocabulary;
mod writer;

use std::path::Path;

use rayon::prelude::*;

use crate::engine::Time;
use crate::error::{Error, Result};
use crate::io::text::some_of;
use crate::trace::Trace;
use profile::Profile;
pub(super) use replay::replay;

/// Whether `path` is a PyTorch profiler trace or a folder of them, judged by how the files begin.
pub(crate) fn is_trace(path: &Path) -> bool {
    folder::trace_files(path).is_ok_and(|(files, _)| !files.is_empty())
}

/// Reads a PyTorch profiler trace, or a folder of them: one trace for each set of ranks that ran together. It
/// gives nothing if `path` is something else.
pub(crate) fn load(path: &Path) -> Result<Option<Vec<Trace>>> {
    let (files, others) = folder::trace_files(path)?;
    if files.is_empty() {
        return Ok(None);
    }
    let profiles: Vec<_> = files.par_iter().map(|file| Ok((file.as_path(), profile(file)?))).collect();
    let jobs = folder::jobs(path, profiles.into_iter().collect::<Result<_>>()?);
    let left_out = (!others.is_empty()).then(|| {
        let names = others.iter().map(|file| file.strip_prefix(path).unwrap_or(file).display());
        format!("left out as empty, damaged or no PyTorch profiler trace: {}", some_of(names, 3))
    });
    let trace = |(name, profiles): (String, Vec<Profile>)| {
        let mut trace = job::trace(&name, &profiles);
        trace.notes.splice(..0, left_out.clone());
        trace
    };
    Ok(Some(jobs.into_iter().map(trace).collect()))
}

fn profile(file: &Path) -> Result<Profile> {
    let mut profile = read::read(file)?;
    profile.rank = profile.rank.or_else(|| folder::rank_in_name(file));
    if profile.tidy().is_none() {
        let cause = "this PyTorch profiler trace records no operator, call or kernel; check that the profiler's \
                     schedule reached an active step";
        return Err(Error::new(file.display(), cause));
    } else if Time::from_ns(profile.window.length() as u64) > Time::LIMIT.scaled(0.25) {
        return Err(Error::new(
            file.display(),
            "its events lie more than 13 days apart, so some of its times are wrong",
        ));
    }
    Ok(profile)
}
