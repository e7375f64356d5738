//! A line on the terminal that shows how far a long command has come.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::Control;

/// A command that ends sooner than this shows nothing, so that the terminal does not flicker.
const QUIET: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

/// Runs `work`, and meanwhile shows the progress that `control` reports. The line appears only on a
/// terminal, and is cleared before this returns.
pub(super) fn showing_progress<T>(control: &Control, work: impl FnOnce() -> T) -> T {
    let bar = ProgressBar::new_spinner();
    if bar.is_hidden() {
        return work();
    }
    std::thread::scope(|scope| {
        // The channel carries nothing. Dropping its sender tells the other thread that the work has ended.
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut pause = QUIET;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                draw(&bar, control);
                pause = REDRAW;
            }
            bar.finish_and_clear();
        });
        work()
    })
}

fn draw(bar: &ProgressBar, control: &Control) {
    let progress = control.progress();
    let total = progress.total.filter(|&total| total > 1);
    let template = if total.is_some() { "{msg} {wide_bar}" } else { "{spinner} {wide_msg}" };
    bar.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
    );
    bar.update(|state| {
        state.set_len(total.unwrap_or_default());
        state.set_pos(progress.done);
    });
    let doing = if progress.stage.is_empty() { "reading the input".to_owned() } else { progress.to_string() };
    bar.set_message(format!("{} s: {doing}", bar.elapsed().as_secs()));
}
