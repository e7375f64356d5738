// What all blocks have alike: a rank's words and queues, a deadline, and the log.
#pragma once

#include "instruction.h"
#include "protocol.h"

constexpr u32 SPINS_PER_LOOK = 64;
constexpr u64 MINUS_ONE = ~0ULL;

struct Actor {
    const Launch& launch;
    u32 rank;
    // The first of the rank's words.
    u64* words;
    u64 deadline;
    u32 spins;

    DEVICE u64* unfinished() const { return words; }
    DEVICE u64* drain() const { return words + LINE; }
    DEVICE u64* idlers() const { return words + 2 * LINE; }
    DEVICE u64* halt() const { return launch.state.items + 3 * LINE; }
    DEVICE u64* served() const { return words + 4 * LINE; }
    DEVICE u64* offer(u32 scheduler) const { return words + OFFERS + scheduler; }
    DEVICE u64* head(Queue queue) const { return words + QUEUE_ENDS + 2 * LINE * static_cast<u32>(queue); }
    DEVICE u64* mailbox(u32 worker, u64 nth) const { return words + MAILBOXES + 2 * LINE * worker + nth % 2; }
    DEVICE u64* progress(u32 worker) const { return mailbox(worker, 0) + LINE; }

    DEVICE u64* slot(Queue queue, u64 position) const {
        const u64 capacity = launch.machine.capacity;
        return words + launch.machine.first_slot() + static_cast<u32>(queue) * capacity +
               (position & (capacity - 1));
    }

    DEVICE u64* count(u32 task, Count count) const {
        const Machine& machine = launch.machine;
        return &launch.state[machine.ranks * machine.rank_words() + 4ULL * task + static_cast<u32>(count)];
    }

    // Returns the position that it took.
    DEVICE u64 push(Queue queue, u32 value) const {
        const u64 position = add_relaxed(head(queue) + LINE, 1);
        store_release(slot(queue, position), entry(position, value));
        return position;
    }

    // It tries again only when another has popped, so it needs no deadline.
    DEVICE u32 pop(Queue queue) const {
        for (u64 position = load_acquire(head(queue));;) {
            const u64 word = load_acquire(slot(queue, position));
            if (!is_entry(word, position)) return STOP;
            const u64 found = compare_exchange_relaxed(head(queue), position, position + 1);
            if (found == position) return static_cast<u32>(word);
            position = found;
        }
    }

    DEVICE bool is_late() const { return now() >= deadline; }

    // One turn of a wait. False once the deadline has passed, or someone has given up.
    DEVICE bool spin() { return ++spins % SPINS_PER_LOOK != 0 || (!is_late() && load_acquire(halt()) == 0); }

    // Spins until `end` or the deadline, and returns the time.
    DEVICE u64 busy_until(u64 end) const {
        for (;;) {
            const u64 time = now();
            if (time >= end || time >= deadline) return time;
        }
    }

    // Every event has its own slot, found by a `key`: a block, a task, a lane or a transfer. A phase
    // goes by its first block.
    DEVICE Event& event(EventKind kind, u32 key) const {
        const u64 blocks = launch.blocks.size();
        const u64 lanes = 5 * blocks + 2 * launch.tasks.size();
        Event* const events = launch.events + key;
        switch (kind) {
            case EventKind::Served: return events[0];
            case EventKind::Ran: return events[blocks];
            case EventKind::Complete: return events[2 * blocks];
            case EventKind::Dispatch: return events[3 * blocks];
            case EventKind::Drain: return events[4 * blocks];
            case EventKind::Resolve: return events[5 * blocks];
            case EventKind::Dummy: return events[5 * blocks + launch.tasks.size()];
            case EventKind::Moved: return events[lanes + u64{launch.machine.actors()} * MAX_LANES];
            default: return events[lanes + u64{block_number()} * MAX_LANES];
        }
    }

    DEVICE void record(EventKind kind, u32 key, u32 actor, u32 subject, u64 start, u64 end) const {
        event(kind, key) = Event{start, end, subject, kind, static_cast<u16>(actor)};
    }

    // Says where a lane was when the run went wrong.
    DEVICE void report(EventKind kind, u32 lane, u32 instruction) const {
        const u64 time = now();
        record(kind, lane, rank, instruction, time, time);
    }
};
