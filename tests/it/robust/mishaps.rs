//! Ctrl-C, a full disk, a closed pipe or a slip of the hand leaves every file as it was.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::{BINARY, Sandbox};

#[test]
fn a_full_disk_leaves_the_old_file_and_no_other() {
    let sandbox = Sandbox::with_saved_files();
    for (file, arguments) in [
        ("old.png", "run tasks.json -o"),
        ("old.svg", "run tasks.json -o"),
        ("old.html", "run tasks.json -o"),
        ("old.json", "run tasks.json -o"),
        ("old.csv", "run tasks.json -o"),
        ("old.trace.gz", "run tasks.json -o"),
        ("old.json", "import captures/arrays -o"),
        ("old.json", "calibrate captures/objects -o"),
        ("old.json", "bench suite.json --runs 2 --save"),
        ("old.md", "compare tasks.json -b cores.start=2us --runs 2 -o"),
        ("old.csv", "sweep tasks.json --vary cores.clusters=2,3 -o"),
    ] {
        let before = sandbox.write(file, "precious").names();
        sandbox
            .shell(&format!("ulimit -f 0; tickmesh {arguments} {file}"))
            .exits(2)
            .says(&[file, "cannot write"]);
        assert_eq!((sandbox.read(file), sandbox.names()), ("precious".to_owned(), before), "{arguments}");
    }
    sandbox.shell("ulimit -f 0; tickmesh list > list.txt").exits(2).says(&["standard output"]);
}

#[test]
fn a_signal_in_mid_write_leaves_the_old_file_and_no_other() {
    for signal in [2, 15] {
        let sandbox = Sandbox::new();
        let before = sandbox.write("old.json", "precious").names();
        let mut child = Command::new(BINARY)
            .args("run layered-dag -p tasks=20000 --model ideal -o old.json".split(' '))
            .current_dir(sandbox.path(""))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while sandbox.names() == before && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        sandbox.shell(&format!("kill -{signal} {}", child.id()));
        let status = child.wait().unwrap();
        assert_eq!(sandbox.names(), before);
        // On a busy machine the write may win the race, and must then be whole.
        match sandbox.read("old.json").as_str() {
            "precious" => assert_eq!(status.signal(), Some(signal)),
            written => assert!(serde_json::from_str::<serde_json::Value>(written).is_ok()),
        }
    }
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_the_files() {
    let sandbox = Sandbox::with_saved_files();
    for (arguments, code) in [
        ("--help", 0),
        ("list", 0),
        ("schema", 0),
        ("completions zsh", 0),
        ("import captures/arrays", 0),
        ("run tasks.json --json -o rows.csv", 0),
        ("check faults/scope-deadlock", 1),
        ("run missing.json", 2),
        ("run --no-such-flag", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(BINARY);
        command.args(arguments.split(' ')).current_dir(sandbox.path(""));
        let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(code), "{arguments}");
    }
    assert!(sandbox.read("rows.csv").contains("square"));
}

#[test]
fn an_output_never_replaces_an_input_or_a_read_only_file() {
    let sandbox = Sandbox::with_saved_files();
    sandbox.shell("chmod a-w bodies.json").exits(0);
    for (file, arguments, cause) in [
        ("tasks.json", "run tasks.json", "also uses this file"),
        ("model.json", "run tasks.json --model model.json", "also uses this file"),
        ("baseline.json", "bench suite.json --baseline baseline.json", "also uses this file"),
        ("run.trace", "import run.trace", "also uses this file"),
        ("bodies.json", "run tasks.json", "read-only"),
    ] {
        let before = sandbox.read(file);
        sandbox.run(&format!("{arguments} -o ./{file}")).exits(2).says(&[file, cause]);
        assert_eq!(sandbox.read(file), before);
    }
}
