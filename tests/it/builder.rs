//! Building a graph from Rust, and what a caller is told when that goes wrong.

use tickmesh::{
    CheckOptions, Collective, GraphBuilder, Operation, Result, RunOptions, Setup, Shape, Time, Workload,
};

fn work() -> Operation {
    Operation::kernel("work", Shape::Aiv, Time::from_us(1))
}

/// The result must be an error with this cause, placed at `line` of this file.
#[track_caller]
fn assert_refused<T>(result: Result<T>, line: u32, cause: &str) {
    let message = result.err().expect("it must be refused").to_string();
    assert!(message.starts_with(&format!("{}:{line}:", file!())) && message.contains(cause), "{message}");
}

#[test]
fn a_bad_operation_is_refused_at_the_line_that_adds_it() {
    let (mut graph, us) = (GraphBuilder::new("bad"), Time::from_us(1));
    let foreign = GraphBuilder::new("other").add(work()).unwrap();
    let remote = graph.add(work()).unwrap();
    graph.on_rank(1).unwrap();
    let cases = [
        (work().blocks(0), "`blocks` must be from 1"),
        (work().blocks(u32::MAX), "`blocks` must be from 1"),
        (work().heap(u64::MAX), "allocates at most"),
        (work().after([foreign]), "another graph"),
        (work().retain([remote]), "cannot retain it"),
        (Operation::kernel("work", Shape::Aic, us), "has other cores at tests/it/builder.rs:"),
        (Operation::kernel("long", Shape::Aic, Time::from_ps(u64::MAX)), "past the limit"),
        (Operation::kernel_by_block("none", Shape::Aic, &[]), "the list of times is empty"),
        (Operation::kernel_by_block("two", Shape::Aic, &[us, us]).blocks(3), "has 2 times"),
        (Operation::mix("uneven", &[us, us], &[us, us, us], &[]), "has 2 times"),
        (Operation::mix("one", &[us], &[], &[]), "two or three cores"),
        (Operation::dummy("join").blocks(2), "only a kernel"),
        (Operation::dummy("join").heap(1), "only a kernel or an allocation"),
        (Operation::allocation(1).after([remote]), "no producers"),
        (Operation::collective(Collective::AllReduce, 8, [1, 1]), "at least two ranks"),
        (Operation::collective(Collective::AllReduce, 0, [0, 1]), "from 1 byte"),
        (Operation::collective(Collective::AllReduce, 8, [0, 2]), "not in its group"),
        (Operation::collective(Collective::AllGather, 7, [0, 1]), "equal share"),
        (Operation::collective(Collective::Broadcast(2), 8, [0, 1]), "the root"),
        (Operation::collective(Collective::Barrier, 8, [0, 1]), "moves no data"),
    ];
    for (operation, cause) in cases {
        assert_refused(graph.add(operation), line!(), cause);
    }
    // None of the refused collectives is left waiting for its other members.
    graph.build().unwrap();
}

#[test]
fn scopes_ranks_and_settings_are_refused_at_their_lines() {
    let mut graph = GraphBuilder::new("bad");
    assert_refused(graph.close_scope(), line!(), "no scope is open");
    assert_refused(graph.on_rank(u32::MAX), line!(), "at most 4,096 ranks");
    let (_, opened) = (graph.open_scope(), line!());
    assert_refused(graph.next_round(), line!(), "inside a scope");
    assert_refused(graph.build(), opened, "never closed");

    let mut graph = GraphBuilder::new("bad");
    let (_, line) = (graph.set("runtime.scheduler", "2"), line!());
    assert_refused(graph.build().unwrap().model(), line, "did you mean `runtime.schedulers`");

    let mut graph = GraphBuilder::new("bad");
    let (_, line) = (graph.model("a2a4"), line!());
    assert_refused(graph.build().unwrap().model(), line, "a2a3");
}

#[test]
fn every_member_of_a_group_must_add_the_same_collectives() {
    for (bytes, cause) in [(None, "rank 1 is in this collective's group"), (Some(16), "differs")] {
        let mut graph = GraphBuilder::new("bad");
        let reduce = |bytes| Operation::collective(Collective::AllReduce, bytes, [0, 1]);
        let (_, mut line) = (graph.add(reduce(8)), line!());
        if let Some(bytes) = bytes {
            graph.on_rank(1).unwrap();
            (_, line) = (graph.add(reduce(bytes)), line!());
        }
        assert_refused(graph.build(), line, cause);
    }
}

#[test]
fn what_a_model_cannot_run_is_refused_at_the_line_that_added_it() {
    let mut graph = GraphBuilder::new("mix");
    let (_, line) = (graph.add(Operation::kernel("both", Shape::Mix, Time::from_us(1))), line!());
    let mut options = RunOptions::default();
    options.setup = Setup::default().model("h100");
    let result = tickmesh::run(&Workload::from(graph.build().unwrap()), &options);
    assert_refused(result, line, "needs cube and vector cores");
}

#[test]
fn ranks_that_wait_for_each_other_and_meet_in_collectives_pass_the_check() {
    for kind in ["tensormap_and_ringbuffer", "host_build_graph"] {
        let (mut graph, mut previous) = (GraphBuilder::new("pipeline"), None);
        graph.set("runtime.kind", kind);
        for rank in [0, 1, 2, 0, 1, 2] {
            graph.on_rank(rank).unwrap();
            previous = Some(graph.add(work().after(previous)).unwrap());
            graph.add(Operation::collective(Collective::AllReduce, 4096, 0..3).after(previous)).unwrap();
        }
        let check = tickmesh::check(&graph.build().unwrap().into(), &CheckOptions::default()).unwrap();
        assert_eq!(serde_json::to_value(&check).unwrap()["diagnostics"], serde_json::json!([]), "{kind}");
    }
}
