#include "perf/predict/link.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "hardware/extrapolate.h"
#include "report/numbers.h"

namespace ridge::perf {
namespace {

constexpr std::array<std::string_view, 3> kLinkNames = {"nvlink", "pcie", "ethernet"};
constexpr double kMicrosecond = 1e-6, kGigabyte = 1e9;

// 0 if the card has no NVLink to so many others. A bridge joins only two.
double nvlink_bytes_per_s(const hardware::Card& card, int cards) {
  const auto is = [&](std::string_view word) { return card.name.find(word) != std::string::npos; };
  if ((is("PCIe") || is("PCIE") || card.compute_capability == 86) && cards > 2) return 0;
  switch (card.compute_capability) {
    case 80:
      return 12 * 20 * kGigabyte;
    case 86:
      return is("3090") || is("A6000") ? 4 * 12 * kGigabyte : 0;
    case 90:
      return (is("PCIe") ? 12 : 18) * 20.6 * kGigabyte;
    case 100:
      return 18 * 40.1 * kGigabyte;
    default:
      return 0;
  }
}

// The rings of NCCL's own model: LL, LL128 where there is NVLink, and Simple.
std::vector<Link::Protocol> nccl_protocols(LinkKind kind, int compute_capability, double bytes_per_s) {
  const int generation = compute_capability / 10;
  const double most_for_ll = kGigabyte * (generation >= 10 ? 282 : generation == 9 ? 141 : generation == 8 ? 87.7 : 39);
  const double ll = std::min(bytes_per_s / 2, most_for_ll);
  if (kind == LinkKind::kPcie) {
    return {{6.6 * kMicrosecond, 1.0 * kMicrosecond, ll}, {8.4 * kMicrosecond, 5.7 * kMicrosecond, bytes_per_s}};
  }
  return {{6.6 * kMicrosecond, 0.6 * kMicrosecond, ll},
          {14 * kMicrosecond, 1.9 * kMicrosecond, 0.92 * bytes_per_s},
          {8.4 * kMicrosecond, 3.4 * kMicrosecond, bytes_per_s}};
}

// The host waits for the card's copy, and starts the card again afterwards.
Link ethernet(const hardware::Figures& figures, double bytes_per_s) {
  return {LinkKind::kEthernet,
          {{2 * figures.overhead_s.round_trip, 24 * kMicrosecond, bytes_per_s}},
          figures.host_link.pinned_download};
}

std::optional<Link> usual_link(const Target& target, int cards, const LinkChoice& choice) {
  const hardware::Card& card = target.card;
  const double nvlink = nvlink_bytes_per_s(card, cards);
  // A GB10 is a whole machine, as a CPU is.
  const bool alone = target.is_cpu || card.compute_capability == 121;
  const LinkKind in_one_machine = nvlink > 0 ? LinkKind::kNvlink : LinkKind::kPcie;
  const LinkKind kind = choice.kind.value_or(alone ? LinkKind::kEthernet : in_one_machine);
  if (kind == LinkKind::kEthernet) return ethernet(card.figures, choice.bytes_per_s.value_or(3 * kGigabyte));
  const double pcie = 12 * kGigabyte * std::exp2(hardware::pcie_generation(card.compute_capability) - 3);
  const double bytes_per_s = choice.bytes_per_s.value_or(kind == LinkKind::kPcie ? pcie : nvlink);
  if (alone || bytes_per_s == 0) return std::nullopt;
  return Link{kind, nccl_protocols(kind, card.compute_capability, bytes_per_s)};
}

}  // namespace

std::string_view Link::name() const { return kLinkNames.at(static_cast<size_t>(kind)); }

std::string Link::description() const {
  constexpr std::array<std::string_view, 3> kMeanings = {
      "The cards are in one machine, and exchange through NCCL over NVLink",
      "The cards are in one machine, and exchange through NCCL over 16 lanes of PCIe each",
      "Each has a machine of its own, and they exchange through MPI over TCP"};
  return fmt::format("{}: {} each way, and {} a hop. No link was measured: the figures are published or given ones.",
                     kMeanings.at(static_cast<size_t>(kind)), report::metric(protocols.back().bytes_per_s, "B/s"),
                     report::metric(protocols.front().hop_seconds, "s"));
}

double Link::seconds(int hops, double hop_bytes, double staged_bytes) const {
  double least = HUGE_VAL;
  for (const Protocol& protocol : protocols) {
    least = std::min(least, protocol.start_seconds + hops * (protocol.hop_seconds + hop_bytes / protocol.bytes_per_s));
  }
  return least + (staging_bytes_per_s > 0 ? 2 * staged_bytes / staging_bytes_per_s : 0);
}

double Link::sum_seconds(int cards, double bytes) const {
  const int others = cards - 1;
  // Each hop of a ring moves one card's part. It goes round once to add, and once to share.
  if (kind != LinkKind::kEthernet) return seconds(2 * others, bytes / cards, bytes);
  // Hosts send to all others at once: the whole in one round, or a part to each in two.
  return std::min(seconds(1, others * bytes, bytes), seconds(2, others * bytes / cards, bytes));
}

LinkKind link_kind_named(std::string_view name) {
  for (size_t kind = 0; kind < kLinkNames.size(); ++kind) {
    if (equal_ignoring_case(name, kLinkNames.at(kind))) return static_cast<LinkKind>(kind);
  }
  throw UsageError("--link takes nvlink, pcie or ethernet, not '{}'", name);
}

std::optional<Link> link_between(const Target& target, int cards, const LinkChoice& choice) {
  std::optional<Link> link = usual_link(target, cards, choice);
  if (!link || !choice.hop_seconds) return link;
  const double more = *choice.hop_seconds - link->protocols.front().hop_seconds;
  for (Link::Protocol& protocol : link->protocols) protocol.hop_seconds += more;
  return link;
}

}  // namespace ridge::perf
