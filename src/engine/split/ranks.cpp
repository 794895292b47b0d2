#include "engine/split/ranks.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "engine/split/protocol.h"

namespace ridge::engine {

std::vector<std::string> device_list(std::string_view text) {
  std::vector<std::string> devices;
  std::string kind;  // of the item before, with its colon
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    std::string item(text.substr(start, end - start));
    start = end + 1;
    if (item.size() == text.size()) return {item};
    item.erase(0, item.find_first_not_of(' '));
    item.erase(item.find_last_not_of(' ') + 1);
    if (item.empty()) throw UsageError("the list of devices '{}' has an empty item; write it as cuda:0,1", text);
    const auto is_item = [&](const char* name) { return equal_ignoring_case(item, name); };
    const bool stands_alone = item.find(':') != std::string::npos ||
                              std::ranges::any_of(std::array{"auto", "cpu", "cuda", "reference"}, is_item);
    devices.push_back(stands_alone ? item : kind + item);
    kind = devices.back().substr(0, devices.back().find(':') + 1);
  }
  if (std::ssize(devices) > graph::kMaxRanks) {
    throw UsageError("a model can be split among {} devices, not {}", graph::kMaxRanks, devices.size());
  }
  return devices;
}

bool is_split(const LoadOptions& options) {
  return options.ranks || options.split != Split::kAuto || device_list(options.device).size() > 1;
}

Ranks::Ranks(const collectives::MpiOptions& options) : launch_(collectives::this_launch()), in_one_process_(false) {
  if (launch_.size > graph::kMaxRanks) {
    throw UsageError("a model can be split among {} ranks, not {}", graph::kMaxRanks, launch_.size);
  }
  link_ = collectives::link_processes(options);
}

Ranks::Ranks(std::shared_ptr<collectives::Link> link, int size)
    : link_(std::move(link)), launch_{size, link_->rank()} {}

Ranks::Ranks(const models::Model& model, const LoadOptions& options) {
  const auto size = static_cast<int>(device_list(options.device).size());
  const auto links = collectives::link_threads(size);
  link_ = links[0];
  launch_ = {size, 0};
  const LoadOptions own{.device = options.device, .backend = options.backend};
  try {
    for (const auto& link : std::span(links).subspan(1)) {
      threads_.emplace_back([=] { Ranks(link, size).follow([&] { return model; }, [&] { return LoadOptions(own); }); });
    }
  } catch (const std::exception& error) {
    link_->fail(error.what());
    throw;
  }
}

Ranks::~Ranks() {
  if (link_->rank() != 0) return;
  try {
    Message(Call::kQuit).send_to_others(*link_);
    for (int rank = 1; rank < link_->size(); ++rank) Message::receive(*link_, rank);
    Message(Call::kQuit).send_to_others(*link_);
  } catch (const std::exception& error) {
    link_->fail(error.what());
  }
}

}  // namespace ridge::engine
