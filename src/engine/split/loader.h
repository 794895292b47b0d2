#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/open.h"
#include "engine/split/split_program.h"

namespace ridge::engine {

// How rank 0 brings a split model up. The calls come in this order.
class SplitLoader {
 public:
  // Throws UsageError for an option that a split model cannot have, and InputError if the ranks' models differ.
  // `options` outlives it.
  SplitLoader(const models::Model& model, const LoadOptions& options);

  // Every rank opens its own, and this is rank 0's.
  backends::OpenedDevice open_device();

  // Cuts the model as it is now, and settles the context.
  Placement place(const models::Model& model, backends::Backend& backend);

  // For people.
  std::string description() const;
  const std::vector<std::string>& notes() const { return notes_; }

  std::unique_ptr<SplitProgram> load(backends::Backend& backend, const backends::ProgramOptions& options);

 private:
  bool choose_nccl();
  std::vector<uint64_t> free_bytes(const backends::Backend& backend) const;
  Split choose_kind(std::span<const uint64_t> free_bytes) const;
  void note_shares(const models::Model& model);
  std::string layout() const;

  const LoadOptions& options_;
  std::unique_ptr<Team> team_;
  std::vector<Seat> seats_;
  bool over_nccl_ = false;
  std::vector<DeviceFacts> devices_;
  SplitPlan plan_;
  std::vector<graph::Share> shares_;
  std::vector<std::string> notes_;
};

}  // namespace ridge::engine
