// A ring all-reduce of 1 MiB in four chunks, with one actor for each rank.

#include <simgrid/s4u.hpp>

#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

namespace {

constexpr size_t chunks = 4;
constexpr size_t chunk_bytes = 262144;
constexpr double bytes_per_second = 50.0 * 1024 * 1024 * 1024;
constexpr double latency = 500e-9;

void take_part(size_t rank, size_t ranks) {
  s4u::Mailbox *own = s4u::Mailbox::by_name(std::to_string(rank));
  s4u::Mailbox *next = s4u::Mailbox::by_name(std::to_string((rank + 1) % ranks));
  for (size_t step = 0; step < chunks * 2 * (ranks - 1); step++) {
    // An asynchronous or a detached put, with a blocking get, measured no faster.
    s4u::Mailbox *payload = nullptr;
    const s4u::CommPtr received = own->get_async(&payload);
    next->put(own, chunk_bytes / ranks);
    received->wait();
  }
}

} // namespace

int main(int argc, char **argv) {
  const s4u::Engine engine(&argc, argv);
  if (argc != 2) {
    std::cerr << "usage: ring RANKS\n";
    return 2;
  }
  for (const char *setting : {"network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0",
                              "maxmin/precision:1e-12", "surf/precision:1e-12"}) {
    s4u::Engine::set_config(setting);
  }
  const size_t ranks = std::stoul(argv[1]);
  s4u::NetZone *zone = s4u::create_full_zone("ring");
  std::vector<s4u::Host *> hosts;
  for (size_t rank = 0; rank < ranks; rank++) {
    hosts.push_back(zone->create_host("rank" + std::to_string(rank), 1.0)->seal());
  }
  for (size_t rank = 0; rank < ranks; rank++) {
    const s4u::Link *link =
        zone->create_link("link" + std::to_string(rank), bytes_per_second)->set_latency(latency)->seal();
    zone->add_route(hosts[rank]->get_netpoint(), hosts[(rank + 1) % ranks]->get_netpoint(), nullptr, nullptr,
                    {s4u::LinkInRoute(link)}, false);
  }
  zone->seal();
  for (size_t rank = 0; rank < ranks; rank++) {
    s4u::Actor::create("rank", hosts[rank], take_part, rank, ranks);
  }
  engine.run();
  std::cout << std::fixed << std::setprecision(3) << R"({"makespan_ns": )" << s4u::Engine::get_clock() * 1e9
            << "}\n";
}
