//! Graphs with no timings: ring sizes against the real runtime's verdicts, and captures predicted from
//! their graphs alone.

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::command::tickmesh;

const RESOURCES: [&str; 3] = ["task_window", "heap", "dep_pool"];

/// The error by which the real runtime blames each of those.
const BLAMES: [&[&str]; 3] = [&["SCOPE_DEADLOCK", "FLOW_CONTROL"], &["HEAP_RING"], &["DEP_POOL"]];

const RINGS: &str = "\
## Graphs with no timings

### Ring sizes

Each graph is the `deps.json` and the scope statistics of one of simpler's examples at 6ebaf77, run on its CPU
platform with empty kernels. A case is a set of ring sizes with which that runtime finished or deadlocked.
`tickmesh run` is given the same sizes, and assumes every kernel's time. Nothing here is fitted.

A case counts under the resource that it failed for, or under each one that it makes smaller than usual.
Whether a pool suffices depends on timing, so its verdicts can differ. The advice is that of `tickmesh
size-rings` for finishing under every schedule. It is unsafe if it is no larger than a size that failed.
The last column has the advised heap over the smallest that finished, for each ring in which one failed.
";

/// The capture to predict, the one that gives its kernel times, and how the two differ.
const PAIRS: [(&str, &str, &str); 4] = [
    (
        "qwen3-layer-a2a3",
        "qwen3-decode-a2a3",
        "Same batch; three months of changes to the kernels and the runtime",
    ),
    ("qwen3-decode-a2a3", "qwen3-layer-a2a3", "The same, the other way"),
    ("csa-a2a3", "csa-ht20-a2a3", "Batch 4 from batch 20"),
    ("csa-ht20-a2a3", "csa-a2a3", "Batch 20 from batch 4"),
];

const PREDICTIONS: &str = "\
### A capture from its graph alone

`tickmesh run` gets a capture's `deps.json` and name map, and `--times` gets another capture of the same model.
Each figure is the median makespan of 30 seeds on the shipped `a2a3`, whose costs were fitted on some of these
captures. These are all the pairs that there are, and none has both the same kernels and the same shapes. The Qwen3
captures name their attention kernels differently, so those get the assumed time. qwen3-decode-a2a3 is from before
`block_num`, so its tasks get one block each unless the other capture has the same tasks; that rule was tightened
after a first try of this pair. csa-ht20-a2a3 is from yanghaoran29/V200-benchmark, e3f2029.

The last column takes the times from the capture itself, so it is no prediction. It shows the error that is left when
they are right. csa-a2a3 waits much for its orchestrator, whose own code a graph does not record.
";

pub fn ring_sizes(folder: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let mut graphs = Vec::new();
    for entry in fs::read_dir(folder.ok_or("this section needs the graphs")?)? {
        graphs.extend(Some(entry?.path()).filter(|path| path.join("verdicts.json").is_file()));
    }
    graphs.sort();
    let mut table = String::from(
        "| Graph | Tasks | Window verdicts matched | Heap | Pool | Unsafe advice | Heap advice over the smallest |\n\
         |---|--:|--:|--:|--:|--:|---|\n",
    );
    for graph in graphs {
        writeln!(table, "{}", ring_row(&graph)?)?;
    }
    Ok(format!("{RINGS}\n{table}"))
}

fn size(sizes: &Value, resource: usize, ring: usize) -> u64 {
    sizes[RESOURCES[resource]][ring].as_u64().unwrap_or(0)
}

fn ring_row(graph: &Path) -> Result<String, Box<dyn Error>> {
    let verdicts: Value = serde_json::from_slice(&fs::read(graph.join("verdicts.json"))?)?;
    let (cases, path) = (verdicts["cases"].as_array().ok_or("no cases")?, graph.to_string_lossy());
    let advice = tickmesh(&["size-rings", &path])?["finishes"].take();
    // A case makes only some sizes smaller, so the largest of any case is the usual one.
    let usual = |resource, ring| cases.iter().map(|case| size(case, resource, ring)).max().unwrap_or(0);
    let (mut matched, mut tried, mut tasks) = ([0; 3], [0; 3], Value::Null);
    let mut largest_failures = [[None; 4]; 3];
    for case in cases {
        let sets = RESOURCES
            .map(|key| format!("--set=rings.{key}={}", case[key].to_string().trim_matches(['[', ']'])));
        let run = tickmesh(&["run", &path, "--runs", "1", &sets[0], &sets[1], &sets[2]])?;
        let (finishes, error) = (case["finishes"] == true, case["error"].as_str().unwrap_or_default());
        for resource in 0..3 {
            let smaller = || (0..4).filter(move |&ring| size(case, resource, ring) < usual(resource, ring));
            let is_blamed = BLAMES[resource].iter().any(|blame| error.starts_with(blame));
            if is_blamed || finishes && smaller().next().is_some() {
                tried[resource] += 1;
                matched[resource] += u32::from(run["failed"] == !finishes);
            }
            for ring in smaller().filter(|_| is_blamed) {
                let largest = &mut largest_failures[resource][ring];
                *largest = Some(size(case, resource, ring)).max(*largest);
            }
        }
        if run["failed"] == false {
            tasks = run["tasks"].clone();
        }
    }
    let all = (0..3).flat_map(|resource| (0..4).map(move |ring| (resource, ring)));
    let is_unsafe = |&(resource, ring): &(usize, usize)| {
        largest_failures[resource][ring] >= Some(size(&advice, resource, ring))
    };
    let ratio = |ring: usize| {
        let finished = cases.iter().filter(|case| case["finishes"] == true).map(|case| size(case, 1, ring));
        let smallest = finished.min().filter(|_| largest_failures[1][ring].is_some())?;
        Some(format!("{:.2}", size(&advice, 1, ring) as f64 / smallest as f64))
    };
    let [windows, heaps, pools] =
        [0, 1, 2].map(|resource| format!("{} of {}", matched[resource], tried[resource]));
    Ok(format!(
        "| {} | {tasks} | {windows} | {heaps} | {pools} | {} | {} |",
        graph.file_name().unwrap_or_default().display(),
        all.filter(is_unsafe).count(),
        (0..4).filter_map(ratio).collect::<Vec<_>>().join(", "),
    ))
}

pub fn predictions(folder: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let folder = folder.ok_or("this section needs the captures")?;
    let path = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let mut table = String::from(
        "| Predicts | Times from | Difference | Kernels with no time | Measured, us | Predicted, us | Error | With its own times |\n\
         |---|---|---|--:|--:|--:|--:|--:|\n",
    );
    for (name, source, difference) in PAIRS {
        let graph = tempfile::tempdir()?;
        for entry in fs::read_dir(folder.join(name))? {
            let file = entry?.file_name();
            if file == "deps.json" || file.to_string_lossy().starts_with("name_map") {
                fs::copy(folder.join(name).join(&file), graph.path().join(&file))?;
            }
        }
        let run = |times| {
            tickmesh(&["run", &graph.path().to_string_lossy(), "--runs", "30", "--times", &path(times)])
        };
        let micros = |result: &Value| result["makespan_ns"].as_f64().unwrap_or(f64::NAN) / 1e3;
        let (measured, other) = (micros(&tickmesh(&["show", &path(name)])?), run(source)?);
        let error = |result: &Value| format!("{:+.1}%", 100.0 * (micros(result) / measured - 1.0));
        writeln!(
            table,
            "| {name} | {source} | {difference} | {} | {measured:.1} | {:.1} | {} | {} |",
            other["assumed_kernels"].as_array().map_or(0, Vec::len),
            micros(&other),
            error(&other),
            error(&run(name)?),
        )?;
    }
    Ok(format!("{PREDICTIONS}\n{table}"))
}
