// atom and red. The operands are the results, the address, the values, and for a cas the replacement.
#include <algorithm>

#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/memory_modifiers.h"
#include "vgpu/execute/instructions/numbers.h"
#include "vgpu/execute/instructions/opcodes.h"
#include "vgpu/execute/warp.h"

namespace ridge::vgpu {
namespace {

enum Atomic : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kIncrement, kDecrement, kExchange, kCompareAndSwap };

template <class Half>
uint32_t combine_halves(uint32_t old, uint32_t value, uint8_t operation) {
  const auto half = [&](int shift) {
    const float a = Half::widen(old >> shift);
    const float b = Half::widen(value >> shift);
    return Half::narrow(operation == kAdd ? a + b : operation == kMin ? least(a, b) : greatest(a, b)) << shift;
  };
  return half(0) | half(16);
}

// Global memory's adder passes a NaN on untouched. In shared memory the sum is an ordinary addition.
double add_doubles(double old, double value, bool in_global) {
  if (!in_global) return or_first_nan(old + value, old, value);
  if (std::isnan(value)) return value;
  return std::isnan(old) ? old : or_first_nan(old + value);
}

uint64_t combine_floats(uint64_t old, uint64_t value, Form form) {
  const auto low = static_cast<uint32_t>(old);
  const auto low_value = static_cast<uint32_t>(value);
  switch (ptx::element_of(form.type)) {
    case Type::kF16:
      return combine_halves<F16>(low, low_value, form.mode);
    case Type::kBf16:
      return combine_halves<Bf16>(low, low_value, form.mode);
    case Type::kF64:
      return std::bit_cast<uint64_t>(add_doubles(std::bit_cast<double>(old), std::bit_cast<double>(value), form.flush));
    default: {
      const float sum = flushed(std::bit_cast<float>(low), form) + flushed(std::bit_cast<float>(low_value), form);
      return std::bit_cast<uint32_t>(canonical(flushed(sum, form)));
    }
  }
}

template <class T>
T combine(T old, T value, T replacement, Form form) {
  if (ptx::is_float(form.type)) return static_cast<T>(combine_floats(old, value, form));
  const T sign = ptx::is_signed(form.type) ? static_cast<T>(T{1} << (8 * sizeof(T) - 1)) : 0;
  switch (form.mode) {
    case kAdd:
      return old + value;
    case kMin:
      return (old ^ sign) < (value ^ sign) ? old : value;
    case kMax:
      return (old ^ sign) < (value ^ sign) ? value : old;
    case kAnd:
      return old & value;
    case kOr:
      return old | value;
    case kXor:
      return old ^ value;
    case kIncrement:
      return old >= value ? 0 : old + 1;
    case kDecrement:
      return old == 0 || old > value ? value : old - 1;
    case kExchange:
      return value;
    default:
      return old == value ? replacement : old;
  }
}

template <class T>
void atomic(Warp& warp, const Instruction& instruction, Mask lanes) {
  before_release(warp, instruction);
  Form form = instruction.form;
  const Operand* results = instruction.operands;
  const Operand* values = results + form.count + 1;
  const Operand& last = instruction.operands[instruction.operand_count - 1];
  const bool is_read = results[0].row != kSinkRow;
  Request request(instruction.space, Use::kAtomic, form.count * sizeof(T), lanes);
  request.set_addresses(warp, results[form.count], instruction.immediate);
  for (Span span; next_span(warp, instruction, request, span);) {
    // Global memory's adder flushes f32 subnormals; shared memory's keeps them.
    form.flush = span.space == Space::kGlobal;
    uint64_t sight = span.base;
    for (const int lane : EachLane(span.lanes)) {
      for (uint32_t i = 0; i < form.count; ++i) {
        T& target = reinterpret_cast<T*>(span.at(lane))[i];
        const auto value = static_cast<T>(warp.value(values[i], lane));
        const auto replacement = static_cast<T>(warp.value(last, lane));
        const std::atomic_ref<T> shared(target);
        T old = shared.load(std::memory_order_relaxed);
        if (span.space != Space::kGlobal) {
          target = combine(old, value, replacement, form);
        } else {
          while (!shared.compare_exchange_weak(old, combine(old, value, replacement, form))) continue;
        }
        warp.set_value(results[i], lane, old);
        sight = mix_hash(mix_hash(sight, span.offset[lane]), old);
      }
    }
    note_store(warp, instruction, span.lanes);
    if (is_read) warp.poll(instruction, sight, span.space == Space::kGlobal);
  }
  if (is_read || instruction.consistency.acquire) after_strong_read(warp);
}

// exch and cas of 16 bytes.
void wide_atomic(Warp& warp, const Instruction& instruction, Mask lanes) {
  using Words = std::array<uint32_t, 4>;
  before_release(warp, instruction);
  const auto words_of = [&](int index, int lane) {
    const Row* rows = warp.read(instruction.operands[index]);
    return Words{rows[0][lane], rows[1][lane], rows[2][lane], rows[3][lane]};
  };
  Request request(instruction.space, Use::kAtomic, sizeof(Words), lanes);
  request.set_addresses(warp, instruction.operands[1], instruction.immediate);
  const std::lock_guard lock(warp.launch().wide_atomics);
  for (Span span; next_span(warp, instruction, request, span);) {
    for (const int lane : EachLane(span.lanes)) {
      Words& target = *reinterpret_cast<Words*>(span.at(lane));
      const Words old = target;
      if (instruction.form.mode == kExchange || old == words_of(2, lane))
        target = words_of(instruction.operand_count - 1, lane);
      for (size_t row = 0; row < old.size(); ++row) warp.write(instruction.operands[0])[row][lane] = old[row];
      warp.poll(instruction, mix_hash(mix_hash(old[0], old[1]), mix_hash(old[2], old[3])),
                span.space == Space::kGlobal);
    }
  }
  after_strong_read(warp);
}

void decode_atomic(Decoder& decoder) {
  take_consistency(decoder);
  decoder.instruction().consistency.strong = true;
  decoder.accept("noftz");
  const bool has_policy = take_cache_hints(decoder);
  Form& form = decoder.form();
  form.mode = decoder.require({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  form.count = take_vector_width(decoder);
  decoder.instruction().consistency.compares = form.mode == kCompareAndSwap;
  form.type = decoder.type({Type::kB16, Type::kB32, Type::kB64, Type::kB128, Type::kU32, Type::kU64, Type::kS32,
                            Type::kS64, Type::kF16, Type::kF16x2, Type::kBf16, Type::kBf16x2, Type::kF32, Type::kF64});
  const uint32_t bytes = ptx::bytes_of(form.type);
  if (bytes * form.count > 16 || (ptx::is_float(form.type) && form.mode > (ptx::is_half(form.type) ? kMax : kAdd))) {
    decoder.unsupported();
  }
  decoder.use(bytes == 2 ? atomic<uint16_t> : bytes == 4 ? atomic<uint32_t> : atomic<uint64_t>, Pipe::kMemory);
  if (form.type == Type::kB128) {
    if (form.mode < kExchange) decoder.unsupported();
    decoder.instruction().run = wide_atomic;
  }
  if (decoder.name() == "atom") {
    decoder.write_vector(form.type, form.count);
  } else {
    for (uint32_t i = 0; i < form.count; ++i) decoder.add(decoder.result_of({}, form.type));
  }
  decoder.address(decoder.space());
  if (decoder.instruction().space == Space::kConstant) decoder.fail("constant memory is read-only");
  decoder.read_vector(form.type, form.count);
  if (form.mode == kCompareAndSwap) decoder.read(form.type);
  if (has_policy) decoder.source_of(decoder.take(), Type::kB64);
}

constexpr auto kAtomicOpcodes = std::to_array<Opcode>({{"atom", decode_atomic}, {"red", decode_atomic}});

}  // namespace

Opcodes atomic_opcodes() { return kAtomicOpcodes; }

}  // namespace ridge::vgpu
