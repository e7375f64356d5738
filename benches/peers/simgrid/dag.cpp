// The layered task graph in SimGrid at its fastest: no actors, and a callback when an Exec ends.
// A simulated second stands for a microsecond, so that every time is an exact integer.

#include <simgrid/s4u.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

namespace {

constexpr uint32_t width = 256;
constexpr uint32_t core_count = 72;
constexpr uint32_t longest = 20;

std::array<uint32_t, 3> predecessors(uint32_t task) {
  const uint32_t layer = task / width;
  const uint32_t column = 5 * (task % width) + layer;
  const uint32_t first = width * (layer - 1);
  return {first + column % width, first + (column + 85) % width, first + (column + 170) % width};
}

struct Core {
  s4u::Host *host = nullptr;
  s4u::ExecPtr exec;
  uint32_t task = 0;
  uint32_t order = 0;
};

class Scheduler {
public:
  Scheduler(s4u::NetZone *zone, uint32_t tasks) : offsets(tasks + 1), unmet(tasks), cores(core_count) {
    for (uint32_t task = width; task < tasks; task++) {
      for (const uint32_t before : predecessors(task)) {
        offsets[before]++;
      }
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    successors.resize(offsets.back());
    for (uint32_t task = tasks; task-- > width;) {
      for (const uint32_t before : predecessors(task)) {
        successors[--offsets[before]] = task;
        unmet[task]++;
      }
    }
    ready.resize(std::min(tasks, width));
    std::iota(ready.begin(), ready.end(), 0);
    for (Core &core : cores) {
      core.host = zone->create_host("core" + std::to_string(idle.size()), 1.0)->seal();
      idle.push_back(&core);
    }
  }

  void fill() {
    while (!idle.empty() && !ready.empty()) {
      Core &core = *idle.back();
      idle.pop_back();
      core.task = ready.front();
      ready.pop_front();
      core.order = dispatched++;
      const uint32_t duration = 1 + ((core.task * 2654435761U) >> 16U) % longest;
      due.at((now + duration) % due.size())++;
      core.exec = s4u::Exec::init();
      core.exec->set_data(&core);
      core.exec->set_flops_amount(duration)->set_host(core.host)->start();
    }
  }

  // SimGrid reports equal end times in an order of its own, so they wait for the last of them.
  void on_end(Core *core) {
    now = static_cast<uint64_t>(s4u::Engine::get_clock());
    ended.push_back(core);
    if (--due.at(now % due.size()) > 0) {
      return;
    }
    std::sort(ended.begin(), ended.end(), [](Core *a, Core *b) { return a->order < b->order; });
    for (Core *done : ended) {
      retire(done);
      fill();
    }
    ended.clear();
  }

  void print() const {
    std::cout << R"({"makespan_ns": )" << now * 1000 << R"(, "sum_of_ends_us": )" << sum_of_ends << "}\n";
  }

private:
  void retire(Core *core) {
    sum_of_ends += now;
    for (uint32_t edge = offsets[core->task]; edge < offsets[core->task + 1]; edge++) {
      if (--unmet[successors[edge]] == 0) {
        ready.push_back(successors[edge]);
      }
    }
    idle.push_back(core);
  }

  std::vector<uint32_t> offsets;
  std::vector<uint32_t> successors;
  std::vector<uint8_t> unmet;
  std::deque<uint32_t> ready;
  std::vector<Core> cores;
  std::vector<Core *> idle;
  std::vector<Core *> ended;
  // How many tasks end at each of the coming instants.
  std::array<uint32_t, 32> due{};
  uint32_t dispatched = 0;
  uint64_t now = 0;
  uint64_t sum_of_ends = 0;
};

} // namespace

int main(int argc, char **argv) {
  const s4u::Engine engine(&argc, argv);
  if (argc != 2) {
    std::cerr << "usage: dag TASKS\n";
    return 2;
  }
  s4u::NetZone *zone = s4u::create_empty_zone("chip");
  Scheduler scheduler(zone, std::stoul(argv[1]));
  zone->seal();
  s4u::Activity::on_completion_cb([&](const s4u::Activity &activity) {
    scheduler.on_end(static_cast<const s4u::Exec &>(activity).get_data<Core>());
  });
  scheduler.fill();
  engine.run();
  scheduler.print();
}
