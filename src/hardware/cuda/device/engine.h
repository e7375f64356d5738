// A rank's engine: an SM that makes posted transfers in order, and watches the signals of deferred
// waits.
#pragma once

#include "team.h"

class Engine {
  public:
    DEVICE explicit Engine(Actor& actor) : actor(actor), launch(actor.launch) {}

    DEVICE void run() {
        const Team team{1, thread_number(), thread_count()};
        follow(team, actor, *reinterpret_cast<u32*>(shared_memory()), [&] { return advance(); });
    }

  private:
    Actor& actor;
    const Launch& launch;
    // The post in hand.
    u32 post = STOP;
    u64 served = 0;

    // Works alone up to the next copy, and returns it. STOP at the end.
    DEVICE u32 advance() {
        for (;;) {
            if (post != STOP) {
                settle(post);
                store_release(actor.served(), ++served);
                if (actor.is_late()) return STOP;
            }
            const u32 wait = actor.pop(Queue::Signals);
            if (wait != STOP) settle(wait);
            // Read first: every post is queued before its task is complete.
            const bool is_over = load_acquire(actor.unfinished()) == 0;
            post = actor.pop(Queue::Posts);
            if (post != STOP && launch.instructions[post].op == Op::Copy) return post;
            if (post == STOP && (is_over || !actor.spin())) {
                if (!is_over && wait != STOP) actor.report(EventKind::Stuck, 0, wait);
                return STOP;
            }
        }
    }

    // Does all of a post but its copying, or puts it off if its signal has not come.
    DEVICE void settle(u32 number) const {
        const Instruction& instruction = launch.instructions[number];
        if (instruction.op == Op::Notify) notify(instruction, launch);
        if (instruction.op == Op::WaitSignal && !has_signal(instruction, launch)) {
            actor.push(Queue::Signals, number);
        } else if (instruction.has(Flag::Deferred) &&
                   add(actor.count(instruction.task, Count::Left), MINUS_ONE) == 1) {
            actor.push(Queue::Dummies, instruction.task);
        }
    }
};
