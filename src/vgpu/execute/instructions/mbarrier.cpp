#include "vgpu/execute/instructions/mbarrier.h"

#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/instructions/elementwise.h"
#include "vgpu/execute/instructions/memory_modifiers.h"

namespace ridge::vgpu {

std::optional<Mbarrier> Mbarrier::at(Warp& warp, const Instruction& instruction, const Operand& base, int64_t offset,
                                     int lane, Use use) {
  Request request(instruction.space, use, sizeof(uint64_t), kLaneBits[lane]);
  request.counted = false;
  request.is_mbarrier = true;
  request.allow_unwritten = true;
  request.set_addresses(warp, base, offset);
  Span span;
  if (!next_span(warp, instruction, request, span)) return std::nullopt;
  const Site site{FindingKind::kTrap, &instruction, lane, request.low[lane]};
  if (span.space != Space::kShared) warp.report_fatal(site, "an mbarrier must be in shared memory");
  if (span.unwritten != 0) {
    warp.report_fatal({FindingKind::kUnwrittenRead, &instruction, lane, site.address},
                      "the mbarrier has not been initialised");
  }
  MbarrierExtras& extras = span.block->mbarriers[static_cast<uint32_t>(span.address(lane))];
  return Mbarrier(warp, site, reinterpret_cast<uint64_t*>(span.at(lane)), extras);
}

Mbarrier::Fields Mbarrier::load() const {
  const uint64_t state = *word_;
  return {static_cast<int64_t>(state & kMaxCount), pending_of(state), static_cast<int64_t>(state << 1) >> 41,
          phase_of(state)};
}

void Mbarrier::store(Fields fields) {
  if (fields.pending < 0 || fields.expected < 0) {
    warp_->report_fatal(site_, "the mbarrier gets more arrivals than the {} that a phase expects", load().expected);
  }
  if (fields.pending > kMaxCount || std::abs(fields.bytes) > kMaxCount) {
    warp_->report_fatal(site_, "the mbarrier's count of arrivals or bytes passes {}", kMaxCount);
  }
  if (fields.pending == 0 && fields.bytes == 0) {
    fields.phase ^= 1;
    ++extras_->phase;
    fields.pending = fields.expected;
    extras_->completed.join(extras_->arriving);
  }
  *word_ = uint64_t{fields.phase} << 63 | static_cast<uint64_t>(fields.bytes) << 41 >> 1 |
           static_cast<uint64_t>(fields.pending) << 20 | static_cast<uint64_t>(fields.expected);
}

void Mbarrier::initialise(uint32_t arrivals) {
  if (arrivals == 0) warp_->report_fatal(site_, "an mbarrier must expect at least one arrival");
  *extras_ = {.phase = extras_->phase + 1};
  store({.expected = arrivals, .pending = arrivals});
}

uint64_t Mbarrier::arrive(uint32_t count, bool drop) {
  const uint64_t before = *word_;
  Fields fields = load();
  fields.pending -= count;
  if (drop) fields.expected -= count;
  store(fields);
  return before;
}

void Mbarrier::expect_arrival() {
  Fields fields = load();
  ++fields.pending;
  store(fields);
}

void Mbarrier::expect_bytes(int64_t bytes) {
  Fields fields = load();
  fields.bytes += bytes;
  store(fields);
}

void Mbarrier::land() {
  for (const MbarrierExtras::Landing& landing : extras_->landings) {
    land_bytes(landing.block->shared.state.data() + landing.address, landing.bytes);
  }
  extras_->landings.clear();
  if (extras_->landing_bytes != 0) expect_bytes(-int64_t{std::exchange(extras_->landing_bytes, 0)});
  for (; extras_->landing_arrivals > 0; --extras_->landing_arrivals) arrive(1);
}

void Mbarrier::announce(uint32_t phase) const {
  if (warp_->launch().options.events == nullptr) return;
  const auto* own = reinterpret_cast<const std::byte*>(word_);
  const auto offset = static_cast<uint32_t>(site_.address.value_or(0)) & kSharedOffsetMask;
  if (own == warp_->block().shared.data.data() + offset) warp_->worker().phase_events.push_back({offset, phase});
}

void Mbarrier::release() const {
  announce(extras_->phase);
  if (RaceDetector* races = warp_->races()) races->ordering().release(*warp_, extras_->arriving);
}

namespace {

// The operands are a result, the barrier's address, and a count or a state.
template <class Visit>
void for_each_mbarrier(Warp& warp, const Instruction& instruction, Mask lanes, Use use, Visit visit) {
  const Operand& base = instruction.operands[1];
  while (lanes != 0) {
    const uint64_t address = warp.value(base, first_lane(lanes));
    Mask same = 0;
    for (const int lane : EachLane(lanes)) same |= warp.value(base, lane) == address ? kLaneBits[lane] : 0;
    lanes &= ~same;
    if (auto barrier = Mbarrier::at(warp, instruction, base, instruction.immediate, first_lane(same), use))
      visit(*barrier, same);
  }
}

uint32_t count_of(const Warp& warp, const Instruction& instruction, int lane) {
  return (*warp.read(instruction.operands[2]))[lane];
}

void initialise(Warp& warp, const Instruction& instruction, Mask lanes) {
  for_each_mbarrier(warp, instruction, lanes, Use::kStore, [&](Mbarrier& barrier, Mask same) {
    barrier.initialise(count_of(warp, instruction, first_lane(same)));
  });
}

void invalidate(Warp& warp, const Instruction& instruction, Mask lanes) {
  for_each_mbarrier(warp, instruction, lanes, Use::kAtomic, [](Mbarrier& barrier, Mask) { barrier.land(); });
}

// In Form::mode.
enum Change : uint8_t { kArrives = 1, kExpectsBytes = 2, kCompletesBytes = 4, kDrops = 8 };

void change(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint8_t mode = instruction.form.mode;
  for_each_mbarrier(warp, instruction, lanes, Use::kAtomic, [&](Mbarrier& barrier, Mask same) {
    // Work that nobody waited for must end its phase before the next one can begin.
    if (Mbarrier::pending_of(barrier.state()) == 0) barrier.land();
    if ((mode & kArrives) != 0) barrier.release();
    for (const int lane : EachLane(same)) {
      const uint32_t count = count_of(warp, instruction, lane);
      if ((mode & kExpectsBytes) != 0) barrier.expect_bytes(count);
      if ((mode & kCompletesBytes) != 0) barrier.expect_bytes(-int64_t{count});
      if ((mode & kArrives) == 0) continue;
      warp.set_value(instruction.operands[0], lane,
                     barrier.arrive((mode & kExpectsBytes) != 0 ? 1 : count, (mode & kDrops) != 0));
    }
  });
}

// Form::mode is 1 if the phase is given by its parity, and 0 if by a state.
void test(Warp& warp, const Instruction& instruction, Mask lanes) {
  for_each_mbarrier(warp, instruction, lanes, Use::kAtomic, [&](Mbarrier& barrier, Mask same) {
    const auto lanes_past = [&] {
      Mask past = 0;
      for (const int lane : EachLane(same)) {
        const uint64_t phase = warp.value(instruction.operands[2], lane);
        if ((instruction.form.mode != 0 ? phase & 1 : Mbarrier::phase_of(phase)) != barrier.parity())
          past |= kLaneBits[lane];
      }
      return past;
    };
    Mask past = lanes_past();
    if (past != same) {
      barrier.land();
      past |= lanes_past();
    }
    warp.set_predicate(instruction.operands[0], past, same);
    if (past != 0) {
      warp.order.known.join(barrier.extras().completed);
      barrier.announce(barrier.extras().phase - 1);
    }
    if (past != same) warp.poll(instruction, barrier.state(), false);
  });
}

void decode_mbarrier(Decoder& decoder) {
  enum Verb : uint8_t { kInit, kInval, kExpect, kComplete, kArrive, kArriveDrop, kTest, kTry, kPendingCount };
  const int verb = decoder.require(
      {"init", "inval", "expect_tx", "complete_tx", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count"});
  decoder.type({Type::kB64});
  if (verb == kPendingCount)
    return elementwise(decoder, each_lane([](uint64_t state) { return Mbarrier::pending_of(state); }));
  take_consistency(decoder);
  const bool tests = verb >= kTest;
  const bool arrives = verb == kArrive || verb == kArriveDrop;
  uint8_t& mode = decoder.form().mode;
  if (tests) {
    mode = decoder.accept("parity") ? 1 : 0;
  } else {
    if (arrives) decoder.accept("noComplete");
    mode = (arrives ? kArrives : 0) | (verb == kArriveDrop ? kDrops : 0) | (verb == kComplete ? kCompletesBytes : 0) |
           (verb == kExpect || (arrives && decoder.accept("expect_tx")) ? kExpectsBytes : 0);
  }
  decoder.use(tests ? test : verb == kInit ? initialise : verb == kInval ? invalidate : change, Pipe::kSync);
  decoder.add(decoder.result_of(tests || arrives ? decoder.take() : ptx::Operand{}, tests ? Type::kPred : Type::kB64));
  decoder.address(decoder.space());
  if (verb == kInval || (arrives && decoder.operands_left() == 0)) return decoder.add(decoder.linker().constant(1));
  decoder.read(tests && mode == 0 ? Type::kB64 : Type::kU32);
  if (verb == kTry && decoder.operands_left() > 0) decoder.read(Type::kU32);
}

constexpr auto kMbarrierOpcodes = std::to_array<Opcode>({{"mbarrier", decode_mbarrier}});

}  // namespace

Opcodes mbarrier_opcodes() { return kMbarrierOpcodes; }

}  // namespace ridge::vgpu
