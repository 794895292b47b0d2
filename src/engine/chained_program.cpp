#include "engine/chained_program.h"

namespace ridge::engine {
namespace {

class ChainedProgram final : public backends::Program {
 public:
  explicit ChainedProgram(std::vector<std::unique_ptr<Program>> segments) : segments_(std::move(segments)) {}

  void submit(const backends::Step& step) override {
    backends::Step inner{.tokens = step.tokens, .spans = step.spans, .generated = step.generated};
    for (size_t index = 0; index + 1 < segments_.size(); ++index) {
      segments_[index]->submit(inner);
      inner.carry = segments_[index]->collect().carry;
    }
    inner.outputs = step.outputs;
    inner.want_logits = step.want_logits;
    inner.want_hidden = step.want_hidden;
    segments_.back()->submit(inner);
  }

  backends::Traits traits() const override {
    backends::Traits traits{.takes_more_samplers = segments_.back()->traits().takes_more_samplers};
    for (const auto& segment : segments_) traits.generated_rows_differ |= segment->traits().generated_rows_differ;
    return traits;
  }

  backends::StepResult collect() override { return segments_.back()->collect(); }

  void copy_page(int cache, int32_t from, int32_t to) override {
    for (const auto& segment : segments_) segment->copy_page(cache, from, to);
  }

  void release_page(int cache, int32_t page) override {
    for (const auto& segment : segments_) segment->release_page(cache, page);
  }

  uint64_t page_bytes(int cache) const override {
    uint64_t bytes = 0;
    for (const auto& segment : segments_) bytes += segment->page_bytes(cache);
    return bytes;
  }

  void read_page(int cache, int32_t page, std::span<std::byte> to) override {
    for (const auto& segment : segments_) {
      segment->read_page(cache, page, to.first(segment->page_bytes(cache)));
      to = to.subspan(segment->page_bytes(cache));
    }
  }

  void write_page(int cache, int32_t page, std::span<const std::byte> from) override {
    for (const auto& segment : segments_) {
      segment->write_page(cache, page, from.first(segment->page_bytes(cache)));
      from = from.subspan(segment->page_bytes(cache));
    }
  }

 private:
  std::vector<std::unique_ptr<Program>> segments_;
};

}  // namespace

std::unique_ptr<backends::Program> chain_programs(std::vector<std::unique_ptr<backends::Program>> segments) {
  if (segments.size() == 1) return std::move(segments.front());
  return std::make_unique<ChainedProgram>(std::move(segments));
}

}  // namespace ridge::engine
