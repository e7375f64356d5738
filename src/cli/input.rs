//! The flags that several commands share on the way in: workloads, models and changes to them.

use std::path::PathBuf;

use crate::{Control, Policies, Result, Setup, Workload};

/// What a command takes from the process, and not from its flags.
pub(super) struct Session {
    pub policies: Policies,
    pub control: Control,
}

impl Session {
    /// Makes a set-up with this session's policies and control, and with `--model` and `--set`.
    pub fn setup(&self, model: Option<&str>, sets: &[(String, String)]) -> Setup {
        let mut setup = Setup::default().policies(self.policies.clone()).control(&self.control);
        if let Some(model) = model {
            setup = setup.model(model);
        }
        for (key, value) in sets {
            setup = setup.set(key, value);
        }
        setup
    }
}

/// The flags that choose a model and change it or the scenario.
#[derive(Clone, Default, clap::Args)]
pub(super) struct SetupFlags {
    /// A built-in model's name, or a model file [default: the workload's own]
    #[arg(long, short, value_name = "MODEL")]
    pub model: Option<String>,
    /// Changes one of the scenario's parameters
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub params: Vec<(String, String)>,
    /// Changes one model key, which `tickmesh list MODEL` shows; or edits kernels, as in kernels.GLOB.scale=0.8
    /// (also .time, .blocks, .bytes, .sync_start, .early, .no_dep, .repeat and .fuse). A PyTorch trace also takes host.scale,
    /// cuda_graph, ranges.GLOB.scale, copies.scale, collectives.scale and collectives.simulated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    pub sets: Vec<(String, String)>,
    /// Kernel times by name, as a deps.json needs: a CSV with the columns kernel,time, a capture or a .trace file
    #[arg(long, value_name = "FILE")]
    pub times: Vec<PathBuf>,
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
    pub epoch: Option<u64>,
}

pub(super) fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it needs an `=` between the name and the value")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl SetupFlags {
    pub fn resolve(&self, session: &Session) -> Setup {
        let mut setup = session.setup(self.model.as_deref(), &self.sets);
        for (name, value) in &self.params {
            setup = setup.param(name, value);
        }
        setup = self.times.iter().fold(setup, Setup::times);
        match &self.policy {
            Some(policy) => setup.policy(policy),
            None => setup,
        }
    }

    pub fn load(&self, name: &str) -> Result<Workload> {
        Ok(self.epoch.choose(Workload::load(name)?))
    }

    pub fn load_all(&self, names: &[String]) -> Result<Vec<Workload>> {
        Ok(Workload::load_all(names)?.into_iter().map(|workload| self.epoch.choose(workload)).collect())
    }
}

impl Epoch {
    pub fn choose(self, workload: Workload) -> Workload {
        match self.epoch {
            Some(epoch) => workload.epoch(epoch),
            None => workload,
        }
    }
}

pub(super) fn recordings(paths: &[PathBuf]) -> Result<Vec<Workload>> {
    paths.iter().map(|path| Workload::load_recording(path)).collect()
}
