//! Ranks as groups of one device's cores, and the transfers between them.

use serde_json::json;

use super::{DEVICES, measure};
use crate::support::with_scenario;

const FLAGS: &str = "--set cores.clusters=2 --set runtime.schedulers=1 --timeout 60s";

#[test]
fn a_deferred_task_completes_only_after_its_transfer() {
    for (name, values) in [("sdma-deferred-completion", 4 * 128 * 128), ("deferred-notify", 2 * 128 * 128)] {
        for device in DEVICES {
            let (output, trace) = measure(&json!(name), device, FLAGS, 2);
            assert_eq!(output.exits(0).json()["verified"], values);
            assert!(trace["notes"][0].as_str().unwrap().contains("2 ranks share one device"));
            let transfers = trace["transfers"].as_array().unwrap();
            assert_eq!(transfers.len(), 2);
            for transfer in transfers {
                let completed = &trace["tasks"][transfer["task"].as_u64().unwrap() as usize]["completed"];
                assert!(transfer["bytes"] == 65536 && transfer["from_rank"] != transfer["to_rank"]);
                assert!(transfer["end"].as_u64().unwrap() <= completed.as_u64().unwrap());
            }
        }
    }
}

#[test]
fn puts_reduce_and_signals_order_them() {
    let row = json!({"shape": [3], "dtype": "i16"});
    let scenario = json!({
        "version": 1, "model": "h100", "ranks": 3,
        "tensors": {"x": row, "sum": row, "most": row, "bits": row, "seen": row, "count": row},
        "init": {"x": "(index + 1) << rank"},
        "expect": {"seen": "7 * (index + 1)", "most": "4 * (index + 1)", "bits": [7, 14, 9]},
        "kernels": {"k": {"on": "sm", "body": [
            {"for": "peer", "to": "ranks", "do": [
                {"put": "x", "peer": "peer", "to": "sum", "reduce": "add", "engine": "sdma", "completion": "none"},
                {"put": "x", "peer": "peer", "to": "most", "reduce": "max"},
                {"put": "x", "peer": "peer", "to": "bits", "reduce": "xor", "engine": "sdma"},
            ]},
            {"flush": true},
            {"for": "peer", "to": "ranks", "do": [{"notify": "count[1]", "peer": "peer"}]},
            {"wait_signal": "count[1]", "at_least": "ranks"},
            {"get": "sum", "peer": "rank", "to": "seen"},
        ]}},
        "program": [{"submit": "k", "in": ["x"], "out": ["seen"]}],
    });
    with_scenario(&scenario, "run s.json").exits(0);
    for (device, seed) in [("host", 0), ("cuda", 0), ("cuda", 1)] {
        assert_eq!(measure(&scenario, device, FLAGS, seed).0.exits(0).json()["verified"], 27);
    }
}

#[test]
fn a_signal_that_never_comes_ends_at_the_deadline() {
    let scenario = json!({
        "version": 1, "tensors": {"count": {"shape": [1], "dtype": "i32"}},
        "kernels": {"k": {"on": "sm", "body": [{"wait_signal": "count", "completion": "deferred"}]}},
        "program": [{"submit": "k"}],
    });
    let (output, _) = measure(&scenario, "cuda", "--set cores.clusters=1 --timeout 50us", 0);
    output.exits(1).says(&["device_timeout", "`wait_signal count` on rank 0"]);
}
