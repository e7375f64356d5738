//! Real numbers: `init`, `expect` and `--dump`.

use serde_json::{Value, json};

use super::{aiv, finds, is_clean, sm};
use crate::support::{Sandbox, tickmesh};

/// The header and the data of a NumPy file.
fn npy(sandbox: &Sandbox, name: &str) -> (String, Vec<u8>) {
    let bytes = std::fs::read(sandbox.path(name)).unwrap();
    assert_eq!(&bytes[..8], b"\x93NUMPY\x01\x00");
    let start = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
    assert_eq!((start % 64, bytes[start - 1]), (0, b'\n'));
    (String::from_utf8(bytes[10..start].to_vec()).unwrap(), bytes[start..].to_vec())
}

fn floats(data: &[u8]) -> Vec<f32> {
    data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

#[test]
fn the_elementwise_sum_is_right_in_both_forms_and_at_a_ragged_edge() {
    let sandbox = Sandbox::new();
    for (m, n) in [(128, 128), (256, 128), (256, 256), (130, 132)] {
        sandbox
            .run(&format!("run tma-elementwise-add -p m={m} -p n={n} --dump c"))
            .exits(0)
            .says(&["wrote c.npy"]);
        let (header, data) = npy(&sandbox, "c.npy");
        assert!(header.contains("'<f4'") && header.contains(&format!("({m},{n},)")), "{header}");
        let sums: Vec<f32> =
            (0..m * n).map(|index: i32| (index + 3 * (index / n) - index % n) as f32).collect();
        assert!(floats(&data) == sums, "{m} x {n}");
    }
}

/// Row 0 of `x` holds 0 to 511. It goes through `steps` from `tile[0]` to `tile[1]`, and then to `y`.
fn through(steps: Value, expect: Value) -> Value {
    let all = json!({ "pipe_barrier": "all" });
    let (load, store) =
        (json!({ "copy": "x[0]", "to": "tile[0]" }), json!({ "copy": "tile[1]", "to": "y[0]" }));
    let mut scenario = aiv(json!([load, all, { "if": 1, "do": steps }, all, store]));
    (scenario["init"], scenario["expect"]) = (json!({ "x": "index" }), expect);
    scenario
}

#[test]
fn each_operation_moves_real_numbers() {
    for (step, expect) in [
        (json!({ "copy": "tile[0]", "to": "tile[1]" }), json!({ "y[0]": "x", "y[1:]": 0 })),
        (
            json!({ "vector": "add", "in": ["tile[0]", "tile[0]"], "out": "tile[1]" }),
            json!({ "y[0]": "2 * x" }),
        ),
        (
            json!({ "vector": "sub", "in": ["tile[0]", "tile[0, 7]"], "out": "tile[1]" }),
            json!({ "y[0]": "x - 7" }),
        ),
        (
            json!({ "vector": "scale", "in": "tile[0]", "scalar": 0.5, "out": "tile[1]" }),
            json!({ "y[0, :3]": [0, 0.5, 1] }),
        ),
        (
            json!({ "vector": "div", "in": "tile[0]", "scalar": 4, "out": "tile[1]" }),
            json!({ "y[0, 3]": 0.75 }),
        ),
        (
            json!({ "vector": "max", "in": "tile[0]", "scalar": 9, "out": "tile[1]" }),
            json!({ "y[0]": "max(x, 9)" }),
        ),
        (
            json!({ "vector": "exp", "in": "tile[0]", "out": "tile[1]" }),
            json!({ "y[0, :2]": [1, std::f64::consts::E] }),
        ),
        (
            json!({ "vector": "reduce", "in": "tile[0]", "out": "tile[1, 0]" }),
            json!({ "y[0, 0]": 511 * 512 / 2 }),
        ),
        (
            json!({ "vector": "row_max", "in": "tile[0]", "out": "tile[1, :2]" }),
            json!({ "y[0, :2]": [255, 511] }),
        ),
    ] {
        is_clean(&through(json!([step]), expect));
    }
}

#[test]
fn keeping_values_does_not_change_the_schedule() {
    for (workload, tensor) in
        [("gemm -p n=160", "c"), ("paged-attention -p batch=1 -p context=256", "output")]
    {
        let digest = |flags: &str| {
            tickmesh(&format!("run {workload} {flags} --json")).exits(0).json()["digest"].clone()
        };
        assert_eq!(digest(""), digest(&format!("--dump {tensor}")), "{workload}");
    }
}

#[test]
fn a_wrong_value_is_named() {
    let step = json!({ "vector": "max", "in": "tile[0]", "scalar": 3, "out": "tile[1]" });
    let wrong = through(json!([step]), json!({ "y[0]": "x" }));
    finds(&wrong, "wrong_value", &["3 of 512", "`y[0, 0]`, which is 3 and should be 0"]);
}

#[test]
fn data_lands_at_its_simulated_time() {
    let sandbox = Sandbox::new();
    for (delay, has_landed) in [("100ns", false), ("5us", true)] {
        let mut scenario = sm(
            json!({ "arrivals": 1 }),
            json!([
                { "arrive": "b", "bytes": 2048 },
                { "tma": "x[0]", "to": "tile[0]", "barrier": "b" },
                { "work": delay },
                { "vector": "add", "in": "tile[0]", "scalar": 1, "out": "tile[1]" },
                { "wait": "b", "parity": 0 },
                { "copy": "tile[1]", "to": "y[0]" },
            ]),
        );
        scenario["init"] = json!({ "x": 4 });
        sandbox.write("s.json", scenario.to_string()).run("run s.json --dump y").exits(0);
        let value = floats(&npy(&sandbox, "y.npy").1)[0];
        assert!(if has_landed { value == 5.0 } else { value.is_nan() }, "{value} after {delay}");
        finds(&scenario, "read_before_copy", &["`wait` on `b` with parity 0"]);
    }
}

#[test]
fn a_dump_keeps_integer_types_and_has_an_axis_for_ranks() {
    let mut scenario = aiv(json!([]));
    scenario["ranks"] = 2.into();
    scenario["tensors"]["x"] = json!({ "shape": [2], "dtype": "i16" });
    scenario["init"] = json!({ "x": "index - 3 * rank" });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", scenario.to_string()).run("run s.json --dump x=all.npy --json").exits(0).json();
    let (header, data) = npy(&sandbox, "all.npy");
    assert!(header.contains("'<i2'") && header.contains("(2,2,)"), "{header}");
    assert_eq!(data, [0, 1, -3, -2].map(i16::to_le_bytes).concat());
}

#[test]
fn a_bad_dump_is_refused() {
    for (arguments, cause) in [
        ("tma-elementwise-add --dump d", "unknown tensor `d`"),
        ("tma-elementwise-add --dump c=c.txt", "does not end in .npy"),
        ("tma-elementwise-add --dump c=missing/c.npy", "no folder"),
        ("paged-attention --dump keys", "limit of 134,217,728 values"),
    ] {
        tickmesh(&format!("run {arguments}")).exits(2).says(&[cause]);
    }
}
