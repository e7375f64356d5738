//! The flags of the commands that run many simulations.

use std::path::PathBuf;

use crate::VaryCosts;

/// The flags that choose seeds for a comparison.
#[derive(Clone, Copy, clap::Args)]
pub(super) struct Runs {
    /// How many seeds each side runs
    #[arg(long, value_name = "N", default_value = "30", value_parser = clap::value_parser!(u32).range(2..=100_000))]
    pub runs: u32,
    /// The first seed
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
}

/// The flag that says whether the model's uncertainty is explored.
#[derive(Clone, Copy, clap::Args)]
pub(super) struct Uncertainty {
    /// When to repeat the runs with other values for the costs that are not exactly known
    #[arg(long, value_enum, value_name = "WHEN", default_value = "auto")]
    vary_costs: When,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum When {
    /// Unless the runs are too long.
    Auto,
    /// However long it takes.
    Always,
    /// Every cost is taken as exact.
    Never,
}

impl Uncertainty {
    pub fn vary_costs(self) -> VaryCosts {
        match self.vary_costs {
            When::Auto => VaryCosts::Auto,
            When::Always => VaryCosts::Always,
            When::Never => VaryCosts::Never,
        }
    }
}

/// The flags that say where a study's tables go.
#[derive(clap::Args)]
pub(super) struct Tables {
    /// Writes the tables as Markdown (.md) or JSON (.json)
    #[arg(short, long = "output", value_name = "FILE")]
    pub outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,
}

/// Reads `2` or `2%`.
pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=1000.0).contains(number))
        .ok_or("expected a percentage, as in `2` or `0.5%`")
}
