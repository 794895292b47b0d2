#include "engine/split/seat.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "backends/common/copied_weights.h"
#include "base/ascii.h"
#include "base/thread_pool.h"
#include "collectives/collectives.h"
#include "engine/fingerprint.h"

namespace ridge::engine {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string affinity_mask() {
  constexpr size_t kMostCores = 8192;
  std::vector<cpu_set_t> sets(kMostCores / CPU_SETSIZE);
  const size_t bytes = sets.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, sets.data()) != 0) return "";
  return {reinterpret_cast<const char*>(sets.data()), bytes};
}

bool is_kind(std::string_view device, std::string_view kind) {
  return equal_ignoring_case(device.substr(0, device.find(':')), kind);
}

void choose_card(Seat& seat, int local_rank) {
  const std::vector<std::string> cards = collectives::card_identities();
  if (!cards.empty() && seat.device.find(':') == std::string::npos) {
    seat.device = fmt::format("cuda:{}", local_rank % cards.size());
  }
  for (size_t index = 0; index < cards.size(); ++index) {
    if (equal_ignoring_case(seat.device, fmt::format("cuda:{}", index))) seat.card = cards[index];
  }
}

}  // namespace

Seat take_seat(const Ranks& ranks, const models::Model& model, const LoadOptions& options) {
  const std::vector<std::string> devices = device_list(options.device);
  const int local_rank = ranks.launch().local_rank;
  Seat seat{.host = host_name(),
            .device = devices[local_rank % devices.size()],
            .path = model.file.path(),
            .affinity = affinity_mask(),
            .cores = default_thread_count()};
  if (is_kind(seat.device, "auto") || is_kind(seat.device, "cuda")) choose_card(seat, local_rank);
  if (seat.card.empty()) {
    if (!is_kind(seat.device, "virtual")) seat.memory = seat.host;
  } else {
    if (options.backend.gpu_memory == 0) seat.memory = seat.card;
    if (options.enabled(kNccl)) seat.nccl_problem = collectives::nccl_problem();
  }
  if (!ranks.in_one_process()) seat.model = fingerprint(model);
  return seat;
}

backends::OpenedDevice open_seat(const Ranks& ranks, const Seat& seat, const LoadOptions& options, bool over_nccl,
                                 int threads) {
  backends::BackendOptions own = options.backend;
  own.collectives = over_nccl ? collectives::over_nccl(ranks.link()) : collectives::over_link(ranks.link());
  if (own.threads == 0) own.threads = threads;
  return backends::open_device(seat.device, own);
}

std::unique_ptr<backends::Program> load_share(backends::Backend& backend, graph::Share& share,
                                              const backends::ProgramOptions& options) {
  std::unique_ptr<backends::Program> program = backend.load(share.graph, options);
  if (!backend.runs_from_mapping()) {
    share.copies.clear();
  } else if (const auto* copying = dynamic_cast<const backends::CopyingProgram*>(program.get())) {
    for (const graph::Weight weight : copying->copied_weights()) share.copies.erase(weight);
  }
  return program;
}

DeviceFacts facts_of(const backends::Backend& backend) {
  return {backend.description(), backend.runs_from_mapping(), backend.shares_host_memory()};
}

ProgramFacts facts_of(const backends::Program& program, const graph::Graph& graph) {
  ProgramFacts facts{.generated_rows_differ = program.traits().generated_rows_differ};
  for (int cache = 0; cache < std::ssize(graph.caches); ++cache) facts.page_bytes.push_back(program.page_bytes(cache));
  return facts;
}

}  // namespace ridge::engine
