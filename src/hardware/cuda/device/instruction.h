// The types of `hardware/instruction.rs`, which explains them, and the scenario's enums in them.
#pragma once

#include "primitives.h"

constexpr u32 MAX_LANES = 16;
constexpr u32 CONTROL_BYTES = 256;
constexpr u32 MAP_BYTES = 128;
constexpr u8 REPLACE = 255;

enum class Op : u8 {
    End,
    Copy,
    Vector,
    Matmul,
    Spin,
    Load,
    Store,
    Commit,
    WaitGroup,
    Fence,
    Init,
    Arrive,
    ExpectTx,
    CompleteTx,
    Wait,
    Meet,
    MeetTask,
    Notify,
    WaitSignal,
    Flush
};
enum class Flag : u8 {
    Posted,
    Deferred,
    Transfer,
    Wide,
    Mapped,
    FiveAxes,
    Scalar,
    Transpose,
    Adds,
    Drop,
    Timed,
    Read
};
enum class Dtype : u8 { F64, F32, F16, Bf16, F8, I64, I32, I16, I8, U64, U32, U16, U8 };
enum class Function : u8 { Add, Sub, Mul, Div, Max, Exp, Convert, Fill, Sum, RowMax };
enum class Reduction : u8 { Add, Min, Max, And, Or, Xor };

struct Region {
    u32 address, row_stride, plane_stride, run, rows, elements;
    Dtype dtype;
    bool is_shared;
    u16 swizzle;
};

struct Instruction {
    double value;
    u32 count, task;
    Op op;
    u8 function;
    u16 flags, barrier, map;
    Region regions[3];
    u32 corner[5];

    DEVICE bool has(Flag flag) const { return (flags >> static_cast<u32>(flag) & 1) != 0; }
};

static_assert(sizeof(Instruction) == 128);
