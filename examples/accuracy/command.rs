//! Running the `tickmesh` command line, as a user would. This program is its own copy of it.

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

use serde_json::Value;

const MARK: &str = "ACCURACY_AS_TICKMESH";

/// Makes a report, unless this process was started by [`tickmesh`].
pub fn main(report: impl FnOnce() -> Result<(), Box<dyn Error>>) -> ExitCode {
    if std::env::var_os(MARK).is_some() {
        return tickmesh::cli::main();
    }
    match report() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Replaces a file in reports/, whole or not at all.
pub fn save(name: &str, text: &str) -> Result<(), Box<dyn Error>> {
    let reports = Path::new(env!("CARGO_MANIFEST_DIR")).join("reports");
    std::fs::create_dir_all(&reports)?;
    let mut file = tempfile::NamedTempFile::new_in(&reports)?;
    file.write_all(text.as_bytes())?;
    file.persist(reports.join(name))?;
    Ok(())
}

/// What `tickmesh ARGS --json` prints.
pub fn tickmesh(args: &[&str]) -> Result<Value, Box<dyn Error>> {
    let output = Command::new(std::env::current_exe()?).env(MARK, "1").args(args).arg("--json").output()?;
    let failure = |_| format!("tickmesh {}: {}", args.join(" "), String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout).map_err(failure)?)
}
