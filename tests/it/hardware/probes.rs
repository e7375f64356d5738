//! The probes, and the costs that `calibrate` takes from them.

use crate::support::Sandbox;

/// Each key, with its value in a simulated run.
const KNOWN: [(&str, f64, &str); 13] = [
    ("local.setup", 700.0, "ns"),
    ("local.step", 45.0, "ns"),
    ("local.latency", 90.0, "ns"),
    ("sync.barrier", 110.0, "ns"),
    ("sync.block", 75.0, "ns"),
    ("sync.device", 600.0, "ns"),
    ("memory.latency", 520.0, "ns"),
    ("memory.l2_latency", 210.0, "ns"),
    ("memory.tma", 130.0, "ns"),
    ("memory.hbm", 1500.0, "GB/s"),
    ("memory.l2_rate", 3000.0, "GB/s"),
    ("paths.gm_to_unit", 60.0, "GB/s"),
    ("paths.within_unit", 150.0, "GB/s"),
];

#[test]
fn simulated_probes_give_back_the_costs_that_made_them() {
    let sandbox = Sandbox::new();
    let sets = KNOWN.map(|(key, value, unit)| format!("--set {key}={value}{unit}")).join(" ");
    let probes = ["mbarrier", "copy", "tma", "contention", "arithmetic"];
    for probe in probes {
        let compute = "--set compute.exp=[200,40,0] --set compute.matmul=[300,900,0]";
        sandbox.run(&format!("run probes/{probe} {sets} {compute} -o {probe}.trace")).exits(0);
    }
    let traces = probes.map(|probe| format!("{probe}.trace")).join(" ");
    let keys = sandbox.run(&format!("calibrate {traces} -o m.json --json")).exits(0).json()["keys"].take();
    for (key, value, unit) in KNOWN {
        let found = keys[key]["value"].as_str().and_then(|text| text.strip_suffix(unit)?.parse::<f64>().ok());
        assert!(found.is_some_and(|found| (found / value - 1.0).abs() < 0.05), "{key}: {}", keys[key]);
    }
    for (key, cycles) in [("compute.exp", [200.0, 40.0]), ("compute.matmul", [300.0, 900.0])] {
        let is_near = |at: usize| (keys[key]["value"][at].as_f64().unwrap() / cycles[at] - 1.0).abs() < 0.05;
        assert!(is_near(0) && is_near(1), "{key}: {}", keys[key]);
    }
}
