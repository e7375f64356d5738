//! `tickmesh completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Status, output};
use crate::error::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickmesh completions bash > ~/.local/share/bash-completion/completions/tickmesh"
)]
pub(super) struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tickmesh", &mut script);
        output::print(&String::from_utf8_lossy(&script))?;
        Ok(Status::Fine)
    }
}
