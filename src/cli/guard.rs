//! Keeping the user's files safe from a signal, and from an output that names an input.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use clap::ArgMatches;
use signal_hook::{consts, flag, low_level};

use crate::{Error, Interrupts, Result};

/// Runs `work`. Ctrl-C still ends the process, but first lets it remove a half-written file.
pub(super) fn with_clean_interrupts<T>(work: impl FnOnce() -> T) -> T {
    let Interrupts { may_exit, held_signal, .. } = Interrupts::of_process();
    // Without a handler the signal does what it always does, so a failure here can be ignored.
    for signal in [consts::SIGINT, consts::SIGTERM] {
        let _ = flag::register_conditional_default(signal, may_exit.clone())
            .and_then(|_| flag::register_usize(signal, held_signal.clone(), signal as usize));
    }
    // A write past the limit on a file's size then fails, as on a full disk.
    #[cfg(unix)]
    let _ = flag::register(consts::SIGXFSZ, std::sync::Arc::default());
    let result = work();
    if let signal @ 1.. = held_signal.load(SeqCst) {
        let _ = low_level::emulate_default_handler(signal as i32);
    }
    result
}

/// Refuses an `-o` that names one of the command's own inputs, as `run a.json -o a.json` does.
pub(super) fn spare_inputs(arguments: &ArgMatches) -> Result<()> {
    let files = |are_outputs: bool| {
        let ids = arguments.ids().filter(move |id| id.as_str().starts_with("output") == are_outputs);
        // A flattened struct is a group with the struct's name. Its values name flags, and not files.
        let ids = ids.filter(|id| !id.as_str().starts_with(char::is_uppercase));
        let paths = ids.filter_map(|id| arguments.get_raw(id.as_str())).flatten();
        // The shell may have put a file on standard input.
        let paths = paths.map(|path| if path == "-" { Path::new("/dev/stdin") } else { Path::new(path) });
        paths.filter(|path| path.is_file()).filter_map(|path| Some((path, path.canonicalize().ok()?)))
    };
    match files(true).find(|output| files(false).any(|input| input.1 == output.1)) {
        Some((path, _)) => {
            Err(Error::new(path.display(), "the command also uses this file; give `-o` another name"))
        }
        None => Ok(()),
    }
}
