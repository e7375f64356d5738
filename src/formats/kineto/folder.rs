//! Which files are PyTorch profiler traces, and which of a folder's ran together.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::profile::Profile;
use super::vocabulary::MAX_WORLD;
use crate::error::Result;
use crate::formats::capture;
use crate::io::open_text;

/// How much of a file is looked at to tell what it is.
const HEAD: u64 = 1 << 20;
/// Keys and categories that only PyTorch's profiler and torch_npu's write.
const WORDS: [&str; 11] = [
    "\"schemaVersion\"",
    "\"deviceProperties\"",
    "\"distributedInfo\"",
    "\"cpu_op\"",
    "\"user_annotation\"",
    "\"python_function\"",
    "\"cuda_runtime\"",
    "\"correlation\"",
    "\"Operator\"",
    "\"Ascend Hardware\"",
    "\"Task Type\"",
];
/// Where torch_npu leaves a rank's trace, within that rank's folder.
const ASCEND_OUTPUT: &str = "ASCEND_PROFILER_OUTPUT";

fn is_trace(file: &Path) -> bool {
    let mut head = Vec::new();
    // A damaged file is judged by as much as can be read, so that the right reader reports it.
    let _ = open_text(file).map(|source| source.take(HEAD).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    let has_events = head.contains("\"traceEvents\"") || head.contains("\"ph\"");
    // The list of process groups can be longer than all that is looked at.
    let is_header = head.contains("\"distributedInfo\"") && head.contains("\"pg_config\"");
    is_header || has_events && WORDS.iter().any(|word| head.contains(word))
}

/// The traces that a path stands for, and then the other JSON files beside them. A folder with no trace of its own
/// stands for those of its ranks' folders, such as `rank0`.
pub(super) fn trace_files(path: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let sorted = |files: Vec<PathBuf>| -> (Vec<_>, _) {
        files.into_iter().filter(|file| file.is_file()).partition(|file| is_trace(file))
    };
    if !path.is_dir() {
        return Ok(sorted(vec![path.to_owned()]));
    }
    let Some(own) = candidates(path)?.map(sorted) else { return Ok(Default::default()) };
    if !own.0.is_empty() {
        return Ok(own);
    }
    let mut files = Vec::new();
    for folder in
        capture::entries(path)?.iter().filter(|entry| entry.is_dir() && rank_in_name(entry).is_some())
    {
        files.extend(candidates(folder)?.unwrap_or_default());
    }
    Ok(sorted(files))
}

/// Where a folder's traces would be. It has none if it is a capture of the simpler runtime.
fn candidates(folder: &Path) -> Result<Option<Vec<PathBuf>>> {
    let entries = capture::entries(folder)?;
    if entries.iter().any(|entry| capture::has_upstream_name(entry)) {
        return Ok(None);
    }
    let mut files = capture::json_files(folder)?;
    let of_ranks = entries.iter().map(PathBuf::as_path).chain([folder]);
    files.extend(of_ranks.map(|own| own.join(ASCEND_OUTPUT).join("trace_view.json")));
    Ok(Some(files))
}

/// The file's name without its extensions. Every file of torch_npu's has the same, so there it is its rank's folder's.
fn stem(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let names = path.iter().rev().map(|part| {
        let mut name = part.to_string_lossy().into_owned();
        for extension in [".gz", ".json", ".trace", ".pt"] {
            let kept = name.to_ascii_lowercase().strip_suffix(extension).map_or(name.len(), str::len);
            name.truncate(kept);
        }
        name
    });
    names
        .into_iter()
        .find(|name| !["trace", "trace_view", ASCEND_OUTPUT].contains(&name.as_str()))
        .unwrap_or_default()
}

/// The rank in a name such as `rank3` or `rank-3`, or the one that torch_npu writes beside its output.
pub(super) fn rank_in_name(file: &Path) -> Option<u32> {
    let number_after = |name: &str, word: &str| {
        let rest = name.split_once(word)?.1.trim_start_matches(['-', '_']);
        rest.split(|letter: char| !letter.is_ascii_digit())
            .next()?
            .parse()
            .ok()
            .filter(|&rank| rank < MAX_WORLD)
    };
    let beside = || {
        let folder = file.parent().filter(|output| output.ends_with(ASCEND_OUTPUT))?.parent()?;
        let entries = capture::entries(folder).ok()?;
        entries.iter().find_map(|entry| number_after(&entry.file_name()?.to_string_lossy(), "profiler_info"))
    };
    beside().or_else(|| number_after(&stem(file).to_lowercase(), "rank"))
}

/// Sorts the profiles of `path` into those that ran together, each set with its name.
pub(super) fn jobs(path: &Path, profiles: Vec<(&Path, Profile)>) -> Vec<(String, Vec<Profile>)> {
    let could_join = |a: &Profile, b: &Profile| {
        a.rank.zip(b.rank).is_some_and(|(a, b)| a != b) && a.world == b.world && a.platform == b.platform
    };
    // Clocks may differ by any amount, so times decide only where a folder holds more than one job.
    let is_one_job = (1..profiles.len())
        .all(|at| profiles[..at].iter().all(|other| could_join(&other.1, &profiles[at].1)));
    let overlap = |a: &Profile, b: &Profile| {
        a.base + a.window.start <= b.base + b.window.end && b.base + b.window.start <= a.base + a.window.end
    };
    let mut jobs: Vec<(String, Vec<Profile>)> = Vec::new();
    for (file, profile) in profiles {
        let takes = |others: &[Profile]| {
            others.iter().all(|other| could_join(other, &profile)) && overlap(&others[0], &profile)
        };
        match jobs.iter_mut().find(|(_, others)| is_one_job || takes(others)) {
            Some((_, others)) => others.push(profile),
            None => jobs.push((stem(if is_one_job { path } else { file }), vec![profile])),
        }
    }
    for (name, profiles) in &mut jobs {
        profiles.sort_by_key(|profile| profile.rank);
        if profiles.len() > 1 && !is_one_job {
            *name += &format!(" and {} more", profiles.len() - 1);
        }
    }
    jobs
}
