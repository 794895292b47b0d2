#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perf/predict/target.h"

namespace ridge::perf {

enum class LinkKind { kNvlink, kPcie, kEthernet };

// What --link, --link-bandwidth and --link-latency say.
struct LinkChoice {
  std::optional<LinkKind> kind;  // by default the fastest that the cards have
  std::optional<double> bytes_per_s;
  std::optional<double> hop_seconds;
};

// What joins the cards of a split model. docs/predict.md gives the source of each figure.
struct Link {
  // One way of sending. Those that start sooner carry less.
  struct Protocol {
    double start_seconds = 0;
    double hop_seconds = 0;
    double bytes_per_s = 0;  // from one card, in one direction
  };

  LinkKind kind = LinkKind::kPcie;
  std::vector<Protocol> protocols;  // the first has the least latency, and the last the whole bandwidth
  double staging_bytes_per_s = 0;   // between a card and its host, if exchanges go through that

  std::string_view name() const;
  // A sentence for the assumptions.
  std::string description() const;
  // For every card to get the sum of so many bytes from each.
  double sum_seconds(int cards, double bytes) const;
  // For one card to send them to another.
  double pass_seconds(double bytes) const { return seconds(1, bytes, bytes); }

 private:
  double seconds(int hops, double hop_bytes, double staged_bytes) const;
};

// Throws UsageError.
LinkKind link_kind_named(std::string_view name);

// Nothing if so many of this card cannot have that kind of link.
std::optional<Link> link_between(const Target& target, int cards, const LinkChoice& choice);

}  // namespace ridge::perf
