// A scheduler: one thread that polls its busy workers in turn, completes tasks, and dispatches
// ready ones. It follows the same rules as `host/scheduler.rs`.
#pragma once

#include "actor.h"

// A worker as its scheduler knows it.
struct Worker {
    u32 number;
    // How many blocks it was given, and how many were seen to end.
    u32 posted, done;
    // Whether it was seen to take its running block.
    bool acked;
    // Its two slots: each block, and the time of its dispatch.
    u32 blocks[2];
    u64 dispatches[2];

    // Whether it can take a block in its running slot, or else in its pending one.
    DEVICE bool has_room(bool pending) const {
        return pending ? posted - done == 1 && acked : posted == done;
    }
};

// A scheduler's lists, in its block's shared memory.
struct Desk {
    Worker workers[MAX_WORKERS_EACH];
    // The batch in hand: its tasks, and each of its blocks with a position in `workers`.
    u32 popped[MAX_WORKERS_EACH];
    u32 claimed[MAX_WORKERS_EACH];
    u32 places[MAX_WORKERS_EACH];
};

class Scheduler {
  public:
    DEVICE Scheduler(Actor& actor, u32 number)
        : actor(actor),
          launch(actor.launch),
          desk(*reinterpret_cast<Desk*>(shared_memory())),
          number(number) {
        for (u32 worker = 0; worker < launch.machine.workers; ++worker) {
            if (launch.owners[worker] == number)
                desk.workers[workers++] = Worker{worker, 0, 0, false, {}, {}};
        }
        idle = workers;
    }

    DEVICE void run() {
        phase(EventKind::Begin, 0, 0, now());
        while (load_acquire(actor.unfinished()) > 0) {
            if (!pass() && !actor.spin()) return;
        }
        for (u32 position = 0; position < workers; ++position) post(position, STOP, 0);
    }

  private:
    Actor& actor;
    const Launch& launch;
    Desk& desk;
    u32 number;
    u32 workers = 0;
    // How many workers have room in their running slot, and in their pending one.
    u32 idle = 0;
    u32 open = 0;
    u32 claims = 0;
    // What it last told the others.
    bool has_idle = false;
    // The end of its last phase, until it polls again, and otherwise 0. The next phase starts there.
    u64 reached = 0;

    // Whether it did anything.
    DEVICE bool pass() {
        bool progressed = false;
        reached = 0;
        for (u32 position = 0; position < workers; ++position) progressed |= poll(position);
        const u64 drain = load_acquire(actor.drain());
        if (drain == 0 || launch.machine.control_before_drain != 0) progressed |= complete_dummies();
        if (drain != 0) return join_drain(drain) || progressed;
        if (dispatch_together()) {
            progressed = true;
            if (load_acquire(actor.drain()) != 0) return true;
        }
        while (dispatch(false)) progressed = true;
        while (may_fill_pending() && dispatch(true)) progressed = true;
        return progressed;
    }

    // Records a phase that ends now, and returns the time.
    DEVICE u64 phase(EventKind kind, u32 key, u32 subject, u64 start) {
        reached = now();
        actor.record(kind, key, actor.rank * launch.machine.schedulers + number, subject, start, reached);
        return reached;
    }

    DEVICE u64 phase_start() const { return reached != 0 ? reached : now(); }

    DEVICE u32 room(bool pending) const { return pending ? open : idle; }

    // Counts a worker's room in, or with an `amount` of -1 out.
    DEVICE void tally(const Worker& worker, int amount) {
        idle += worker.has_room(false) ? amount : 0;
        open += worker.has_room(true) ? amount : 0;
    }

    DEVICE bool poll(u32 position) {
        Worker& worker = desk.workers[position];
        if (worker.posted == worker.done) return false;
        reached = 0;
        const auto progress = static_cast<u32>(load_acquire(actor.progress(worker.number)));
        // With a block pending, the end of the running one shows only when the next is taken.
        if (progress % 2 == 0 && progress / 2 < worker.posted) return false;
        const u32 first = worker.done;
        tally(worker, -1);
        worker.done = progress / 2;
        worker.acked = progress % 2 == 1;
        tally(worker, 1);
        if (worker.done == first) return false;

        const u64 finish = now();
        const u32 older = serve(worker, first, finish);
        const u32 newer = worker.done - first == 2 ? serve(worker, first + 1, finish) : STOP;
        u64 time = phase(EventKind::Complete, worker.blocks[first % 2], worker.done - first, finish);
        if (older != STOP) time = resolve(older, time);
        if (newer != STOP) resolve(newer, time);
        return true;
    }

    // Counts off a worker's nth block. Returns its task, if nothing else of that is left.
    DEVICE u32 serve(const Worker& worker, u32 nth, u64 finish) const {
        const u32 block = worker.blocks[nth % 2];
        const u32 who = actor.rank * launch.machine.workers + worker.number;
        actor.record(EventKind::Served, block, who, block, worker.dispatches[nth % 2], finish);
        const u32 task = launch.blocks[block].task;
        return add(actor.count(task, Count::Left), MINUS_ONE) == 1 ? task : STOP;
    }

    // Completes a task, and queues the consumers that waited only for it.
    DEVICE u64 resolve(u32 task, u64 start) {
        const TaskEntry entry = launch.tasks[task];
        for (u32 nth = 0; nth < entry.consumers; ++nth) {
            const u32 consumer = launch.consumers[entry.first_consumer + nth];
            if (add(actor.count(consumer, Count::Waiting), MINUS_ONE) == 1) {
                actor.push(launch.tasks[consumer].queue, consumer);
            }
        }
        // Only an engine needs to know what came before.
        if (launch.machine.engines != 0) {
            add(actor.unfinished(), MINUS_ONE);
        } else {
            add_relaxed(actor.unfinished(), MINUS_ONE);
        }
        return phase(EventKind::Resolve, task, task, start);
    }

    DEVICE bool complete_dummies() {
        for (u32 done = 0; done < DUMMIES_PER_PASS; ++done) {
            const u32 task = actor.pop(Queue::Dummies);
            if (task == STOP) return done > 0;
            resolve(task, phase(EventKind::Dummy, task, task, phase_start()));
        }
        return true;
    }

    // Pending slots wait while another scheduler has an idle worker.
    DEVICE bool may_fill_pending() {
        if (launch.machine.pending_slot == 0) return false;
        const u64 own = 1ULL << number;
        if (has_idle != (idle > 0)) {
            has_idle = idle > 0;
            add_relaxed(actor.idlers(), has_idle ? own : 0 - own);
        }
        return open > 0 && (load_acquire(actor.idlers()) & ~own) == 0;
    }

    // Pops as many tasks as it has places, and posts their blocks as one batch.
    DEVICE bool dispatch(bool pending) {
        u32 popped = 0;
        u64 start = 0;
        for (; popped < room(pending); ++popped) {
            desk.popped[popped] = actor.pop(Queue::Ordinary);
            if (desk.popped[popped] == STOP) break;
            if (popped == 0) start = phase_start();
        }
        for (u32 nth = 0; nth < popped; ++nth) {
            const u32 task = desk.popped[nth];
            if (!claim(task, pending)) actor.push(Queue::Ordinary, task);
        }
        return publish(start);
    }

    // Gives a task's blocks the places that the batch has left. True if all of them are now taken.
    DEVICE bool claim(u32 task, bool pending) {
        const TaskEntry entry = launch.tasks[task];
        const u32 wanted = room(pending) - claims;
        if (wanted == 0) return load_acquire(actor.count(task, Count::Claimed)) >= entry.blocks;
        u64 taken = add_relaxed(actor.count(task, Count::Claimed), wanted);
        for (u32 position = claims == 0 ? 0 : desk.places[claims - 1] + 1;
             position < workers && taken < entry.blocks; ++position) {
            if (!desk.workers[position].has_room(pending)) continue;
            desk.places[claims] = position;
            desk.claimed[claims++] = entry.first_block + static_cast<u32>(taken++);
        }
        return taken >= entry.blocks;
    }

    DEVICE bool publish(u64 start) {
        if (claims == 0) return false;
        const u64 time = phase(EventKind::Dispatch, desk.claimed[0], claims, start);
        // One release covers the whole batch.
        fence_release();
        for (u32 nth = 0; nth < claims; ++nth) post(desk.places[nth], desk.claimed[nth], time);
        claims = 0;
        return true;
    }

    DEVICE void post(u32 position, u32 block, u64 time) {
        Worker& worker = desk.workers[position];
        store_relaxed(actor.mailbox(worker.number, worker.posted), entry(worker.posted, block));
        worker.blocks[worker.posted % 2] = block;
        worker.dispatches[worker.posted % 2] = time;
        tally(worker, -1);
        ++worker.posted;
        tally(worker, 1);
    }

    // Starts `sync_start` tasks on its own workers, or starts a drain for one that needs more.
    DEVICE bool dispatch_together() {
        bool progressed = false;
        while (idle > 0) {
            const u32 task = actor.pop(Queue::SyncStart);
            if (task == STOP) break;
            if (idle < launch.tasks[task].blocks) {
                if (compare_exchange(actor.drain(), 0, task + 1) != 0) actor.push(Queue::SyncStart, task);
                return true;
            }
            const u64 start = phase_start();
            claim(task, false);
            progressed = publish(start);
        }
        return progressed;
    }

    DEVICE u32 offered(u32 scheduler, u32 task) const {
        const u64 word = load_acquire(actor.offer(scheduler));
        return is_entry(word, task) ? static_cast<u32>(word) : 0;
    }

    // Offers its idle workers, and fills them once all offers together are enough.
    DEVICE bool join_drain(u64 drain) {
        const auto task = static_cast<u32>(drain - 1);
        // An offer stands after it is filled, so that the others still see enough.
        if (idle > offered(number, task)) store_relaxed(actor.offer(number), entry(task, idle));
        u32 total = 0;
        for (u32 other = 0; other < launch.machine.schedulers; ++other) total += offered(other, task);
        if (total < launch.tasks[task].blocks) return false;
        const u64 start = phase_start();
        // It may have been ended, and another begun, by a scheduler that saw the same.
        if (claim(task, false)) compare_exchange(actor.drain(), drain, 0);
        return claims > 0 && publish(phase(EventKind::Drain, desk.claimed[0], 1, start));
    }
};
