#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/common/validate.h"
#include "engine/split/team.h"
#include "graph/cost.h"

namespace ridge::engine {

// The programs of all ranks as one. It forwards each call, and gives the results of rank 0's own, which alone samples.
// The others never see a sampled token, so it cannot take sampled_token().
class SplitProgram final : public backends::Program {
 public:
  // Loads every rank's share. Those but the first are outlines. `backend` is rank 0's, and outlives it.
  SplitProgram(std::unique_ptr<Team> team, backends::Backend& backend, Split kind, std::vector<graph::Share> shares,
               const backends::ProgramOptions& options, std::string layout);

  void submit(const backends::Step& step) override;
  backends::Traits traits() const override;
  void sample(std::span<const backends::Output> outputs) override;
  backends::StepResult collect() override;
  void copy_page(int cache, int32_t from, int32_t to) override;
  void release_page(int cache, int32_t page) override;
  uint64_t page_bytes(int cache) const override;
  void read_page(int cache, int32_t page, std::span<std::byte> to) override;
  void write_page(int cache, int32_t page, std::span<const std::byte> from) override;

  // Stands for which rank holds what, and on what kind of device.
  const std::string& layout() const { return layout_; }
  // As Runtime's. It leaves out the exchanges.
  double limit_seconds(const graph::StepShape& shape);

 private:
  std::unique_ptr<Team> team_;
  backends::Backend& backend_;
  Split kind_;
  std::vector<graph::Share> shares_;
  std::string layout_;
  backends::StepValidator validator_;
  std::unique_ptr<backends::Program> own_;
  std::vector<ProgramFacts> facts_;
  std::vector<backends::Limits> limits_;  // once measured
};

}  // namespace ridge::engine
