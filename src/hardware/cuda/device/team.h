// Copies and arithmetic, which all the threads of a lane or of an engine share out.
#pragma once

#include "actor.h"
#include "element.h"

// Loads that a thread of a copy has in flight.
constexpr u32 LOADS_IN_FLIGHT = 4;

// Whole warps. Thread 0 leads them.
struct Team {
    u32 barrier, thread, threads;

    DEVICE void sync() const {
        if (threads == WARP) {
            sync_warp();
        } else {
            sync_threads(barrier, threads);
        }
    }
};

// A region, with the memory that it lies in.
struct Site {
    Region region;
    u8* memory;
    u32 size;

    DEVICE Site(const Region& region, const Launch& launch)
        : region(region),
          memory(region.is_shared ? shared_memory() : launch.tensors),
          size(bytes_of(region.dtype)) {}

    DEVICE u8* start() const { return memory + region.address; }

    DEVICE u8* at(u32 nth) const {
        u32 address = region.address;
        if (region.run == region.elements) {
            address += nth * size;
        } else {
            const u32 row = nth / region.run;
            address += row / region.rows * region.plane_stride + row % region.rows * region.row_stride +
                       nth % region.run * size;
        }
        return memory + (address ^ (address >> 7 & region.swizzle) << 4);
    }

    DEVICE Quad* quad(u32 nth) const { return reinterpret_cast<Quad*>(at(nth)); }
    DEVICE double load(u32 nth) const { return load_element(at(nth), region.dtype); }
    DEVICE void store(u32 nth, double value) const { store_element(at(nth), region.dtype, value); }

    // Whether it holds `elements` floats that can be taken four at a time.
    DEVICE bool has_quads(u32 elements) const {
        const u32 alignment = region.address | region.row_stride | region.plane_stride | region.run * size;
        return region.dtype == Dtype::F32 && region.elements == elements && alignment % sizeof(Quad) == 0;
    }
};

DEVICE void copy_wide(const Team& team, const Site& to, const Site& from) {
    const u32 each = sizeof(Quad) / to.size;
    const u32 stride = team.threads * each;
    for (u32 first = team.thread * each; first < to.region.elements; first += LOADS_IN_FLIGHT * stride) {
        Quad quads[LOADS_IN_FLIGHT] = {};
        for (u32 turn = 0; turn < LOADS_IN_FLIGHT; ++turn) {
            const u32 nth = first + turn * stride;
            if (nth >= to.region.elements) continue;
            quads[turn] = from.region.is_shared ? *from.quad(nth) : load_past_l1(from.quad(nth));
        }
        for (u32 turn = 0; turn < LOADS_IN_FLIGHT; ++turn) {
            const u32 nth = first + turn * stride;
            if (nth < to.region.elements) *to.quad(nth) = quads[turn];
        }
    }
}

DEVICE void copy(const Team& team, const Instruction& instruction, const Site& to, const Site& from) {
    if (instruction.has(Flag::Wide)) {
        copy_wide(team, to, from);
        return;
    }
    const u8 function = instruction.function;
    const Dtype dtype = to.region.dtype;
    for (u32 nth = team.thread; nth < to.region.elements; nth += team.threads) {
        if (function == REPLACE && dtype == from.region.dtype) {
            store_bits(to.at(nth), to.size, load_bits(from.at(nth), to.size));
        } else if (function == REPLACE) {
            to.store(nth, from.load(nth));
        } else if (function == static_cast<u8>(Reduction::Add) && dtype == Dtype::F32) {
            add_float(reinterpret_cast<float*>(to.at(nth)), static_cast<float>(from.load(nth)));
        } else {
            combine(to.at(nth), dtype, function, from.load(nth));
        }
    }
}

// Any function but `exp`, which is worked out in doubles.
template <typename Real>
DEVICE Real apply(Function function, Real a, Real b) {
    switch (function) {
        case Function::Add:
        case Function::Sum: return a + b;
        case Function::Sub: return a - b;
        case Function::Mul: return a * b;
        case Function::Div: return a / b;
        case Function::Max:
        case Function::RowMax: return larger(a, b);
        case Function::Fill: return b;
        default: return a;
    }
}

// A warp takes each row.
DEVICE void reduce_rows(const Team& team, Function function, const Site& out, const Site& in) {
    const u32 length = in.region.elements / out.region.elements;
    constexpr u64 MINUS_INFINITY = 0xfffULL << 52;
    for (u32 row = team.thread / WARP; row < out.region.elements; row += team.threads / WARP) {
        double total = function == Function::Sum ? 0 : bit_cast<double>(MINUS_INFINITY);
        for (u32 nth = team.thread % WARP; nth < length; nth += WARP) {
            total = apply(function, total, in.load(row * length + nth));
        }
        for (u32 mask = 1; mask < WARP; mask *= 2) total = apply(function, total, exchange(total, mask));
        if (team.thread % WARP == 0) out.store(row, total);
    }
}

DEVICE void map_elements(const Team& team, const Instruction& instruction, const Site& out, const Site& a,
                         const Site& b) {
    const auto function = static_cast<Function>(instruction.function);
    const u32 elements = out.region.elements;
    const bool has_a = a.region.elements > 0;
    const bool has_b = b.region.elements > 0;
    if (function != Function::Exp && out.has_quads(elements) && (!has_a || a.has_quads(elements)) &&
        (!has_b || b.has_quads(elements))) {
        const auto scalar = static_cast<float>(instruction.value);
        for (u32 nth = 4 * team.thread; nth < elements; nth += 4 * team.threads) {
            Quad result = has_a ? *a.quad(nth) : Quad{};
            const Quad second = has_b ? *b.quad(nth) : Quad{{scalar, scalar, scalar, scalar}};
            for (u32 at = 0; at < 4; ++at)
                result.lanes[at] = apply(function, result.lanes[at], second.lanes[at]);
            *out.quad(nth) = result;
        }
        return;
    }
    for (u32 nth = team.thread; nth < elements; nth += team.threads) {
        const double first = has_a ? a.load(nth) : 0;
        const double second = has_b ? b.load(nth / (elements / b.region.elements)) : instruction.value;
        out.store(nth, function == Function::Exp ? exponential(first) : apply(function, first, second));
    }
}

// On the ordinary cores, and not the tensor cores.
DEVICE void multiply(const Team& team, const Instruction& instruction, const Site& out, const Site& a,
                     const Site& b) {
    const u32 inner = instruction.count;
    const u32 columns = b.region.elements / inner;
    const bool is_transposed = instruction.has(Flag::Transpose);
    for (u32 nth = team.thread; nth < out.region.elements; nth += team.threads) {
        const u32 row = nth / columns;
        const u32 column = nth % columns;
        double sum = 0;
        for (u32 at = 0; at < inner; ++at) {
            sum += a.load(row * inner + at) *
                   b.load(is_transposed ? column * inner + at : at * columns + column);
        }
        out.store(nth, instruction.has(Flag::Adds) ? out.load(nth) + sum : sum);
    }
}

DEVICE void perform(const Team& team, const Instruction& instruction, const Launch& launch) {
    const Site out(instruction.regions[0], launch);
    const Site first(instruction.regions[1], launch);
    const auto function = static_cast<Function>(instruction.function);
    if (instruction.op == Op::Copy) {
        copy(team, instruction, out, first);
    } else if (instruction.op == Op::Matmul) {
        multiply(team, instruction, out, first, Site(instruction.regions[2], launch));
    } else if (function == Function::Sum || function == Function::RowMax) {
        reduce_rows(team, function, out, first);
    } else {
        map_elements(team, instruction, out, first, Site(instruction.regions[2], launch));
    }
}

// The team's leader works alone until `next()` gives an instruction for them all, or STOP. Its
// threads wait at a barrier meanwhile, so only the leader needs a deadline.
template <typename Next>
DEVICE void follow(const Team& team, const Actor& actor, u32& job, Next next) {
    for (;;) {
        if (team.thread == 0) job = next();
        team.sync();
        const u32 number = job;
        if (number == STOP) return;
        const Instruction& instruction = actor.launch.instructions[number];
        const bool is_timed = team.thread == 0 && instruction.has(Flag::Transfer);
        const u64 start = is_timed ? now() : 0;
        perform(team, instruction, actor.launch);
        team.sync();
        if (is_timed)
            actor.record(EventKind::Moved, instruction.count, actor.rank, instruction.count, start, now());
    }
}

DEVICE void notify(const Instruction& instruction, const Launch& launch) {
    const Region& counter = instruction.regions[0];
    fence_release();
    combine(launch.tensors + counter.address, counter.dtype, instruction.function, instruction.value);
}

DEVICE bool has_signal(const Instruction& instruction, const Launch& launch) {
    const Region& counter = instruction.regions[0];
    return load_signal(launch.tensors + counter.address, counter.dtype) >= instruction.value;
}
