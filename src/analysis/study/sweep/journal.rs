//! The finished points of a sweep, a line each, from which it resumes and its shards merge.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::plan::{Plan, Point, Results, VERSION};
use crate::error::{Error, Result};
use crate::io::{Document, write_whole};

pub(crate) struct Journal {
    path: PathBuf,
    file: Mutex<File>,
}

impl Journal {
    /// Opens or starts the journal of `plan`, and returns the points that it already has.
    pub fn open(path: &Path, plan: &Plan) -> Result<(Journal, BTreeMap<usize, Point>)> {
        let points = match path.exists().then(|| read(path)).transpose()? {
            Some(found) if found.plan != *plan => {
                return Err(Error::new(
                    path.display(),
                    "it holds points of a different sweep; delete it, or choose another output",
                ));
            }
            found => found.map(|found| found.points).unwrap_or_default(),
        };
        // The journal is written afresh, which drops a last line that a crash cut short.
        write_whole(path, |out| {
            [line(plan)]
                .into_iter()
                .chain(points.iter().map(line))
                .try_for_each(|line| out.write_all(line.as_bytes()))
        })?;
        let file =
            File::options().append(true).open(path).map_err(|cause| Error::io(path.display(), cause))?;
        Ok((Journal { path: path.to_owned(), file: Mutex::new(file) }, points))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&self, index: usize, point: &Point) -> Result<()> {
        let written = self
            .file
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write_all(line((index, point)).as_bytes());
        written.map_err(|cause| Error::io(self.path.display(), format!("cannot write: {cause}")))
    }

    pub fn remove(self) -> Result<()> {
        std::fs::remove_file(&self.path).map_err(|cause| Error::io(self.path.display(), cause))
    }
}

fn line(value: impl serde::Serialize) -> String {
    format!("{}\n", serde_json::json!(value))
}

fn read(path: &Path) -> Result<Results> {
    let bytes = std::fs::read(path).map_err(|cause| Error::io(path.display(), cause))?;
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let head = Document::new(
        &path.display().to_string(),
        &String::from_utf8_lossy(lines.next().unwrap_or_default()),
    );
    let plan: Plan = head.typed(head.versioned("sweep journal", VERSION)?)?;
    let points = lines.zip(2..).map(|(line, number)| {
        let fail =
            |cause: &dyn ToString| Error::new(format!("{}:{number}", path.display()), cause.to_string());
        match serde_json::from_slice::<(usize, Point)>(line).map_err(|cause| fail(&cause))? {
            (index, _) if index >= plan.grid.len() => Err(fail(&format!("the sweep has no point {index}"))),
            point => Ok(point),
        }
    });
    Ok(Results { points: points.collect::<Result<_>>()?, plan })
}

/// Joins the journals of all of one sweep's shards.
pub(crate) fn merge(first: &Path, others: &[PathBuf]) -> Result<Results> {
    let mut all = read(first)?;
    for path in others {
        let shard = read(path)?;
        if shard.plan != all.plan {
            return Err(Error::new(
                path.display(),
                format!("it is of a different sweep than {}", first.display()),
            ));
        }
        all.points.extend(shard.points);
    }
    let points = all.plan.grid.len();
    match (0..points).find(|index| !all.points.contains_key(index)) {
        Some(index) => {
            let cause = format!(
                "the shards have {} of {points} points, and lack point {index}; give them all, and run any unfinished one again",
                all.points.len()
            );
            Err(Error::new("--merge", cause))
        }
        None => Ok(all),
    }
}
