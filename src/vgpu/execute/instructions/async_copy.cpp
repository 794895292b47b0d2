// cp.async and cp.async.bulk. The bytes move at once, but the destination stays in flight, and touching it is a
// finding, until the copy is waited for. Unwritten bytes stay unwritten in the copy. The operands are the destination,
// the source, a size, and for a bulk copy to shared memory its mbarrier.
#include <cstring>

#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/async_groups.h"
#include "vgpu/execute/instructions/mbarrier.h"
#include "vgpu/execute/instructions/memory_modifiers.h"
#include "vgpu/execute/instructions/opcodes.h"

namespace ridge::vgpu {
namespace {

constexpr uint32_t kBulkAlignment = 16;

// Copies one lane's bytes, with their states, to shared memory.
void copy_in(const Warp& warp, const Span& to, const Span& from, int lane, uint32_t bytes) {
  std::memmove(to.at(lane), from.at(lane), bytes);
  uint8_t* state = to.state + to.offset[lane];
  if (from.state != nullptr) {
    for (uint32_t i = 0; i < bytes; ++i) state[i] = from.state[from.offset[lane] + i] | kInFlight;
    return;
  }
  const uint64_t offset = from.address(lane) - from.buffer->address();
  if (warp.launch().sampled || from.buffer->wholly_written() || from.buffer->written(offset, bytes)) return;
  for (uint32_t i = 0; i < bytes; ++i) state[i] |= from.buffer->written(offset + i, 1) ? 0 : kUnwritten;
}

// The immediate is the bytes that each lane fills; those past its source's size are zero.
void copy_async(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto bytes = static_cast<uint32_t>(instruction.immediate);
  const Operand& size_operand = instruction.operands[2];
  Row sizes = *warp.read(size_operand);
  if (size_operand.predicate) {
    sizes = broadcast(bytes);
    assign(sizes, Row{}, warp.predicate(size_operand));
  }
  if (const Mask oversized = lanes & lanes_where([&](int lane) { return sizes[lane] > bytes; })) {
    warp.report_fatal({FindingKind::kTrap, &instruction, first_lane(oversized)},
                      "the source's size is {}, in a copy of {} bytes", sizes[first_lane(oversized)], bytes);
  }
  Request destination(Space::kShared, Use::kCopyTo, bytes, lanes);
  destination.set_addresses(warp, instruction.operands[0]);
  for (Span to; next_span(warp, instruction, destination, to);) {
    for (const int lane : EachLane(to.lanes)) {
      std::memset(to.state + to.offset[lane], kInFlight, bytes);
      if (sizes[lane] < bytes) std::memset(to.at(lane), 0, bytes);
    }
    add_to_group(warp.copies, instruction, destination, to);
    for (Mask rest = to.lanes & lanes_where([&](int lane) { return sizes[lane] != 0; }); rest != 0;) {
      const uint32_t size = sizes[first_lane(rest)];
      Request source(Space::kGlobal, Use::kCopyFrom, size,
                     rest & lanes_where([&](int lane) { return sizes[lane] == size; }));
      rest &= ~source.lanes;
      source.alignment = bytes;
      source.set_addresses(warp, instruction.operands[1]);
      for (Span from; next_span(warp, instruction, source, from);) {
        for (const int lane : EachLane(from.lanes)) copy_in(warp, to, from, lane, size);
      }
    }
  }
}

// Hands the lanes' pending copies to an mbarrier. Form::mode is 1 for .noinc.
void arrive_after_copies(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Operand& base = instruction.operands[0];
  while (lanes != 0) {
    const int first = first_lane(lanes);
    const Mask same = lanes & lanes_where([&](int lane) { return warp.value(base, lane) == warp.value(base, first); });
    lanes &= ~same;
    std::optional<Mbarrier> barrier = Mbarrier::at(warp, instruction, base, instruction.immediate, first);
    if (!barrier) continue;
    for (AsyncAccess& copy : warp.copies.pending) {
      for (const int lane : EachLane(copy.span.lanes & same)) {
        barrier->extras().landings.push_back(
            {copy.span.block, static_cast<uint32_t>(copy.span.address(lane)), copy.bytes});
      }
      copy.span.lanes &= ~same;
    }
    std::erase_if(warp.copies.pending, [](const AsyncAccess& copy) { return copy.span.lanes == 0; });
    for (int i = 0; instruction.form.mode == 0 && i < std::popcount(same); ++i) barrier->expect_arrival();
    barrier->extras().landing_arrivals += std::popcount(same);
    barrier->release();
  }
}

struct BulkCopy {
  Span to;
  Span from;
  uint32_t bytes = 0;
};

bool locate_bulk(Warp& warp, const Instruction& instruction, int lane, Space to, Space from, BulkCopy& copy) {
  copy.bytes = (*warp.read(instruction.operands[2]))[lane];
  if (copy.bytes % kBulkAlignment != 0) {
    warp.report_fatal({FindingKind::kMisaligned, &instruction, lane}, "a bulk copy of {} bytes is no multiple of 16",
                      copy.bytes);
  }
  const auto locate = [&](Space space, Use use, const Operand& address, Span& span) {
    Request request(space, use, copy.bytes, kLaneBits[lane]);
    request.alignment = kBulkAlignment;
    request.set_addresses(warp, address);
    if (!next_span(warp, instruction, request, span)) return false;
    if (to == Space::kGlobal && space == Space::kShared) add_to_group(warp.bulk_stores, instruction, request, span);
    return true;
  };
  return copy.bytes != 0 && locate(from, Use::kCopyFrom, instruction.operands[1], copy.from) &&
         locate(to, Use::kCopyTo, instruction.operands[0], copy.to);
}

template <Space kSource>
void copy_bulk_in(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (const int lane : EachLane(lanes)) {
    std::optional<Mbarrier> barrier = Mbarrier::at(warp, instruction, instruction.operands[3], 0, lane);
    if (!barrier) continue;
    BulkCopy copy;
    if (locate_bulk(warp, instruction, lane, Space::kShared, kSource, copy)) {
      if (kSource == Space::kGlobal) std::memset(copy.to.state + copy.to.offset[lane], kInFlight, copy.bytes);
      copy_in(warp, copy.to, copy.from, lane, copy.bytes);
      barrier->extras().landings.push_back({copy.to.block, static_cast<uint32_t>(copy.to.address(lane)), copy.bytes});
    }
    barrier->extras().landing_bytes += copy.bytes;
    barrier->release();
  }
}

void copy_bulk_out(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (const int lane : EachLane(lanes)) {
    if (BulkCopy copy; locate_bulk(warp, instruction, lane, Space::kGlobal, Space::kShared, copy)) {
      std::memcpy(copy.to.at(lane), copy.from.at(lane), copy.bytes);
    }
  }
}

void prefetch_bulk(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (const int lane : EachLane(lanes)) {
    const uint64_t address = warp.value(instruction.operands[0], lane);
    const uint32_t bytes = (*warp.read(instruction.operands[1]))[lane];
    if ((address | bytes) % kBulkAlignment == 0) continue;
    warp.report({FindingKind::kMisaligned, &instruction, lane, address},
                "a bulk prefetch of {} bytes must have an address and a size that are multiples of 16", bytes);
  }
}

template <AsyncGroups Warp::* kGroups>
void commit(Warp& warp, const Instruction& /*instruction*/, Mask lanes) {
  commit_group(warp.*kGroups, lanes);
}

template <AsyncGroups Warp::* kGroups>
void wait(Warp& warp, const Instruction& instruction, Mask lanes) {
  wait_for_groups(warp, warp.*kGroups, lanes, static_cast<uint32_t>(instruction.immediate));
}

void wait_all(Warp& warp, const Instruction& /*instruction*/, Mask lanes) {
  commit_group(warp.copies, lanes);
  wait_for_groups(warp, warp.copies, lanes, 0);
}

template <AsyncGroups Warp::* kGroups>
bool decode_group(Decoder& decoder) {
  const int verb = decoder.choose({"commit_group", "wait_group"});
  if (verb < 0) return false;
  decoder.use(verb == 0 ? commit<kGroups> : wait<kGroups>, Pipe::kSync);
  decoder.accept("read");
  if (verb == 1) decoder.instruction().immediate = decoder.take_integer(0, INT32_MAX);
  return true;
}

void decode_bulk(Decoder& decoder) {
  if (decode_group<&Warp::bulk_stores>(decoder)) return;
  if (decoder.choose({"tensor", "multicast::cluster"}) >= 0) decoder.unsupported();
  const bool has_policy = take_cache_hints(decoder);
  const bool prefetches = decoder.accept("prefetch") && decoder.require({"L2"}) == 0;
  const bool to_global = !prefetches && decoder.require({"bulk_group", "mbarrier::complete_tx::bytes"}) == 0;
  const bool has_global = decoder.accept("global");
  for (int i = has_global ? 1 : 0; i < 2 && !prefetches; ++i) decoder.require({"shared::cta", "shared::cluster"});
  decoder.use(prefetches   ? prefetch_bulk
              : to_global  ? copy_bulk_out
              : has_global ? copy_bulk_in<Space::kGlobal>
                           : copy_bulk_in<Space::kShared>,
              Pipe::kMemory);
  decoder.whole_address();
  if (!prefetches) decoder.whole_address();
  decoder.read(Type::kU32);
  if (!prefetches && !to_global) decoder.whole_address();
  decoder.instruction().space = Space::kShared;
  if (has_policy) decoder.source_of(decoder.take(), Type::kB64);
}

void decode_cp(Decoder& decoder) {
  if (decoder.choose({"async", "reduce"}) != 0) decoder.unsupported();
  if (decoder.accept("bulk")) return decode_bulk(decoder);
  if (decode_group<&Warp::copies>(decoder)) return;
  if (decoder.accept("wait_all")) return decoder.use(wait_all, Pipe::kSync);
  if (decoder.accept("mbarrier")) {
    decoder.require({"arrive"});
    decoder.form().mode = decoder.accept("noinc") ? 1 : 0;
    decoder.type({Type::kB64});
    decoder.use(arrive_after_copies, Pipe::kSync);
    return decoder.address(decoder.space());
  }
  decoder.require({"shared", "shared::cta"});
  decoder.require({"global"});
  const bool has_policy = take_cache_hints(decoder);
  decoder.use(copy_async, Pipe::kMemory);
  decoder.whole_address();
  decoder.whole_address();
  const int64_t bytes = decoder.take_integer(4, 16);
  if (!std::has_single_bit(static_cast<uint64_t>(bytes))) decoder.fail("the size must be 4, 8 or 16");
  decoder.instruction().immediate = bytes;
  if (decoder.operands_left() > (has_policy ? 1U : 0U)) {
    decoder.read(decoder.peek().type == Type::kPred ? Type::kPred : Type::kU32);
  } else {
    decoder.add(decoder.linker().constant(bytes));
  }
  if (has_policy) decoder.source_of(decoder.take(), Type::kB64);
}

constexpr auto kAsyncCopyOpcodes = std::to_array<Opcode>({{"cp", decode_cp}});

}  // namespace

Opcodes async_copy_opcodes() { return kAsyncCopyOpcodes; }

}  // namespace ridge::vgpu
