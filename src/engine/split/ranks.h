#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "collectives/link.h"
#include "engine/load_options.h"
#include "models/model.h"

namespace ridge::engine {

// "cuda:0,1" is cuda:0 and cuda:1, "virtual:t4,h200" two virtual cards, and "cuda:0,cpu" a card and the CPU. Throws
// UsageError for an empty item, or for too many.
std::vector<std::string> device_list(std::string_view text);

// Whether Runtime would share the model among ranks. A kind of split that is asked for on one device has one rank.
bool is_split(const LoadOptions& options);

// This rank among those that share a model: processes that a launcher started, or threads of this one.
class Ranks {
 public:
  // Joins the launcher's other processes. Throws DeviceError without Open MPI.
  explicit Ranks(const collectives::MpiOptions& options);
  // Rank 0, with a thread for each further device of options.device.
  Ranks(const models::Model& model, const LoadOptions& options);
  // Rank 0 waits for the others to leave.
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  const std::shared_ptr<collectives::Link>& link() const { return link_; }
  const collectives::Launch& launch() const { return launch_; }
  bool in_one_process() const { return in_one_process_; }

  // For every rank but 0: does its part of each Runtime that rank 0 makes, until that rank leaves. Of the options only
  // the device and the backend's count. Whatever goes wrong fails the link, and nothing is thrown.
  void follow(const std::function<models::Model()>& load_model, const std::function<LoadOptions()>& options) const;

  // Whether a Runtime is using them. They hold one model at a time.
  std::atomic<bool> taken = false;

 private:
  Ranks(std::shared_ptr<collectives::Link> link, int size);

  std::shared_ptr<collectives::Link> link_;
  collectives::Launch launch_;
  bool in_one_process_ = true;
  std::vector<std::jthread> threads_;
};

}  // namespace ridge::engine
