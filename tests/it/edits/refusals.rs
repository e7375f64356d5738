//! Edits that match nothing, make no sense, or cannot be made safely.

use serde_json::{Value, json};

use super::{scenario, vector};
use crate::support::{tickmesh, with_scenario};

#[track_caller]
fn refuses(program: Value, edit: &str, words: &[&str]) {
    let kernels = json!({
        "up_proj": vector("1us"), "down_proj": vector("1us"), "silu": vector("1us"), "unused": vector("1us"),
        "gemm": {"on": "aic", "time": "1us"}, "body": {"on": "aiv", "body": [{"work": "1us"}]},
    });
    let output = with_scenario(&scenario(kernels, program), &format!("run s.json --set {edit}"));
    output.exits(2).says(&[edit]).says(words);
}

fn diamond() -> Value {
    json!([
        {"submit": "up_proj", "id": "a"},
        {"submit": "silu", "id": "b", "after": "a"},
        {"submit": "down_proj", "id": "c", "after": ["a", "b"]},
        {"submit": "gemm", "after": "c"},
        {"submit": "body", "after": "c"},
    ])
}

#[test]
fn an_edit_that_matches_nothing_suggests_names() {
    let cases = [
        ("kernels.up_prj.scale=0.5", "did you mean `up_proj`"),
        ("kernels.UP_*.scale=0.5", "did you mean `up_proj`"),
        ("kernels.proj.scale=0.5", "`up_proj` or `down_proj`"),
        ("kernels.silu,gem.time=1us", "no kernel matches `gem`"),
        ("kernels.unused.early=true", "the workload has `body`, `down_proj`, `gemm`, `silu` and `up_proj`"),
        ("kernels.silu.fuse=down", "did you mean `down_proj`"),
        ("kernels.silu.scal=1", "did you mean `scale`"),
        ("kernels.silu=1", "kernels.PATTERN.CHANGE=VALUE"),
        ("kernels..scale=1", "has no name"),
        ("kernel.silu.scale=1", "an edit starts with `kernels.`"),
    ];
    cases.iter().for_each(|(edit, words)| refuses(diamond(), edit, &[words]));
}

#[test]
fn a_bad_value_is_refused() {
    let cases = [
        ("scale=-1", "a factor from 0"),
        ("scale=NaN", "a factor from 0"),
        ("scale=80%", "as in 0.8"),
        ("time=12", "unit"),
        ("blocks=0", "from 1 to"),
        ("blocks=2us", "a number of blocks"),
        ("bytes=1us", "`slices`, or a size"),
        ("bytes=slices", "does not say which tensor slices"),
        ("early=maybe", "not true or false"),
        ("repeat=0", "from 1 to"),
        ("no_dep=x", "no task of those kernels waits for another"),
    ];
    cases.iter().for_each(|(edit, words)| refuses(diamond(), &format!("kernels.silu.{edit}"), &[words]));
    refuses(diamond(), "kernels.*.repeat=1000000", &["at most 2,000,000 steps"]);
    refuses(diamond(), "kernels.body.bytes=1MiB", &["a body moves its own bytes"]);
}

#[test]
fn an_unsafe_fusion_is_refused_with_its_cause() {
    refuses(
        diamond(),
        "kernels.up_proj.fuse=down_proj",
        &["would make a cycle", "`silu` (t1) must run between"],
    );
    refuses(diamond(), "kernels.down_proj.fuse=gemm", &["a vector core", "a cube core"]);
    refuses(diamond(), "kernels.down_proj.fuse=body", &["`body` has a body"]);
    refuses(
        diamond(),
        "kernels.up_proj.fuse=gemm",
        &["waits directly", "those of `down_proj` and `silu` do"],
    );
    refuses(diamond(), "kernels.silu.fuse=silu", &["with itself"]);
    refuses(diamond(), "kernels.up_proj.fuse=silu,down_proj", &["both would become blocks of one task"]);

    let (edit, new) = ("kernels.up_proj.fuse=silu", json!({"t": {"shape": [8], "dtype": "f32"}}));
    let read = json!([{"submit": "up_proj", "out": "x"}, {"get": "x[0, 0]"}, {"submit": "silu", "in": "x"}]);
    refuses(read, edit, &["the orchestrator waits for `up_proj`"]);
    let inner = json!([{"submit": "up_proj", "new": new}, {"scope": [{"submit": "silu", "in": "t"}]}, {"submit": "gemm", "in": "t"}]);
    refuses(inner, edit, &["closes while its new tensors are still needed"]);
    let manual = json!([{"submit": "up_proj", "out": "x", "id": "a"}, {"scope": [{"submit": "silu", "after": "a"}], "manual": true}]);
    refuses(manual, edit, &["only one of the two scopes is manual"]);
    refuses(
        json!([{"submit": "up_proj", "out": "x"}, {"submit": "silu", "in": "x", "when": 1}]),
        edit,
        &["a predicate"],
    );
}

#[test]
fn what_other_ranks_rely_on_is_not_edited() {
    tickmesh("run all-reduce --set kernels.*.time=1us").exits(2).says(&["other ranks rely on"]);
    tickmesh("run deferred-notify --set kernels.*.repeat=2")
        .exits(2)
        .says(&["signals and transfers between ranks"]);
    tickmesh("run all-reduce --runs 1 --set kernels.*.repeat=2").exits(0);
}

#[test]
fn a_write_chain_stays_where_its_order_surely_matters() {
    let update = json!({"submit": "silu", "inout": "x"});
    let edit = "kernels.silu.no_dep=x";
    refuses(json!([update, {"submit": "gemm", "in": "x"}, update]), edit, &["their order matters"]);
    refuses(json!([update, update, {"get": "x[0, 0]"}]), edit, &["the orchestrator reads"]);
    refuses(json!([update, update]), "kernels.silu.no_dep=y", &["the workload has `x`"]);
}
