//! The shipped policies, and a user's own through the library.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tickmesh::{
    Context, Graph, Model, Policies, Policy, Prediction, Ready, Request, Scenario, Simulation, Time,
};

use crate::support::tickmesh;

fn scenario(program: Value) -> Scenario {
    let kernels = json!({ "cube": { "on": "aic" }, "vector": { "on": "aiv" }, "mix": { "on": "mix" } });
    Scenario::parse("test", &json!({ "version": 1, "kernels": kernels, "program": program }).to_string())
        .unwrap()
}

/// Runs on two clusters of `ideal`, with more settings.
fn run(scenario: &Scenario, settings: &str, policies: Policies) -> Prediction {
    let settings = ["cores.clusters=2"].into_iter().chain(settings.split_whitespace());
    let model = settings
        .filter_map(|setting| setting.split_once('='))
        .fold(Model::load("ideal").unwrap(), |model, (key, value)| model.set(key, value).unwrap());
    Simulation::new(scenario, &model).unwrap().with_policies(policies).run().unwrap()
}

#[track_caller]
fn takes(scenario: &Scenario, settings: &str, ns: u64) {
    let prediction = run(scenario, settings, Policies::default());
    assert_eq!((prediction.diagnostics(), prediction.latency()), (&[][..], Time::from_ns(ns)), "{settings}");
}

fn independent(kernel: &str, times: &[u32]) -> Scenario {
    scenario(times.iter().map(|us| json!({ "submit": kernel, "time": format!("{us}us") })).collect())
}

/// A root of 1 us, and four tasks of 10 us that wait for it.
fn fan_out() -> Scenario {
    scenario(json!([
        { "submit": "cube", "id": "root", "time": "1us" },
        { "for": "i", "to": 4, "do": [{ "submit": "cube", "after": "root", "time": "10us" }] },
    ]))
}

#[test]
fn buffered_tasks_are_shared_in_the_same_pass_and_local_ones_never() {
    // Thread 0 has two cores, and one of them is busy for long when the root makes two tasks ready.
    let graph = scenario(json!([
        { "submit": "cube", "id": "root", "time": "1us" },
        { "submit": "cube", "time": "12us" },
        { "for": "i", "to": 2, "do": [{ "submit": "cube", "after": "root", "time": "10us" }] },
    ]));
    let two_threads = "cores.clusters=4 runtime.schedulers=2 runtime.serial=true";
    takes(&graph, &format!("{two_threads} runtime.policy=local"), 21_000);
    takes(&graph, &format!("{two_threads} runtime.policy=buffered"), 12_000);
}

#[test]
fn critical_path_starts_the_long_chain_first_and_pays_for_sorting() {
    let graph = scenario(json!([
        { "for": "i", "to": 2, "do": [{ "submit": "cube", "time": "5us" }] },
        { "submit": "cube", "id": "head", "time": "1us" },
        { "submit": "cube", "after": "head", "time": "9us" },
    ]));
    takes(&graph, "runtime.serial=true", 15_000);
    takes(&graph, "runtime.serial=true runtime.policy=critical-path", 10_000);
    // Two pushes and two pops meet a queue of two or three, and so one level each.
    let three = independent("cube", &[1, 1, 1]);
    takes(
        &three,
        "cores.clusters=3 runtime.serial=true runtime.policy=critical-path policy.compare=10ns",
        1_040,
    );
}

#[test]
fn local_queues_keep_a_task_from_an_idle_thread_and_pay_for_spills() {
    let two = scenario(json!([
        { "submit": "cube", "id": "root", "time": "1us" },
        { "submit": "mix", "after": "root", "time": "10us" },
        { "submit": "cube", "after": "root", "time": "10us" },
    ]));
    takes(&two, "runtime.schedulers=2", 11_000);
    takes(&two, "runtime.schedulers=2 runtime.policy=local", 21_000);
    // The one thread keeps a task for each of its two cores, and spills two.
    takes(&fan_out(), "runtime.policy=local policy.spill=100ns", 21_200);
}

#[test]
fn an_idle_thread_steals_at_a_price() {
    takes(&fan_out(), "runtime.schedulers=2 runtime.policy=stealing", 21_000);
    takes(&fan_out(), "runtime.schedulers=2 runtime.policy=stealing policy.steal=100ns", 21_200);
}

/// <https://github.com/hw-native-sys/simpler/issues/2279>
#[test]
fn migration_frees_a_block_that_is_stranded_behind_a_long_one() {
    // The third block lands behind the first, and the second's cores fall idle at 10 us.
    for (kernel, cores) in [("cube", 1), ("mix", 3)] {
        let graph = independent(kernel, &[100, 10, 50]);
        takes(&graph, "runtime.pending_slot=true", 150_000);
        takes(&graph, "runtime.pending_slot=true runtime.policy=migrate", 100_000);
        takes(
            &graph,
            "runtime.pending_slot=true runtime.policy=migrate policy.migrate=45us",
            60_000 + cores * 45_000,
        );
    }
}

#[test]
fn publishing_task_by_task_starts_the_first_sooner_and_the_last_later() {
    let costs = "runtime.serial=true scheduler.dispatch=1us scheduler.barrier=100ns";
    for (times, apart) in [([10, 1], 11_000), ([1, 10], 12_100)] {
        takes(&independent("cube", &times), costs, 12_000);
        takes(&independent("cube", &times), &format!("{costs} runtime.batch_publish=false"), apart);
    }
}

#[test]
fn wiring_on_a_scheduler_overlaps_with_submits() {
    let chain = scenario(
        json!([{ "for": "i", "to": 10, "do": [{ "submit": "cube", "id": "t", "after": "t?", "time": 0 }] }]),
    );
    let costs = "orchestrator.submit=2us orchestrator.edge=1us";
    takes(&chain, costs, 29_000);
    takes(&chain, &format!("{costs} runtime.wiring=scheduler"), 21_000);
}

#[test]
fn staging_on_idle_passes_alone_comes_a_pass_later() {
    let pair = scenario(json!([
        { "submit": "cube", "id": "t", "early": true, "time": "1us" },
        { "submit": "cube", "after": "t", "time": "1us" },
    ]));
    let costs = "runtime.serial=true runtime.early_dispatch=true scheduler.pass=10us";
    let latency = |more: &str| run(&pair, &format!("{costs} {more}"), Policies::default()).digest();
    assert_ne!(latency(""), latency("runtime.early_when_idle=true"));
    assert_eq!(latency("runtime.early_dispatch=false"), latency("runtime.early_when_idle=true"));
}

/// One stack for all shapes, with a choice of mistakes.
struct Careless(&'static str, Vec<Ready>);

impl Policy for Careless {
    fn push(&mut self, task: Ready, _: &mut Context) {
        self.1.push(task);
    }

    fn pop(&mut self, request: &Request, _: &mut Context) -> Option<Ready> {
        self.1.pop_if(|task| self.0 == "shape" || (self.0 != "hoard" && request.accepts(task)))
    }

    fn place(&mut self, _: &Ready, free: &[u32], _: &mut Context) -> usize {
        free.len() - usize::from(self.0 != "place")
    }
}

#[test]
fn a_policy_is_named_for_its_mistakes() {
    let graph = scenario(
        json!([{ "submit": "vector", "time": "1us" }, { "submit": "cube", "time": "1us" }, { "submit": "vector", "time": "1us" }]),
    );
    let outcome = |mistake| {
        run(
            &graph,
            "runtime.serial=true runtime.policy=mine",
            Policies::default().with("mine", move || Careless(mistake, Vec::new())),
        )
    };
    assert_eq!(outcome("none").diagnostics(), []);
    for (mistake, kind, words) in [
        ("shape", "illegal_policy_move", "policy `mine` gave t2 (`vector`)"),
        ("place", "illegal_policy_move", "policy `mine` chose index 4 in a list of 4 free cores"),
        ("hoard", "scheduler_timeout", "policy `mine` holds 3 ready tasks"),
    ] {
        let found = outcome(mistake).diagnostics()[0].clone();
        assert!(found.kind() == kind && found.message().contains(words), "{found}");
    }
}

/// Takes the newest task and the second free core, and notes what it is shown.
struct Observer {
    tasks: Vec<Ready>,
    kernels: Vec<String>,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Policy for Observer {
    fn plan(&mut self, graph: &Graph) {
        self.kernels = graph.kernel_names().map(str::to_owned).collect();
    }

    fn push(&mut self, task: Ready, context: &mut Context) {
        let name = context.kernel_name(&task);
        assert_eq!(name, self.kernels[task.kernel()]);
        self.seen.lock().unwrap().push(format!("{name} at {} ns", context.now().ns()));
        self.tasks.push(task);
    }

    fn pop(&mut self, request: &Request, _: &mut Context) -> Option<Ready> {
        self.tasks.pop_if(|task| request.accepts(task))
    }

    fn place(&mut self, _: &Ready, free: &[u32], _: &mut Context) -> usize {
        self.seen.lock().unwrap().push(format!("{free:?}"));
        1
    }
}

#[test]
fn a_policy_sees_kernels_the_clock_and_the_free_cores_in_order() {
    let graph = scenario(json!([
        { "submit": "cube", "time": "3us", "id": "first" },
        { "submit": "vector", "time": "1us", "blocks": 3, "after": ["first"] },
    ]));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let notes = Arc::clone(&seen);
    let observer = move || Observer { tasks: Vec::new(), kernels: Vec::new(), seen: Arc::clone(&notes) };
    let outcome =
        run(&graph, "runtime.schedulers=1 runtime.policy=mine", Policies::default().with("mine", observer));
    assert_eq!(outcome.diagnostics(), []);
    // Two clusters have the AICs 0 and 1, and the AIVs 2 to 5.
    let expected = ["cube at 0 ns", "[0, 1]", "vector at 3000 ns", "[2, 3, 4, 5]", "[2, 4, 5]", "[2, 5]"];
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[test]
fn the_flag_and_the_key_choose_a_policy() {
    let digest = |flags: &str| {
        tickmesh(&format!("run layered-dag -p tasks=600 --json {flags}")).exits(0).json()["digest"].clone()
    };
    assert_eq!(digest("--policy stealing"), digest("--set runtime.policy=stealing"));
    assert_ne!(digest("--policy stealing"), digest(""));
    tickmesh("run vector-example --policy steeling")
        .exits(2)
        .says(&["--policy steeling", "did you mean `stealing`"]);
    tickmesh("list policies").exits(0).says(&["critical-path"]);
}

/// The same case as a user meets it: one input, several times, and the loss named for what it is.
#[test]
fn stranded_time_varies_by_seed_and_is_told_from_a_slow_completion() {
    let run = |flags: &str| tickmesh(&format!("run faults/stranded-blocks --json {flags}")).exits(0).json();
    let makespans: Vec<_> =
        (0..20).map(|seed| run(&format!("--seed {seed}"))["makespan_ns"].as_f64().unwrap()).collect();
    let [least, most] = [f64::min, f64::max].map(|pick| makespans.iter().copied().reduce(pick).unwrap());
    assert!(most > 1.1 * least, "{makespans:?}");
    let compare = |flags: &str| {
        let case = tickmesh(&format!("compare faults/stranded-blocks --runs 10 --json {flags}"))
            .exits(0)
            .json()["cases"][0]
            .clone();
        [case["verdict"].clone(), case["moved"].clone()]
    };
    assert_eq!(compare("-b policy=migrate"), ["faster", "stranded in a pending slot"]);
    assert_eq!(compare("-b runtime.pending_slot=false"), ["faster", "stranded in a pending slot"]);
    assert_eq!(
        compare("--set runtime.pending_slot=false -b scheduler.complete=10us"),
        ["slower", "scheduler delay"]
    );
}
