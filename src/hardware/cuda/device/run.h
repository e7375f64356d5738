// The persistent kernel. Each block is a scheduler, a worker or an engine of one rank.
#pragma once

#include "engine.h"
#include "scheduler.h"
#include "worker.h"

// How long the blocks wait for one another before the clock starts.
constexpr u64 START_NS = 5000000000;

// The least difference between two readings of the clock.
DEVICE u64 least_step() {
    constexpr u32 STEPS = 64;
    constexpr u32 MAX_READINGS = 1 << 22;
    u64 least = 0;
    u64 last = now();
    for (u32 readings = 0, steps = 0; steps < STEPS && readings < MAX_READINGS; ++readings) {
        const u64 time = now();
        if (time == last) continue;
        if (steps++ == 0 || time - last < least) least = time - last;
        last = time;
    }
    return least;
}

// Brings a table into L2. All blocks share the work.
template <typename Item>
DEVICE void touch(const Table<Item>& table, const Machine& machine) {
    constexpr u64 SECTOR = 32;
    const u8* const bytes = reinterpret_cast<const u8*>(table.items);
    const u64 stride = SECTOR * machine.actors() * thread_count();
    for (u64 at = SECTOR * (block_number() * thread_count() + thread_number());
         at + sizeof(u64) <= table.bytes; at += stride) {
        // An atomic load, which no compiler removes.
        load_acquire(reinterpret_cast<const u64*>(bytes + at));
    }
}

// All threads of all blocks meet, for the nth time.
DEVICE void meet(const Launch& launch, u64 nth) {
    sync_threads(0, thread_count());
    if (thread_number() == 0) {
        const u64 limit = now() + START_NS;
        add(launch.arrived, 1);
        while (load_acquire(launch.arrived) < nth * launch.machine.actors() && now() < limit) continue;
    }
    sync_threads(0, thread_count());
}

// Leaves L2 with the plan in it and no tensors.
DEVICE void warm_up(const Launch& launch) {
    const Machine& machine = launch.machine;
    touch(launch.scratch, machine);
    meet(launch, 1);
    touch(launch.instructions, machine);
    touch(launch.setups, machine);
    touch(launch.tasks, machine);
    touch(launch.blocks, machine);
    touch(launch.consumers, machine);
    touch(launch.owners, machine);
    touch(launch.state, machine);
    touch(launch.maps, machine);
    for (u64 at = u64{thread_number()} * MAP_BYTES; at < launch.maps.bytes;
         at += u64{thread_count()} * MAP_BYTES) {
        fence_map(&launch.maps[at]);
    }
    meet(launch, 2);
}

DEVICE void run(const Launch& launch) {
    const Machine& machine = launch.machine;
    const u32 each = machine.schedulers + machine.workers + machine.engines;
    const u32 rank = block_number() / each;
    const u32 nth = block_number() % each;
    warm_up(launch);
    Actor actor{launch, rank, &launch.state[rank * machine.rank_words()], now() + launch.timeout_ns, 0};
    if (nth >= machine.schedulers + machine.workers) {
        Engine(actor).run();
    } else if (nth >= machine.schedulers) {
        Core(actor, nth - machine.schedulers).run();
    } else if (thread_number() == 0) {
        Scheduler(actor, nth).run();
    }
}
