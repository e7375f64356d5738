//! `tickmesh list`

use super::input::Session;
use super::output::Reply;
use crate::{ListOptions, Result};

const EXAMPLES: &str = "\
Examples:
  tickmesh list
  tickmesh list a2a3
  tickmesh list paged-attention --source > mine.json";

/// List the built-in scenarios and models, or one's parameters or keys
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A scenario or a model, by name or by path; or `policies`
    name: Option<String>,
    /// Prints the built-in file itself, to copy and edit
    #[arg(long, requires = "name", conflicts_with = "json")]
    source: bool,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options = ListOptions { source: self.source, policies: session.policies.clone() };
        Ok(Reply::of(&crate::list(self.name.as_deref(), &options)?, self.json))
    }
}
