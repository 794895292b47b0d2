// What CudaProgram tells of a step: its launches, and their times on the card.

#include <algorithm>

#include "backends/cuda/describe.h"
#include "backends/cuda/kernels/clock_parameters.h"
#include "backends/cuda/planner.h"
#include "backends/cuda/program.h"
#include "backends/cuda/step_clock.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

using Launches = std::vector<KernelLaunch>;

// Items on the card that kernels fill in.
template <class Item>
class Notebook {
 public:
  Notebook(gpu::Device& device, size_t count)
      : device_(device), count_(count), buffer_(gpu::make_zeroed_buffer(device, count * sizeof(Item))) {}

  gpu::Address address(size_t index) const { return buffer_.get() + index * sizeof(Item); }

  std::vector<Item> read() const {
    std::vector<Item> items(count_);
    device_.download(items.data(), buffer_.get(), count_ * sizeof(Item));
    device_.synchronize(gpu::kDefaultTimeout);
    return items;
  }

 private:
  gpu::Device& device_;
  size_t count_;
  gpu::Buffer buffer_;
};

KernelLaunch stamp_at(Card& card, gpu::Address address, bool dependent) {
  KernelLaunch stamp = card.prepare("clock", "stamp_time", grid_of(1), 1, StampParams{address});
  stamp.dependent = dependent;
  return stamp;
}

KernelNotes summarise(std::span<const BlockTimes> blocks, const gpu::Dim3& grid) {
  KernelNotes notes;
  for (const BlockTimes& block : blocks) {
    const auto at = [&](Moment moment) { return static_cast<int64_t>(block.nanoseconds[static_cast<int>(moment)]); };
    if (at(Moment::kEnded) == 0) continue;
    notes.started = std::min(notes.started.value_or(INT64_MAX), at(Moment::kStarted));
    notes.ready = std::min(notes.ready.value_or(INT64_MAX), at(Moment::kInputReady));
    notes.ended = std::max(notes.ended.value_or(0), at(Moment::kEnded));
  }
  if (uint64_t{grid.x} * grid.y * grid.z > kTimedBlocks) notes.ended.reset();
  return notes;
}

// Of a node's launches, the first whose parameters start with the node's notes is the one that writes them.
std::vector<KernelNotes> read_notes(const Launches& launches, const Notebook<BlockTimes>& notebook) {
  const std::vector<BlockTimes> blocks = notebook.read();
  std::vector<KernelNotes> notes(launches.size());
  int served = -1;
  for (size_t i = 0; i < launches.size(); ++i) {
    const KernelLaunch& launch = launches[i];
    if (launch.node == served || launch.node < 0) continue;
    const size_t first = size_t{kTimedBlocks} * launch.node;
    if (parameters_of<gpu::Address>(launch) != notebook.address(first)) continue;
    notes[i] = summarise(std::span(blocks).subspan(first, kTimedBlocks), launch.grid);
    served = launch.node;
  }
  return notes;
}

// Runs launches a few times over, in the way that their step runs.
using Repeat = std::function<void(const Launches&)>;

int64_t measure_handover(Card& card, const Repeat& repeat) {
  constexpr size_t kLinks = 32;
  const Notebook<Stamp> notebook(card.device(), kLinks);
  Launches chain;
  for (size_t link = 0; link < kLinks; ++link) chain.push_back(stamp_at(card, notebook.address(link), link > 0));
  repeat(chain);
  const std::vector<Stamp> stamps = notebook.read();
  // Over the whole chain, since the clock of some cards ticks only once a microsecond.
  return std::max<int64_t>(stamps.back().latest - stamps.front().latest, 0) / (kLinks - 1);
}

ClockPass run_pass(Card& card, const Repeat& repeat, const Launches& launches, const Notebook<BlockTimes>& notes,
                   const std::vector<size_t>& places) {
  const size_t count = launches.size();
  const Notebook<Stamp> notebook(card.device(), count + 1);
  const auto is_stamped = [&](size_t place) {
    return place == 0 || place == count || std::ranges::binary_search(places, place);
  };
  Launches stamped;
  for (size_t place = 0; place <= count; ++place) {
    const bool dependent = place == count || launches[place].dependent;
    if (is_stamped(place)) stamped.push_back(stamp_at(card, notebook.address(place), dependent));
    if (place < count) stamped.push_back(launches[place]);
  }
  repeat(stamped);
  const std::vector<Stamp> stamps = notebook.read();
  ClockPass pass{read_notes(launches, notes), {}, static_cast<int64_t>(stamps.back().before)};
  pass.stamps.resize(count + 1);
  for (size_t place = 0; place <= count; ++place) {
    if (is_stamped(place)) pass.stamps[place] = stamps[place].latest;
  }
  return pass;
}

}  // namespace

// A step without a recurrent state writes the same again. One with it moves the state on, and so gives other keys,
// values and tokens too. The copies are the host's, since the card may be full.
void CudaProgram::rehearse(const std::function<void()>& replay) {
  if (last_.spans == 0) return replay();
  const auto* spans = reinterpret_cast<const QueryTile*>(workspace_.step_data(last_.slot) + last_.spans_offset());
  const auto* tables = reinterpret_cast<const int32_t*>(workspace_.step_data(last_.slot) + last_.tables_offset());
  const auto caches = static_cast<int>(graph_.caches.size());
  std::map<std::pair<int, int32_t>, std::vector<std::byte>> pages;
  for (const QueryTile& span : std::span(spans, last_.spans)) {
    for (int cache = 0; cache < caches; ++cache) {
      const bool recurrent = graph_.caches[cache].kind == graph::CacheKind::kRecurrent;
      const int last = recurrent ? 0 : (span.position + span.rows - 1) / kPageKeys;
      for (int index = recurrent ? 0 : span.position / kPageKeys; index <= last; ++index) {
        pages[{cache, tables[span.page_table + index * caches + cache]}].resize(page_bytes(cache));
      }
    }
  }
  std::vector<int32_t> sampled(vocabulary_ > 0 ? last_.outputs : 0);
  const gpu::Address sampled_at = workspace_.address(&WorkLayout::sampled);
  if (!sampled.empty()) device_.download(sampled.data(), sampled_at, sampled.size() * sizeof(int32_t));
  for (auto& [place, bytes] : pages) read_page(place.first, place.second, bytes);
  replay();
  if (!sampled.empty()) device_.upload(sampled_at, sampled.data(), sampled.size() * sizeof(int32_t));
  for (const auto& [place, bytes] : pages) write_page(place.first, place.second, bytes);
}

std::vector<KernelLaunch> CudaProgram::launches_for(const Step& step) {
  const auto caches = static_cast<int>(graph_.caches.size());
  std::vector<std::byte> data(max_step_bytes(options_, caches));
  return Planner(card_, tuning_, graph_, weights_, workspace_, encode_step(step, caches, tiling_, data.data())).plan();
}

std::vector<KernelLaunch> CudaProgram::upload_step(const Step& step) {
  const auto caches = static_cast<int>(graph_.caches.size());
  encode_step(step, caches, tiling_, workspace_.step_data(0));
  device_.upload(workspace_.address(&WorkLayout::step), workspace_.step_data(0), max_step_bytes(options_, caches));
  return launches_for(step);
}

Timeline CudaProgram::last_timeline(Succession succession) {
  if (submitted_ == 0 || submitted_ != collected_) throw InputError("only a step that has ended can be timed");
  if (host_) {
    Timeline timeline;
    rehearse([&] { timeline = timeline_with_host(); });
    return timeline;
  }
  const gpu::OwnedEvent done = gpu::make_event(device_);
  const auto repeat_as = [&](bool replayed, Succession order) -> Repeat {
    return [=, this, &done](const Launches& launches) {
      const gpu::OwnedRecording recording = replayed ? record(launches) : gpu::OwnedRecording();
      const gpu::DrainOnExit drain(device_);
      // A recording's first replay also uploads it.
      for (int round = 0; round < (replayed ? 4 : 2); ++round) {
        replayed ? device_.replay(recording.get()) : launch_all(launches);
        device_.signal(done.get());
        if (order == Succession::kAwaited) device_.wait(done.get(), gpu::kDefaultTimeout);
      }
    };
  };
  const Notebook<BlockTimes> notes(device_, graph_.nodes.size() * kTimedBlocks);
  const Launches launches =
      Planner(card_, tuning_for(last_), graph_, weights_, workspace_, last_, notes.address(0)).plan();
  const Repeat repeat = repeat_as(plan_for(last_).recording.has_value(), succession);

  Timeline timeline{&graph_, describe(device_.properties())};
  for (const KernelLaunch& launch : launches) timeline.kernels.push_back({describe(device_, launch)});
  rehearse([&] {
    clock_kernels([&](const std::vector<size_t>& places) { return run_pass(card_, repeat, launches, notes, places); },
                  measure_handover(card_, repeat_as(true, Succession::kQueued)), timeline.kernels);
  });
  return timeline;
}

}  // namespace ridge::backends::cuda
