#include "engine/split/loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/offload.h"
#include "engine/split/seat.h"
#include "engine/split/sharing.h"

namespace ridge::engine {
namespace {

// Devices whose free memory differs by more than this are of unequal size.
constexpr double kLeastEqualShare = 0.75;

void refuse_unsplittable(const LoadOptions& options) {
  if (options.observer) throw UsageError("--dump and imatrix look into a model's nodes, and cannot follow a split one");
  if (options.gpu_layers >= 0 || options.cpu_expert_layers > 0) {
    throw UsageError(
        "-ngl, --cpu-moe and --n-cpu-moe do not go with a split model; --device cuda:0,cpu gives the CPU a share");
  }
}

// What follows a comma, such as the count of threads, changes no bit.
std::string kind_of(const DeviceFacts& device) { return device.description.substr(0, device.description.find(',')); }

// A rank's backend as placement sees it. Whatever graph it is asked about, it answers for the rank's share.
class RankBackend final : public backends::Backend {
 public:
  RankBackend(const Team& team, int rank, DeviceFacts facts, uint64_t free_bytes, const backends::Backend& first)
      : team_(team), rank_(rank), facts_(std::move(facts)), free_bytes_(free_bytes), first_(first) {}

  std::string description() const override { return fmt::format("rank {}, {}", rank_, facts_.description); }
  std::vector<backends::Lever> levers() const override { return {}; }
  int preferred_rows() const override { return first_.preferred_rows(); }
  backends::Limits limits() override { return {}; }
  uint64_t free_bytes() const override { return free_bytes_; }
  bool runs_from_mapping() const override { return facts_.runs_from_mapping; }

  backends::MemoryNeed memory_need(const graph::Graph& graph, const backends::ProgramOptions& options) const override {
    if (rank_ == 0) return first_.memory_need(graph, options);
    Message(Call::kMemoryNeed, options).send(team_.link(), rank_);
    return Message::receive(team_.link(), rank_).take<backends::MemoryNeed>();
  }

  std::unique_ptr<backends::Program> load(const graph::Graph& /*graph*/,
                                          const backends::ProgramOptions& /*options*/) override {
    throw InputError("the ranks of a split model load together");
  }

 private:
  const Team& team_;
  int rank_;
  DeviceFacts facts_;
  uint64_t free_bytes_;
  const backends::Backend& first_;
};

}  // namespace

SplitLoader::SplitLoader(const models::Model& model, const LoadOptions& options) : options_(options) {
  refuse_unsplittable(options);
  team_ = std::make_unique<Team>(options.ranks ? options.ranks : std::make_shared<Ranks>(model, options));
  const backends::LeverSet& disabled = options.backend.disabled;
  const Settings settings{
      options.context, options.cache_type, options.hidden_states, {disabled.begin(), disabled.end()}};
  seats_ = team_->ask([&] { return take_seat(team_->ranks(), model, options); }, Call::kOpen, kRankProtocol, settings);
  for (int rank = 1; rank < team_->size(); ++rank) {
    const Seat &first = seats_[0], &seat = seats_[rank];
    if (seat.model == first.model) continue;
    throw InputError(
        "the ranks have different models or adapters: rank 0 has {} on {} ({:.8}), and rank {} has {} on {} ({:.8})",
        first.path, first.host, first.model, rank, seat.path, seat.host, seat.model);
  }
}

bool SplitLoader::choose_nccl() {
  if (!options_.enabled(kNccl) || std::ranges::any_of(seats_, &std::string::empty, &Seat::card)) return false;
  std::string obstacle;
  for (const Seat& seat : seats_) {
    if (!seat.nccl_problem.empty()) obstacle = fmt::format("on {}, {}", seat.host, seat.nccl_problem);
    if (std::ranges::count(seats_, seat.card, &Seat::card) > 1) obstacle = "NCCL takes one rank on each card";
  }
  if (options_.deterministic && team_->size() > 2 && options_.split != Split::kPipeline) {
    obstacle = "--deterministic needs sums in one order, and NCCL's depends on the size of the step";
  }
  if (!obstacle.empty())
    notes_.push_back("the cards exchange their values through the host, which is slower: " + obstacle);
  return obstacle.empty();
}

backends::OpenedDevice SplitLoader::open_device() {
  over_nccl_ = choose_nccl();
  const std::vector<int> threads = share_cores(seats_);
  backends::OpenedDevice device;
  const auto open = [&] {
    device = open_seat(team_->ranks(), seats_[0], options_, over_nccl_, threads[0]);
    return facts_of(*device.backend);
  };
  devices_ = team_->ask(open, Call::kConnect, over_nccl_, threads);
  if (!device.note.empty()) notes_.push_back(device.note);
  return device;
}

std::vector<uint64_t> SplitLoader::free_bytes(const backends::Backend& backend) const {
  return share_memory(seats_, devices_, team_->ask([&] { return backend.free_bytes(); }, Call::kFreeBytes));
}

// Tensors give equal shares, and cost two exchanges a layer, which a network makes slower than a card's work.
Split SplitLoader::choose_kind(std::span<const uint64_t> free_bytes) const {
  if (options_.split != Split::kAuto) return options_.split;
  const bool on_host = devices_[0].runs_from_mapping;
  const auto [least, most] = std::ranges::minmax(free_bytes);
  const bool alike = std::ranges::count(devices_, kind_of(devices_[0]), kind_of) == team_->size() &&
                     static_cast<double>(least) >= kLeastEqualShare * static_cast<double>(most);
  const bool together = std::ranges::count(seats_, seats_[0].host, &Seat::host) == team_->size();
  return alike && (on_host || together) ? Split::kTensor : Split::kPipeline;
}

Placement SplitLoader::place(const models::Model& model, backends::Backend& backend) {
  const std::vector<uint64_t> free = free_bytes(backend);
  plan_ = plan_split(model, choose_kind(free), free);
  team_->tell(Call::kCut, plan_, model.graph.carry.has_value());
  std::vector<std::unique_ptr<RankBackend>> owners;
  std::vector<backends::Backend*> backends;
  for (int rank = 0; rank < team_->size(); ++rank) {
    shares_.push_back(
        share_of(model, options_, plan_, rank, rank == 0 ? graph::ShareUse::kRun : graph::ShareUse::kOutline));
    owners.push_back(std::make_unique<RankBackend>(*team_, rank, devices_[rank], free[rank], backend));
    backends.push_back(owners.back().get());
  }
  note_shares(model);
  return place_shares(model, backends, shares_, options_);
}

void SplitLoader::note_shares(const models::Model& model) {
  const uint64_t all = layer_weight_bytes(model.graph);
  std::vector<double> percents(shares_.size());
  std::ranges::transform(shares_, percents.begin(), [&](const graph::Share& share) {
    return 100 * static_cast<double>(layer_weight_bytes(share.graph)) / static_cast<double>(all);
  });
  notes_.push_back(
      fmt::format("the ranks hold {:.1f}% of the layers' {}", fmt::join(percents, "%, "), bytes_text(all)));
}

std::string SplitLoader::description() const {
  std::vector<std::string> devices(devices_.size());
  std::ranges::transform(devices_, devices.begin(), &DeviceFacts::description);
  if (std::ranges::count(devices, devices[0]) == team_->size()) devices.resize(1);
  return fmt::format("{} split over {}, {} rank{} on {}", plan_.kind == Split::kTensor ? "tensor" : "pipeline",
                     over_nccl_                        ? "NCCL"
                     : team_->ranks().in_one_process() ? "host memory"
                                                       : "MPI",
                     team_->size(), team_->size() == 1 ? "" : "s", fmt::join(devices, " and "));
}

std::string SplitLoader::layout() const {
  std::string text = fmt::format("|split at [{}]{}", fmt::join(plan_.starts, " "), over_nccl_ ? " NCCL" : "");
  for (const DeviceFacts& device : devices_) text += "|" + kind_of(device);
  return text;
}

std::unique_ptr<SplitProgram> SplitLoader::load(backends::Backend& backend, const backends::ProgramOptions& options) {
  return std::make_unique<SplitProgram>(std::move(team_), backend, plan_.kind, std::move(shares_), options, layout());
}

}  // namespace ridge::engine
