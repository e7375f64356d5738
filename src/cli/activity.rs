//! A line on the terminal that shows how far one long simulation has come.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::output;
use crate::engine::units::counted;
use crate::sim::Progress;

/// A command that ends sooner than this shows nothing, so that it does not flicker.
const QUIET: Duration = Duration::from_millis(500);

/// It shows only on a terminal, and clears itself when dropped.
pub(super) struct Activity(ProgressBar);

impl Activity {
    pub fn new(doing: &'static str) -> Activity {
        let elapsed = |state: &ProgressState, line: &mut dyn Write| {
            let _ = write!(line, "{} s", state.elapsed().as_secs());
        };
        let style = ProgressStyle::with_template("{spinner} {seconds}: {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner())
            .with_key("seconds", elapsed);
        let bar = output::progress(0).with_message(doing);
        if !bar.is_hidden() {
            bar.set_style(ProgressStyle::with_template("").unwrap_or_else(|_| style.clone()));
            let waiting = bar.downgrade();
            std::thread::spawn(move || {
                std::thread::sleep(QUIET);
                if let Some(bar) = waiting.upgrade().filter(|bar| !bar.is_finished()) {
                    bar.set_style(style);
                    bar.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        Activity(bar)
    }

    /// Says what the command has gone on to.
    pub fn now(&self, doing: impl Into<String>) {
        self.0.set_message(doing.into());
    }

    /// For a simulation to report to, if anyone can see it.
    pub fn progress(&self) -> Option<Progress> {
        let bar = self.0.downgrade();
        let report = move |tasks, now| {
            if let Some(bar) = bar.upgrade() {
                bar.set_message(format!("simulated {now}, with {} submitted", counted(tasks, "task")));
            }
            Ok(())
        };
        (!self.0.is_hidden()).then(|| Arc::new(report) as Progress)
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
