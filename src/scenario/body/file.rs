//! A kernel's body as it is written. The doc comments here become part of the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Form, Function, Pipe, Reach};
use crate::model::Space;
use crate::scenario::Dtype;
use crate::scenario::file::{Formula, List, On, is_default, optional_keys};

/// Memory inside a core.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Buffer {
    pub shape: Vec<Formula>,
    pub dtype: Dtype,
    /// By default `ub` on a vector core, `l1` on a cube core, and `shared` on an SM or a CU.
    #[serde(skip_serializing_if = "is_default")]
    pub r#in: Option<Space>,
    /// Makes it this many slots of `shape`, chosen by a first index.
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Option<Formula>,
    /// Where it starts in its memory. By default, at the next aligned address that is free.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: Option<Formula>,
    /// TMA's swizzle in bytes: 32, 64 or 128.
    #[serde(skip_serializing_if = "is_default")]
    pub swizzle: Option<Formula>,
}

/// An mbarrier, or a row of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Barrier {
    /// Arrivals per phase. Without it, the body must `init` the barrier.
    #[serde(skip_serializing_if = "is_default")]
    pub arrivals: Option<Formula>,
    /// Makes it this many barriers, chosen by an index.
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Option<Formula>,
}

/// A signal from one pipe of a core to another, or a row of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Flag {
    pub from: Pipe,
    pub to: Pipe,
    /// Makes it this many flags, chosen by an index.
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Option<Formula>,
    /// Whether it starts set, as one that says "this slot is free" does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub set: bool,
}

/// A queue of tiles between the cube core and the vector cores of a `mix` kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fifo {
    pub shape: Vec<Formula>,
    pub dtype: Dtype,
    /// How many tiles it holds; 2 by default.
    #[serde(skip_serializing_if = "is_default")]
    pub slots: Option<Formula>,
}

/// Steps that run beside those of the kernel's other roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Role {
    /// In a `mix` kernel: `aic`, or `aiv` for each vector core.
    #[serde(skip_serializing_if = "is_default")]
    pub on: Option<On>,
    /// How many warps or waves run these steps on a core. Each sees its number as `lane`.
    #[serde(skip_serializing_if = "is_default")]
    pub lanes: Option<Formula>,
    pub r#do: Vec<BodyStep>,
}

optional_keys! {
    /// One step of a kernel's body.
    struct BodyStep {
        /// Copies this region to the region `to`.
        copy: Option<String>,
        /// Starts a TMA copy of this region to the region `to`.
        tma: Option<String>,
        /// Applies this function to `in`, giving `out`.
        vector: Option<Function>,
        /// Multiplies these two matrices, into `out` or adding to `inout`.
        matmul: List,
        /// Takes this long, reading `in` and writing `out`.
        work: Option<Formula>,
        /// Sets this flag once its `from` pipe has done all earlier work.
        set_flag: Option<String>,
        /// Holds the flag's `to` pipe until it is set, and clears it.
        wait_flag: Option<String>,
        /// Waits until this pipe, or `all`, has done all earlier work.
        pipe_barrier: Option<String>,
        /// Sends this region into the FIFO `to`.
        push: Option<String>,
        /// Takes this FIFO's oldest tile into the region `to`.
        pop: Option<String>,
        /// Gives this FIFO's oldest slot back.
        free: Option<String>,
        /// Starts this barrier's life, with `arrivals` per phase.
        init: Option<String>,
        /// Arrives on this barrier.
        arrive: Option<String>,
        /// Adds `bytes` to this barrier's transaction count.
        expect_tx: Option<String>,
        /// Takes `bytes` from this barrier's transaction count.
        complete_tx: Option<String>,
        /// Waits for a phase of this barrier, named by `parity` or `token`.
        wait: Option<String>,
        /// Ends this barrier's life.
        inval: Option<String>,
        /// Seals the role's TMA stores since the last `commit` into a group.
        commit: bool,
        /// Waits until at most this many of the role's newest store groups are unfinished.
        wait_group: Option<Formula>,
        /// Waits until at most this many of the newest copies on `counter` are unfinished.
        wait_count: Option<Formula>,
        /// Makes earlier writes to shared memory visible to TMA, as `fence.proxy.async` does.
        fence: bool,
        /// Waits until everyone within this reach has arrived.
        sync: Option<Reach>,
        /// Fails the run with this message.
        abort: Option<String>,
        /// Repeats `do` with this variable counting from `from` up to `to`.
        r#for: Option<String>,
        /// Runs `do` unless this is 0, and otherwise `else`.
        r#if: Option<Formula>,
        /// Gives names to values, for the following steps of this block.
        r#let: Option<BTreeMap<String, Formula>>,
        /// A loop's first value; 0 by default.
        from: Option<Formula>,
        /// A destination, or the value before which a loop stops.
        to: Option<Formula>,
        r#do: Option<Vec<BodyStep>>,
        r#else: Option<Vec<BodyStep>>,
        /// Regions that it reads.
        r#in: List,
        /// Regions that it overwrites.
        out: List,
        /// Regions that it reads and writes.
        inout: List,
        /// The last operand of a vector function: a real number or an integer expression.
        scalar: Option<Formula>,
        /// Whether the second matrix is stored transposed.
        transpose: bool,
        /// The pipe that does a `work` step; the role itself by default.
        pipe: Option<Pipe>,
        /// Whether a store adds to its destination atomically.
        atomic: bool,
        /// The in-order counter of an asynchronous `copy`, such as `vmcnt`. Each role has its own.
        counter: Option<String>,
        /// The barrier on which a TMA load completes.
        barrier: Option<String>,
        /// Forces a form of TMA. By default it follows from the regions.
        form: Option<Form>,
        /// How many arrivals a phase takes, or this `arrive` makes.
        arrivals: Option<Formula>,
        /// Transaction bytes. On `arrive`, it expects them first.
        bytes: Option<Formula>,
        /// Whether `arrive` also leaves the barrier for all later phases.
        drop: bool,
        /// Promises that `arrive` does not complete the phase.
        no_complete: bool,
        /// The name that `arrive` gives to the current phase, or the phase that `wait` waits for.
        token: Option<Formula>,
        /// `wait` passes while the current phase's number, modulo 2, differs from this.
        parity: Option<Formula>,
        /// How long `wait` tries. It then runs `else`, and without one fails the run.
        timeout: Option<Formula>,
        /// Whether `wait_group` needs only the sources to have been read.
        read: bool,
        /// A note for readers.
        description: String,
    }
}
