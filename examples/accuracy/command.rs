//! Running the `tickmesh` command line, as a user would. This program is its own copy of it.

use std::error::Error;
use std::process::Command;

use serde_json::Value;

const MARK: &str = "ACCURACY_AS_TICKMESH";

pub fn is_requested() -> bool {
    std::env::var_os(MARK).is_some()
}

/// What `tickmesh ARGS --json` prints.
pub fn tickmesh(args: &[&str]) -> Result<Value, Box<dyn Error>> {
    let output = Command::new(std::env::current_exe()?).env(MARK, "1").args(args).arg("--json").output()?;
    let failure = |_| format!("tickmesh {}: {}", args.join(" "), String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout).map_err(failure)?)
}
