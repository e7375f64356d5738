//! Kernel bodies on real bytes. Each scenario's `expect` is a formula, which the simulator meets too.

use serde_json::{Value, json};

use super::{DEVICES, measure};
use crate::support::with_scenario;

const FLAGS: &str = "--set cores.clusters=3 --set runtime.schedulers=2 --timeout 60s";

/// One task of a kernel that has `tensors` for its arguments.
fn one_task(tensors: Value, mut kernel: Value, blocks: u32) -> Value {
    kernel["on"] = "sm".into();
    let names: Vec<&String> = tensors.as_object().unwrap().keys().collect();
    let program = json!([{"submit": "k", "inout": names, "blocks": blocks, "sync_start": true}]);
    json!({"version": 1, "model": "h100", "tensors": tensors, "kernels": {"k": kernel}, "program": program})
}

#[track_caller]
fn verify(mut scenario: Value, init: Value, expect: Value, values: u64) {
    (scenario["init"], scenario["expect"]) = (init, expect);
    with_scenario(&scenario, "run s.json").exits(0);
    for device in DEVICES {
        assert_eq!(measure(&scenario, device, FLAGS, 1).0.exits(0).json()["verified"], values);
    }
}

fn array(shape: &[u32], dtype: &str) -> Value {
    json!({"shape": shape, "dtype": dtype})
}

#[test]
fn the_built_in_tma_kernel_gives_its_sum_in_both_forms() {
    for (size, values) in [("-p m=128 -p n=128", 128 * 128), ("-p m=8 -p n=160", 8 * 160)] {
        for device in DEVICES {
            let (output, _) = measure(&json!("tma-elementwise-add"), device, &format!("{FLAGS} {size}"), 0);
            assert_eq!(output.exits(0).json()["verified"], values);
        }
    }
}

#[test]
fn every_type_converts_and_rounds_as_in_the_simulator() {
    // 2,051 lies halfway between two values of f16, and 259 between two of bf16.
    let cases = [
        ("f64", [-3, 259, 2051]),
        ("f16", [-3, 259, 2052]),
        ("bf16", [-3, 260, 2048]),
        ("i64", [-3, 259, 2051]),
        ("i32", [-3, 259, 2051]),
        ("i16", [-3, 259, 2051]),
        ("i8", [-3, 3, 3]),
        ("u16", [65533, 259, 2051]),
        ("u8", [253, 3, 3]),
    ];
    let (mut tensors, mut buffers, mut body) = (json!({"x": array(&[3], "f32")}), json!({}), Vec::new());
    let mut expect = json!({});
    for (dtype, values) in cases {
        let [tile, typed, back] = ["tile", "typed", "back"].map(|name| format!("{name}_{dtype}"));
        (buffers[&tile], tensors[&typed], tensors[&back]) =
            (array(&[3], dtype), array(&[3], dtype), array(&[3], "f32"));
        body.extend(
            [("x", &tile), (&tile, &typed), (&tile, &back)].map(|(from, to)| json!({"copy": from, "to": to})),
        );
        (expect[&typed], expect[&back]) = (json!(values), json!(values));
    }
    let scenario = one_task(tensors, json!({"buffers": buffers, "body": body}), 1);
    verify(scenario, json!({"x": [-3, 259, 2051]}), expect, 9 * 6);
}

#[test]
fn vector_functions_and_products_compute() {
    for dtype in ["f32", "f64"] {
        let (tile, column) = (array(&[4, 40], dtype), array(&[4], dtype));
        let tensors = json!({"x": tile, "y": array(&[3, 4, 40], dtype), "rows": array(&[2, 4], dtype), "p": array(&[4, 4], dtype)});
        let buffers = json!({"a": tile, "b": tile, "c": tile, "r": column, "s": array(&[4, 4], dtype)});
        let body = json!([
            {"copy": "x", "to": "a"},
            {"vector": "fill", "scalar": 3, "out": "b"},
            {"vector": "mul", "in": ["a", "b"], "out": "c"},
            {"vector": "sub", "in": "c", "scalar": 30, "out": "c"},
            {"vector": "div", "in": ["c", "b"], "out": "c"},
            {"vector": "max", "in": "c", "scalar": 0, "out": "c"},
            {"copy": "c", "to": "y[0]"},
            {"vector": "sum", "in": "a", "out": "r"},
            {"copy": "r", "to": "rows[0]"},
            {"vector": "row_max", "in": "a", "out": "r"},
            {"copy": "r", "to": "rows[1]"},
            {"vector": "add", "in": ["a", "r"], "out": "c"},
            {"copy": "c", "to": "y[1]"},
            {"vector": "sub", "in": ["a", "a"], "out": "c"},
            {"vector": "exp", "in": "c", "out": "c"},
            {"copy": "c", "to": "y[2]"},
            {"matmul": ["a", "b"], "transpose": true, "out": "s"},
            {"matmul": ["c[:, 0:2]", "a[0:2, 4:8]"], "inout": "s"},
            {"copy": "s", "to": "p"},
        ]);
        let expect = json!({
            "y[0]": "max(40 * i1 + i2 - 10, 0)", "y[1]": "80 * i1 + i2 + 39", "y[2]": 1,
            "rows[0]": "1600 * i1 + 780", "rows[1]": "40 * i1 + 39", "p": "3 * (1600 * i0 + 780) + 48 + 2 * i1",
        });
        let scenario = one_task(tensors, json!({"buffers": buffers, "body": body}), 1);
        verify(scenario, json!({"x": "index"}), expect, 480 + 8 + 16);
    }
}

#[test]
fn tensor_maps_swizzle_clip_and_add() {
    for swizzle in [0, 32, 64, 128] {
        let width = swizzle.max(16) / 4;
        let mut tile = array(&[16, width], "f32");
        tile["swizzle"] = swizzle.into();
        let tensors = json!({"x": array(&[2, 12, 64], "f32"), "y": array(&[16, width], "f32"), "z": array(&[12, 64], "f32")});
        let (kernel, box_) = (
            json!({"buffers": {"tile": tile}, "barriers": {"full": {"arrivals": 1}}}),
            format!("32:{}", 32 + width),
        );
        let mut scenario = one_task(tensors, kernel, 1);
        scenario["kernels"]["k"]["body"] = json!([
            {"arrive": "full", "bytes": 64 * width},
            {"tma": format!("x[1, :, {box_}]"), "to": "tile", "barrier": "full"},
            {"wait": "full", "parity": 0},
            {"copy": "tile", "to": "y"},
            {"tma": "tile", "to": format!("z[:, {box_}]"), "atomic": true},
            {"commit": true},
            {"wait_group": 0},
        ]);
        let z = format!("5 + (i1 >= 32) * (i1 < {}) * (768 + index)", 32 + width);
        let expect = json!({"y": "(i0 < 12) * (768 + 64 * i0 + 32 + i1)", "z": z});
        verify(scenario, json!({"x": "index", "z": 5}), expect, u64::from(16 * width) + 768);
    }
}

#[test]
fn roles_pass_tiles_round_a_ring() {
    let mut slot = array(&[8], "i32");
    slot["stages"] = 2.into();
    let kernel = json!({
        "buffers": {"slot": slot},
        "barriers": {"full": {"stages": 2, "arrivals": 1}, "empty": {"stages": 2, "arrivals": 2}},
        "roles": {
            "producer": {"do": [{"for": "i", "to": 9, "do": [
                {"wait": "empty[i % 2]", "parity": "(i / 2 + 1) % 2"},
                {"expect_tx": "full[i % 2]", "bytes": 32},
                {"tma": "x[block, i]", "to": "slot[i % 2]", "barrier": "full[i % 2]"},
                {"arrive": "full[i % 2]"},
            ]}]},
            "consumer": {"lanes": 2, "do": [{"for": "i", "to": 9, "do": [
                {"wait": "full[i % 2]", "parity": "i / 2 % 2"},
                {"work": "100ns * lane"},
                {"copy": "slot[i % 2]", "to": "y[block]", "atomic": true},
                {"arrive": "empty[i % 2]"},
            ]}]},
        },
    });
    let scenario = one_task(json!({"x": array(&[2, 9, 8], "i32"), "y": array(&[2, 8], "i32")}), kernel, 2);
    verify(scenario, json!({"x": "100 * i0 + i1 * i2"}), json!({"y": "2 * (900 * i0 + 36 * i1)"}), 16);
}

#[test]
fn lanes_and_blocks_meet() {
    let steps = json!([
        {"work": "1us * ((lane + block) % 3)"},
        {"copy": "x[block, lane]", "to": "row[lane]"},
        {"sync": "role"},
        {"copy": "row[11 - lane]", "to": "y[block, lane]"},
        {"sync": "task"},
        {"copy": "y[(block + 1) % 3, lane]", "to": "row[lane]"},
        {"sync": "block"},
        {"copy": "row[(lane + 1) % 12]", "to": "z[block, lane]"},
    ]);
    let kernel =
        json!({"buffers": {"row": array(&[12], "i16")}, "roles": {"all": {"lanes": 12, "do": steps}}});
    let grid = array(&[3, 12], "i16");
    let scenario = one_task(json!({"x": grid, "y": grid, "z": grid}), kernel, 3);
    verify(scenario, json!({"x": "index"}), json!({"z": "12 * ((i0 + 1) % 3) + 11 - (i1 + 1) % 12"}), 36);
}

#[test]
fn a_wrong_value_or_a_hang_names_its_place() {
    let kernel = |body| json!({"barriers": {"never": {"arrivals": 1}}, "body": body});
    let task = |body| one_task(json!({"x": array(&[4], "f32")}), kernel(body), 1);
    let mut wrong = task(json!([{"fence": true}]));
    (wrong["init"], wrong["expect"]) = (json!({"x": "index"}), json!({"x": [0, 1, 7, 3]}));
    for device in DEVICES {
        let fails = |scenario: &Value, timeout, words: &[&str]| {
            let flags = format!("--set cores.clusters=2 --set runtime.schedulers=1 --timeout {timeout}");
            measure(scenario, device, &flags, 0).0.exits(1).says(words);
        };
        fails(&wrong, "60s", &["wrong_value", "`x[2]`, which is 2 and should be 7"]);
        let hang = task(json!([{"wait": "never", "parity": 0}]));
        match device {
            // A busy machine may not reach the wait in so short a time.
            "host" => fails(&hang, "20ms", &["device_timeout"]),
            _ => fails(&hang, "50us", &["device_timeout", "`wait` on rank 0", "body[0]"]),
        }
        fails(
            &task(json!([{"wait": "never", "parity": 0, "timeout": "5us"}])),
            "3600s",
            &["wait_timeout", "body[0]"],
        );
    }
}
