//! The policies that `runtime.policy` can name.

use std::sync::Arc;

use super::critical_path::CriticalPath;
use super::local::{Local, Stealing};
use super::{Fifo, Migrating, Policy};
use crate::error::{Result, unknown};
use crate::model::Model;

type Factory = Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>;

/// Policies by name. The default has the built-in ones.
#[derive(Clone)]
pub struct Policies(Vec<(String, Factory)>);

impl Default for Policies {
    fn default() -> Policies {
        Policies(Vec::new())
            .with("fifo", Fifo::default)
            .with("critical-path", CriticalPath::default)
            .with("local", Local::default)
            .with("stealing", Stealing::default)
            .with("migrate", Migrating::default)
    }
}

impl Policies {
    /// Adds a policy, or replaces the one of that name. `make` is called for each rank of each run.
    pub fn with<P: Policy + 'static>(
        mut self,
        name: &str,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Policies {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), Arc::new(move || Box::new(make()))));
        self
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// A new instance of the model's policy.
    pub(crate) fn chosen_by(&self, model: &Model) -> Result<Box<dyn Policy>> {
        let name = &model.runtime.policy;
        let found = self.0.iter().find(|(known, _)| known == name);
        found
            .map(|(_, make)| make())
            .ok_or_else(|| model.error("runtime.policy", unknown("policy", name, self.names())))
    }
}

impl std::fmt::Debug for Policies {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
