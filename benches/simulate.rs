//! Tasks simulated per second, for each part of the simulator. Run with `cargo bench`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use tickmesh::{Model, Scenario, Simulation};

/// A scenario, a model, and one parameter that keeps a run short.
const CASES: [(&str, &str, &str, &str); 5] = [
    ("layered-dag", "ideal", "tasks", "100000"),
    ("layered-dag", "a2a3", "tasks", "100000"),
    ("paged-attention", "a2a3", "bodies", "false"),
    ("qwen3-decode", "a2a3", "layers", "1"),
    ("all-reduce", "h100", "ranks", "8"),
];

fn simulate(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("simulate");
    group.sample_size(20);
    for (name, model, param, value) in CASES {
        let scenario = Scenario::load(name).unwrap().param(param, value);
        let simulation = Simulation::new(&scenario, &Model::load(model).unwrap()).unwrap();
        group.throughput(Throughput::Elements(simulation.run().unwrap().tasks()));
        group.bench_function(format!("{name} on {model}"), |bencher| bencher.iter(|| simulation.run()));
    }
    group.finish();
}

criterion_group!(benches, simulate);
criterion_main!(benches);
