//! What users bring in place of a capture: what each is, and what to do about it.

use std::path::Path;

use super::folder::{self, Content};
use crate::error::{Error, Result};

const ARCHIVES: [&str; 10] =
    [".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst", ".txz", ".7z", ".rar"];

/// The files of Nsight Systems, Nsight Compute, Perfetto and XLA's profiler.
const OTHER_PROFILERS: [&str; 6] =
    [".nsys-rep", ".qdrep", ".ncu-rep", ".pftrace", ".perfetto-trace", ".xplane.pb"];

/// What a file that is not text holds, by its extension.
pub(super) fn binary(path: &Path) -> Option<String> {
    let name = folder::lower_name(path);
    let is_one_of = |extensions: &[&str]| extensions.iter().any(|extension| name.ends_with(extension));
    if is_one_of(&ARCHIVES) {
        return Some("an archive, which tickmesh does not open. Unpack it, and give the folder".into());
    }
    is_one_of(&OTHER_PROFILERS).then(|| {
        "the file of a profiler that tickmesh does not read. Record the run with PyTorch's profiler".into()
    })
}

/// What a text file holds, if that is not enough for a capture.
pub(super) fn text(content: Content) -> Option<String> {
    match content {
        Content::Records | Content::Merged | Content::Deps => None,
        // The reader of PyTorch's traces has had its turn, and looks only at the start of a file.
        Content::PyTorch => Some(
            "a PyTorch profiler trace that was not taken for one. Give the file by itself, as the profiler wrote it"
                .into(),
        ),
        Content::ExecutionTrace => Some(
            "a PyTorch execution trace, which has no times. Give the profiler's trace of the run, or the `.et` \
             files that Chakra's converter makes of the two"
                .into(),
        ),
        Content::Names => Some(
            "a map of kernel names with no graph or timing records beside it. Give the folder that has the \
             run's deps.json or chip_swimlane_records.json"
                .into(),
        ),
        Content::Ours => Some(
            "a scenario or a trace, and not a capture. `tickmesh run` takes a scenario, and a trace's name must \
             end in .trace"
                .into(),
        ),
    }
}

/// Why a folder with no timings and no graph is not a capture, from the most telling file in it.
pub(super) fn refusal(folder: &Path) -> Result<Error> {
    let (entries, json) = (folder::entries(folder)?, folder::json_files(folder)?);
    let holding = |wanted| {
        let path = json.iter().find(|path| Content::of_file(path) == Some(wanted))?;
        Some((path, text(wanted)?))
    };
    let telling = entries
        .iter()
        .find_map(|path| Some((path, binary(path).filter(|_| path.is_file())?)))
        .or_else(|| holding(Content::PyTorch))
        .or_else(|| holding(Content::ExecutionTrace));
    let cause = match (telling, entries.iter().find(|path| looks_like_capture(path))) {
        (_, Some(inner)) => format!("it holds one; give that folder, as in {}", inner.display()),
        (Some((path, what)), _) => format!("{} is {what}", folder::file_name(path)),
        (None, None) => {
            "it has no timing records, such as chip_swimlane_records.json, no merged swimlane and no deps.json. Nor \
             does it hold a PyTorch profiler trace, a Chakra trace or an nccl-tests log; if a folder in it does, give \
             that one"
                .to_owned()
        }
    };
    Ok(Error::new(folder.display(), format!("this folder is not a capture: {cause}")))
}

/// Only the files' names are looked at, so that a folder of unrelated files is not read through.
fn looks_like_capture(path: &Path) -> bool {
    folder::entries(path).is_ok_and(|entries| entries.iter().any(|entry| folder::has_upstream_name(entry)))
}
