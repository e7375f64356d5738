//! `tickmesh completions`

use clap_complete::Shell;

use super::output::Reply;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickmesh completions bash > ~/.local/share/bash-completion/completions/tickmesh"
)]
pub(super) struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self, mut command: clap::Command) -> Reply {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "tickmesh", &mut script);
        Reply::text(String::from_utf8_lossy(&script).into_owned())
    }
}
