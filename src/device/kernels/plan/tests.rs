//! Plans against threads, on seeded random kernels and on the built-in ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::engine::Stream;
use crate::formats::scenario::Scenario;
use crate::model::Override;
use crate::sim::{self, Options, Outcome, ProgressHook};

/// Makes the steps of random kernels. Times come from a few round numbers, so that many events share an instant.
struct Generator(Stream);

impl Generator {
    fn below(&mut self, bound: u64) -> u64 {
        self.0.bits() % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    /// Steps of a vector core. Each flag's set comes with its wait, in either order, so only some bodies hang.
    fn vector_steps(&mut self) -> Vec<Value> {
        let mut steps = Vec::new();
        for _ in 0..=self.below(7) {
            let rows = self.pick(&["1", "2", "8", "8", "height"]);
            let first = self.pick(&["block * 8", "shift"]);
            let (tile, slice) = (format!("tile[:{rows}]"), format!("[{first}:{first} + {rows}]"));
            match self.below(10) {
                0 | 1 => steps.push(json!({"copy": format!("x{slice}"), "to": tile})),
                2 | 3 => steps.push(json!({"copy": tile, "to": format!("y{slice}")})),
                4 | 5 => steps.push(json!({"vector": "mul", "in": [tile, tile], "out": tile})),
                6 => steps.push(json!({"pipe_barrier": self.pick(&["mte2", "vector", "mte3", "all"])})),
                7 => {
                    let time = format!("(scalar + {}) * 100ns", self.below(2));
                    steps.push(json!({"work": time, "pipe": self.pick(&["scalar", "vector", "mte2"])}));
                }
                _ => {
                    let flag = self.pick(&["loaded", "computed", "stored", "seen"]);
                    for step in [json!({"set_flag": flag}), json!({"wait_flag": flag})] {
                        steps.insert(steps.len() - (self.below(3) as usize).min(steps.len()), step);
                    }
                }
            }
        }
        steps
    }

    fn kernel(&mut self) -> Value {
        // The longest loop gives a pipe several batches of orders.
        let count = self.pick(&[1, 2, 3, 3, 9, 9, 400]);
        let flags = json!({
            "loaded": {"from": "mte2", "to": "vector"},
            "computed": {"from": "vector", "to": "mte3"},
            "stored": {"from": "mte3", "to": "mte2", "set": true},
            "seen": {"from": "vector", "to": "scalar"}
        });
        let tile = json!({"shape": [8, 64], "dtype": "f32", "in": "ub"});
        let mut vector = self.vector_steps();
        vector.insert(0, json!({"let": {"shift": "offset * 4", "height": "1 + (scalar + block) % 2"}}));
        if self.below(3) > 0 {
            let body = json!([{"for": "i", "to": count, "do": vector}]);
            return json!({"on": "aiv", "buffers": {"tile": tile}, "flags": flags, "body": body});
        }
        vector.splice(0..0, [json!({"pop": "down", "to": "tile"}), json!({"free": "down"})]);
        vector.push(json!({"push": "tile", "to": "up"}));
        let mut cube = vec![
            json!({"push": "sum", "to": "down"}),
            json!({"pop": "up", "to": "wide"}),
            json!({"free": "up"}),
        ];
        let extra = self.pick(&[json!({"pipe_barrier": "mte2"}), json!({"work": "200ns", "pipe": "cube"})]);
        cube.insert(self.below(4) as usize, extra);
        let wide = |space| json!({"shape": [16, 64], "dtype": "f32", "in": space});
        let fifo = json!({"shape": [16, 64], "dtype": "f32", "slots": self.pick(&[1, 2, 4])});
        let role = |on, steps| json!({"on": on, "do": [{"for": "i", "to": count.min(200), "do": steps}]});
        json!({
            "on": "mix",
            "buffers": {"tile": tile, "sum": wide("l0c"), "wide": wide("l1")},
            "flags": flags,
            "fifos": {"down": fifo, "up": fifo},
            "roles": {"cube": role("aic", cube), "vector": role("aiv", vector)}
        })
    }

    /// Tasks of two kernels, some of which differ only in where their arguments lie, or only in a scalar.
    fn scenario(&mut self) -> Scenario {
        let tasks: Vec<_> = (0..4)
            .map(|task| {
                let corner = 8 * self.below(3);
                json!({
                    "submit": self.pick(&["one", "one", "other"]),
                    "blocks": self.pick(&[1, 2, 2]),
                    "with": {"scalar": self.below(2), "offset": self.below(3)},
                    "in": format!("x = a[{corner}:{corner} + 16]"),
                    "out": format!("y = b[{task} * 16:{task} * 16 + 16]")
                })
            })
            .collect();
        let tensor = json!({"shape": [64, 64], "dtype": "f32"});
        let file = json!({
            "version": 1,
            "model": self.pick(&["a2a3", "a2a3", "a5", "ideal"]),
            "tensors": {"a": tensor, "b": tensor},
            "kernels": {"one": self.kernel(), "other": self.kernel()},
            "program": tasks
        });
        Scenario::parse("random", &file.to_string()).unwrap()
    }
}

/// Runs a scenario as threads, which a whole trace needs, and then with plans. Returns whether it finished.
fn agrees(scenario: &Scenario, settings: &[(&str, &str)], seed: Option<u64>) -> bool {
    let settings = settings.iter().map(|(key, value)| Override::flag(key, value));
    let model = scenario.model().unwrap().set_all(settings).unwrap();
    // The built-in models give the costs of a FIFO no noise.
    let model = model.with_least_noise().unwrap();
    let program = scenario.compile(&model).unwrap();
    let [threads, plans] = [true, false].map(|trace| {
        let options = Options { seed, trace, partial_trace: Some(usize::MAX), ..Options::default() };
        sim::run(&program, &model, &options).unwrap()
    });
    let all = |run: &Outcome| {
        let chip_use = run.trace.as_ref().map(|trace| trace.chip_use.clone());
        (run.digest, run.diagnostics.clone(), run.steps, run.used_costs.clone(), chip_use)
    };
    assert_eq!(all(&threads), all(&plans), "{}", scenario.text());
    if !threads.failed() {
        // A run with checks times even the copies within a core by events.
        let checked =
            sim::run(&program, &model, &Options { seed, check: true, ..Options::default() }).unwrap();
        assert_eq!(checked.digest, plans.digest, "{}", scenario.text());
    }
    !threads.failed()
}

#[test]
fn plans_give_what_threads_do_on_random_kernels() {
    let cases = std::env::var("PLAN_CASES").map_or(80, |cases| cases.parse().unwrap());
    let mut finished = 0;
    for case in 0..cases {
        let mut generator = Generator(Stream::named(case, "plans", 0));
        let scenario = generator.scenario();
        let memory = [
            ("memory.queueing", "0.5"),
            ("memory.hbm", "20GB/s"),
            ("memory.l2", "8KiB"),
            ("memory.l2_rate", "90GB/s"),
        ];
        let settings = [("cores.clusters", generator.pick(&["3", "6"])), generator.pick(&memory)];
        finished += u64::from(agrees(&scenario, &settings, (case % 2 == 0).then_some(case)));
    }
    assert!(finished > cases / 2 && finished < cases, "{finished} of {cases} finished");
}

#[test]
fn plans_give_what_threads_do_on_built_in_kernels() {
    let cases: [(&str, &[(&str, &str)]); 2] = [
        ("qwen3-decode", &[("layers", "1"), ("context", "256")]),
        ("paged-attention-unroll", &[("batch", "2"), ("context", "2048")]),
    ];
    for (name, params) in cases {
        let scenario = params
            .iter()
            .fold(Scenario::load(name).unwrap(), |scenario, (name, value)| scenario.param(name, value));
        assert!(agrees(&scenario, &[], Some(1)), "{name}");
    }
}

#[test]
fn a_block_that_follows_a_plan_has_no_events_for_its_instructions() {
    let step = json!({"vector": "mul", "in": ["tile", "tile"], "out": "tile"});
    let kernel = json!({"on": "aiv", "buffers": {"tile": {"shape": [64], "dtype": "f32"}}, "body": [{"for": "i", "to": 9000, "do": [step]}]});
    let file = json!({"version": 1, "kernels": {"k": kernel}, "program": [{"submit": "k"}]});
    let scenario = Scenario::parse("long", &file.to_string()).unwrap();
    let model = scenario.model().unwrap();
    // A run reports as it starts, and then once in 4,096 events.
    let reports = [true, false].map(|trace| {
        let reports = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&reports);
        let progress: ProgressHook = Arc::new(move |_, _| {
            counter.fetch_add(1, Relaxed);
            Ok(())
        });
        let options = Options { trace, progress: Some(progress), ..Options::default() };
        sim::run(&scenario.compile(&model).unwrap(), &model, &options).unwrap();
        reports.load(Relaxed)
    });
    assert_eq!(reports, [1 + 9000 / 4096, 1]);
}
