// ld and st. A load's operands are its elements and then its address; a store's address comes first.
#include <cstring>

#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/memory_modifiers.h"
#include "vgpu/execute/instructions/opcodes.h"
#include "vgpu/execute/warp.h"

namespace ridge::vgpu {
namespace {

// An element is `kWords` of Word, which is signed where it must be extended. Form::mode is the element's bytes.
template <class Word>
uint32_t word_at(const std::byte* data) {
  Word word;
  std::memcpy(&word, data, sizeof(word));
  return static_cast<uint32_t>(word);
}

template <class Word>
Row gather(const std::byte* data, const Row& offsets) {
  Row row;
#pragma GCC unroll 4
  for (int i = 0; i < detail::kChunks; ++i) {
    const auto at = [&](int lane) { return word_at<Word>(data + offsets[8 * i + lane]); };
    detail::chunks(row)[i] = detail::Chunk{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
  }
  return row;
}

// The rows of a register beyond the element's extend it.
void extend(Row* rows, const Operand& operand, int words, Type type, Mask lanes) {
  const uint32_t fill = ptx::is_signed(type) ? ~0U : 0;
  const Row high = row_of([&](int lane) { return (0 - (rows[words - 1][lane] >> 31)) & fill; });
  for (int row = words; row < operand.rows; ++row) assign(rows[row], high, lanes);
}

[[gnu::cold, gnu::noinline]] void doubt_unwritten(Warp& warp, const Instruction& instruction, const Request& request,
                                                  const Span& span) {
  const uint32_t bytes = instruction.form.mode;
  for (uint32_t element = 0; element < instruction.form.count; ++element) {
    Mask unwritten = 0;
    for (const int lane : EachLane(span.unwritten)) {
      const uint8_t* state = span.state + span.offset[lane] + element * bytes;
      if (std::any_of(state, state + bytes, [](uint8_t s) { return (s & kUnwritten) != 0; }))
        unwritten |= kLaneBits[lane];
    }
    if (unwritten == 0) continue;
    const int lane = first_lane(unwritten);
    warp.doubts.add_unwritten(warp, instruction.operands[element], unwritten,
                              {FindingKind::kUnwrittenRead, &instruction, lane, request.low[lane] + element * bytes});
  }
}

[[gnu::noinline]] void poll_memory(Warp& warp, const Instruction& instruction, const Span& span) {
  uint64_t sight = span.base;
  for (const int lane : EachLane(span.lanes)) {
    sight = mix_hash(mix_hash(sight, span.offset[lane]), warp.value(instruction.operands[0], lane));
  }
  warp.poll(instruction, sight, span.space == Space::kGlobal);
  after_strong_read(warp);
}

template <class Word, int kWords>
void load(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t count = instruction.form.count;
  Request request(instruction.space, Use::kLoad, count * kWords * sizeof(Word), lanes);
  request.allow_unwritten = true;
  request.set_addresses(warp, instruction.operands[count], instruction.immediate);
  for (Span span; next_span(warp, instruction, request, span);) {
    const std::byte* data = span.data;
    for (const Operand& element : std::span(instruction.operands, count)) {
      Row* rows = warp.write(element);
      if constexpr (kWords == 2) {
        // In one piece, since another thread may be storing it.
        for (const int lane : EachLane(span.lanes)) {
          uint64_t value = 0;
          std::memcpy(&value, data + span.offset[lane], sizeof(value));
          warp.set_value(element, lane, value);
        }
        data += sizeof(uint64_t);
      } else {
        for (int word = 0; word < kWords; ++word, data += sizeof(Word)) {
          assign(rows[word], gather<Word>(data, span.offset), span.lanes);
        }
      }
      if (element.rows > kWords) extend(rows, element, kWords, instruction.form.type, span.lanes);
    }
    if (span.unwritten != 0) doubt_unwritten(warp, instruction, request, span);
    if (instruction.consistency.strong) poll_memory(warp, instruction, span);
  }
}

// A kernel's parameter, by name.
template <class Word, int kWords>
void load_parameter(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t count = instruction.form.count;
  const uint32_t bytes = count * kWords * sizeof(Word);
  const std::vector<std::byte>& parameters = warp.launch().parameters;
  const uint64_t offset =
      warp.value(instruction.operands[count], 0) + instruction.immediate - window_address(kParameterWindow);
  if (offset >= parameters.size() || offset + bytes > parameters.size() || (offset & (bytes - 1)) != 0) {
    return instruction.inner(warp, instruction, lanes);
  }
  const std::byte* data = parameters.data() + offset;
  for (const Operand& element : std::span(instruction.operands, count)) {
    Row* rows = warp.write(element);
    for (int word = 0; word < kWords; ++word, data += sizeof(Word))
      assign(rows[word], broadcast(word_at<Word>(data)), lanes);
    if (element.rows > kWords) extend(rows, element, kWords, instruction.form.type, lanes);
  }
}

// Writes each lane's elements at data + offsets[lane].
template <class Word, int kWords>
void scatter(const Warp& warp, const Instruction& instruction, Mask lanes, std::byte* data, const Row& offsets) {
  for (const Operand& element : std::span(instruction.operands + 1, instruction.form.count)) {
    const Row* rows = warp.read(element);
    const auto put = [&, data](int lane) {
      std::array<Word, kWords> words;
      for (int word = 0; word < kWords; ++word) words[word] = static_cast<Word>(rows[word][lane]);
      if constexpr (kWords == 2) {
        const uint64_t whole = uint64_t{words[1]} << 32 | words[0];
        std::memcpy(data + offsets[lane], &whole, sizeof(whole));
      } else {
        std::memcpy(data + offsets[lane], words.data(), sizeof(words));
      }
    };
    if (lanes == kAllLanes) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) put(lane);
    } else {
      for (const int lane : EachLane(lanes)) put(lane);
    }
    data += kWords * sizeof(Word);
  }
}

// A doubted value makes shared or local memory unwritten again, and must not reach global memory.
[[gnu::noinline]] void store_doubts(Warp& warp, const Instruction& instruction, const Span& span) {
  const uint32_t bytes = instruction.form.mode;
  for (uint32_t element = 0; element < instruction.form.count; ++element) {
    const Doubt doubt = warp.doubts.of(warp, instruction.operands[1 + element], span.lanes);
    if (doubt.lanes == 0 || doubt.matrix_group != 0) continue;
    if (span.state == nullptr) return warp.doubts.report(warp, instruction, doubt);
    for (const int lane : EachLane(doubt.lanes))
      std::memset(span.state + span.offset[lane] + element * bytes, kUnwritten, bytes);
  }
}

template <class Word, int kWords>
void store(Warp& warp, const Instruction& instruction, Mask lanes) {
  before_release(warp, instruction);
  Request request(instruction.space, Use::kStore, instruction.form.count * kWords * sizeof(Word), lanes);
  request.set_addresses(warp, instruction.operands[0], instruction.immediate);
  StoredValues values;
  if (warp.races() != nullptr) {
    scatter<Word, kWords>(warp, instruction, lanes, values.data(),
                          row_of([&](int lane) { return lane * request.bytes; }));
    request.values = &values;
  }
  for (Span span; next_span(warp, instruction, request, span);) {
    scatter<Word, kWords>(warp, instruction, span.lanes, span.data, span.offset);
    if (warp.doubts.watching()) store_doubts(warp, instruction, span);
    if (span.space != Space::kLocal) note_store(warp, instruction, span.lanes);
  }
}

struct Handlers {
  Handler load;
  Handler load_parameter;
  Handler store;
};

template <class Word, int kWords = 1>
Handlers handlers_for() {
  if constexpr (sizeof(Word) == 4 && kWords <= 2) {
    return {fastest<load<Word, kWords>>(), fastest<load_parameter<Word, kWords>>(), store<Word, kWords>};
  } else {
    return {load<Word, kWords>, load_parameter<Word, kWords>, store<std::make_unsigned_t<Word>, kWords>};
  }
}

Handlers take_element_type(Decoder& decoder) {
  Form& form = decoder.form();
  form.count = take_vector_width(decoder);
  form.type = decoder.type();
  form.mode = ptx::bytes_of(form.type);
  if (form.mode == 0 || form.mode * form.count > kMaxAccessBytes) decoder.unsupported();
  switch (form.mode) {
    case 1:
      return ptx::is_signed(form.type) ? handlers_for<int8_t>() : handlers_for<uint8_t>();
    case 2:
      return ptx::is_signed(form.type) ? handlers_for<int16_t>() : handlers_for<uint16_t>();
    case 4:
      return handlers_for<uint32_t>();
    case 8:
      return handlers_for<uint32_t, 2>();
    default:
      return handlers_for<uint32_t, 4>();
  }
}

void decode_ld(Decoder& decoder) {
  take_consistency(decoder);
  decoder.accept("nc");
  const bool has_policy = take_cache_hints(decoder);
  const Handlers handlers = take_element_type(decoder);
  decoder.write_vector(decoder.form().type, decoder.form().count, true);
  decoder.address(decoder.space());
  decoder.instruction().inner = handlers.load;
  const bool is_parameter = decoder.instruction().space == Space::kParameter && decoder.last_operand().constant;
  decoder.use(is_parameter ? handlers.load_parameter : handlers.load, is_parameter ? Pipe::kInteger : Pipe::kMemory);
  if (has_policy) decoder.source_of(decoder.take(), Type::kB64);
}

void decode_st(Decoder& decoder) {
  take_consistency(decoder);
  const bool has_policy = take_cache_hints(decoder);
  decoder.use(take_element_type(decoder).store, Pipe::kMemory);
  decoder.instruction().flow = Flow::kStore;
  decoder.address(decoder.space());
  if (decoder.instruction().space == Space::kConstant) decoder.fail("constant memory is read-only");
  decoder.read_vector(decoder.form().type, decoder.form().count, true);
  if (has_policy) decoder.source_of(decoder.take(), Type::kB64);
}

// A prefetch of any address is harmless.
void decode_prefetch(Decoder& decoder) {
  take_cache_hints(decoder);
  decoder.choose({"L1", "L2"});
  decoder.use(do_nothing, Pipe::kMemory);
  decoder.address(decoder.space());
  if (decoder.name() == "applypriority") decoder.take_integer(128, 128);
}

void decode_createpolicy(Decoder& decoder) {
  decoder.choose({"fractional", "range", "cvt"});
  decoder.choose({"global", "L2"});
  for (int i = 0; i < 2; ++i)
    decoder.choose({"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  decoder.use(do_nothing, Pipe::kInteger);
  decoder.write(decoder.type({Type::kB64}));
  while (decoder.operands_left() > 0) decoder.take();
}

void fence(Warp& warp, const Instruction& instruction, Mask /*lanes*/) { before_release(warp, instruction); }

void decode_fence(Decoder& decoder) {
  const bool is_proxy = decoder.accept("proxy");
  if (is_proxy) decoder.require({"async", "alias", "async::generic"});
  if (is_proxy) decoder.space();
  const bool is_narrow = is_proxy || decoder.accept("mbarrier_init");
  decoder.accept_prefix("sync_restrict::");
  decoder.accept("gl");
  const bool has_semantics = take_consistency(decoder);
  Consistency& consistency = decoder.instruction().consistency;
  consistency.release = !is_narrow && (consistency.release || !has_semantics);
  decoder.use(fence, Pipe::kSync);
}

constexpr auto kLoadStoreOpcodes = std::to_array<Opcode>({{"ld", decode_ld},
                                                          {"ldu", decode_ld},
                                                          {"st", decode_st},
                                                          {"prefetch", decode_prefetch},
                                                          {"prefetchu", decode_prefetch},
                                                          {"applypriority", decode_prefetch},
                                                          {"createpolicy", decode_createpolicy},
                                                          {"fence", decode_fence},
                                                          {"membar", decode_fence}});

}  // namespace

Opcodes load_store_opcodes() { return kLoadStoreOpcodes; }

}  // namespace ridge::vgpu
