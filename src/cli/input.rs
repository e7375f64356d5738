//! What the commands share on the way in: workloads, traces, models and their overrides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::formats::capture;
use crate::formats::scenario::{self, Scenario};
use crate::model::{Origin, Override};
use crate::trace::Trace;

/// The flags that choose a model and change it or the scenario.
#[derive(Clone, Default, clap::Args)]
pub(super) struct Setup {
    /// A built-in model's name, or a model file [default: the workload's own]
    #[arg(long, short, value_name = "MODEL")]
    pub model: Option<String>,
    /// Changes one of the scenario's parameters
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub params: Vec<(String, String)>,
    /// Changes one model key; `tickmesh list MODEL` shows them
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    pub sets: Vec<(String, String)>,
    /// The scheduling policy; `tickmesh list policies` names them [default: the model's own]
    #[arg(long, value_name = "NAME")]
    pub policy: Option<String>,
    #[command(flatten)]
    pub epoch: Epoch,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub(super) struct Epoch {
    /// Which run of a capture that holds several, from 1 [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    epoch: Option<u64>,
}

pub(super) fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it needs an `=` between the name and the value")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl Setup {
    /// A built-in scenario, a scenario file, or the blind replay of a capture or a trace.
    pub fn scenario(&self, workload: &str) -> Result<(Scenario, Option<Trace>)> {
        let path = Path::new(workload);
        let is_builtin = scenario::builtin_names().iter().any(|name| name == workload);
        let recorded = (!is_builtin && is_recording(path)).then(|| self.epoch.trace(path)).transpose()?;
        let scenario = recorded.as_ref().map_or_else(|| load_once(workload), capture::scenario)?;
        Ok((
            self.params.iter().fold(scenario, |scenario, (name, value)| scenario.param(name, value)),
            recorded,
        ))
    }

    pub fn overrides(&self) -> impl Iterator<Item = Override> {
        let policy = self.policy.iter().map(|name| Override {
            origin: Origin::Flag(format!("--policy {name}")),
            ..Override::flag("runtime.policy", name)
        });
        self.sets.iter().map(|(key, value)| Override::flag(key, value)).chain(policy)
    }
}

/// A command may ask for a scenario several times, and standard input or a pipe gives it only once.
fn load_once(workload: &str) -> Result<Scenario> {
    static LOADED: Mutex<BTreeMap<String, Scenario>> = Mutex::new(BTreeMap::new());
    if Path::new(workload).is_file() {
        return Scenario::load(workload);
    }
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if !loaded.contains_key(workload) {
        loaded.insert(workload.to_owned(), Scenario::load(workload)?);
    }
    Ok(loaded[workload].clone())
}

pub(super) fn is_recording(path: &Path) -> bool {
    Trace::is_file_name(path) || capture::is_capture(path)
}

/// Every run in a trace file or a capture.
pub(super) fn traces(path: &Path) -> Result<Vec<Trace>> {
    match path.metadata() {
        Err(cause) => Err(Error::new(path.display(), cause)),
        Ok(found) if found.is_file() && Trace::is_file_name(path) => Ok(vec![Trace::read(path)?]),
        Ok(_) => capture::load(path),
    }
}

pub(super) fn all_traces(paths: &[PathBuf]) -> Result<Vec<Trace>> {
    Ok(paths.iter().map(|path| traces(path)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The built-in model of the chip that a run was recorded on.
pub(super) fn own_model(trace: &Trace) -> &str {
    if crate::model::builtin(&trace.origin.model).is_some() { &trace.origin.model } else { "a2a3" }
}

impl Epoch {
    /// The chosen run of a trace file or a capture.
    pub fn trace(self, path: &Path) -> Result<Trace> {
        let traces = traces(path)?;
        let runs = counted(traces.len() as u64, "run");
        let is_choice_hidden = traces.len() > 1 && self.epoch.is_none();
        let chosen = traces.into_iter().nth(self.epoch.unwrap_or(1) as usize - 1);
        let mut trace =
            chosen.ok_or_else(|| Error::new("--epoch", format!("{} holds {runs}", path.display())))?;
        trace.notes.extend(
            is_choice_hidden.then(|| format!("this is the first of {runs}; `--epoch` chooses another")),
        );
        Ok(trace)
    }
}
