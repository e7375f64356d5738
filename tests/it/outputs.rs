//! Pictures and exports, from the command line.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

const HOSTILE: &str = "</script><b>&\"=1+1";

fn sandbox() -> Sandbox {
    let scenario = json!({
        "version": 1,
        "kernels": {HOSTILE: {"on": "aic", "time": "10us"}, "=2+2": {"on": "aiv", "time": "5us"}},
        "program": [{"submit": HOSTILE, "id": "a"}, {"submit": "=2+2", "after": ["a"]}],
    });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", scenario.to_string());
    sandbox
}

#[test]
fn a_name_stays_text_in_every_format() {
    let sandbox = sandbox();
    sandbox.run("run s.json -o a.svg -o a.html -o a.JSON -o a.csv").exits(0);
    assert!(sandbox.read("a.svg").contains("&lt;/script&gt;&lt;b&gt;&amp;&quot;=1+1"));
    assert_eq!(sandbox.read("a.html").matches("</script>").count(), 2);
    let perfetto: Value = serde_json::from_str(&sandbox.read("a.JSON")).unwrap();
    assert!(perfetto["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == HOSTILE));
    let table = sandbox.read("a.csv");
    assert!(table.contains(r#","</script><b>&""=1+1","#) && table.contains(",'=2+2,"), "{table}");
    // Markdown names a kernel in a diagnosis.
    let nine = json!([{ "for": "i", "to": 9, "do": [{ "submit": HOSTILE }] }]);
    let kernels = json!({ HOSTILE: { "on": "aic", "time": "1us" } });
    sandbox.write("s.json", json!({ "version": 1, "kernels": kernels, "program": nine }).to_string());
    sandbox.run("compare s.json -b rings.task_window=4 --runs 2 -o a.md").exits(1);
    let page = sandbox.read("a.md");
    assert!(page.contains("&lt;/script&gt;&lt;b&gt;&amp;\"=1+1") && !page.contains('<'), "{page}");
}

#[test]
fn a_saved_trace_gives_the_same_files_as_its_run() {
    let sandbox = sandbox();
    sandbox.run("run s.json -o a.trace.gz -o a.png -o a.svg -o a.json -o a.csv").exits(0);
    sandbox.run("show a.trace.gz -o b.png -o b.svg -o b.json -o b.csv").exits(0);
    for extension in ["png", "svg", "json", "csv"] {
        let [run, shown] =
            ["a", "b"].map(|name| fs::read(sandbox.path(&format!("{name}.{extension}"))).unwrap());
        assert!(run == shown, "the .{extension} files differ");
    }
}

#[test]
fn a_replay_is_drawn_below_its_recording() {
    let sandbox = sandbox();
    sandbox.run("run s.json -o a.trace").exits(0);
    sandbox.run("run a.trace -o a.svg").exits(0);
    let picture = sandbox.read("a.svg");
    assert!(picture.find("\nmeasured\n").unwrap() < picture.find("\npredicted\n").unwrap());
}

#[test]
fn a_picture_of_nothing_is_refused_and_leaves_no_file() {
    let sandbox = sandbox();
    sandbox.run("run s.json -o a.png --window 1s..2s").exits(2).says(&["--window", "the run ends at"]);
    sandbox.run("run s.json -o a.html --ranks 3").exits(2).says(&["--ranks", "0 to 0"]);
    sandbox.run("run s.json -o a.svg -o a.pdf").exits(2).says(&["a.pdf", ".svg, .png, .html"]);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}
