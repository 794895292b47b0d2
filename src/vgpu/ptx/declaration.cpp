#include "vgpu/ptx/declaration.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/error.h"

namespace ridge::vgpu::ptx {
namespace {

constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 36;
constexpr uint64_t kMaxAlignment = 1 << 16;
constexpr size_t kMaxDimensions = 16;

uint32_t parse_alignment(Scanner& scanner) {
  const uint64_t alignment = scanner.count(kMaxAlignment, "an alignment");
  if (!std::has_single_bit(alignment)) scanner.fail("an alignment must be a power of two");
  return static_cast<uint32_t>(alignment);
}

// symbol, generic(symbol), and either plus an offset.
Relocation parse_address(Scanner& scanner) {
  Relocation relocation{.symbol = scanner.name()};
  if (relocation.symbol == "generic" && scanner.accept('(')) {
    relocation.symbol = scanner.name();
    scanner.expect(')');
  }
  if (scanner.peek() == '+' || scanner.peek() == '-') relocation.addend = scanner.integer();
  return relocation;
}

void parse_element(Scanner& scanner, Variable& variable, uint64_t offset) {
  const uint32_t bytes = bytes_of(variable.type);
  if (bytes > 8) scanner.fail("a .b128 variable cannot have an initialiser");
  const uint64_t size = std::max<uint64_t>(variable.initial.size(), offset + bytes);
  scanner.charge(size - variable.initial.size());
  variable.initial.resize(size);

  Relocation relocation;
  if (scanner.at_name()) {
    relocation = parse_address(scanner);
  } else {
    const Number number = scanner.number();
    if (!scanner.accept('(')) {
      const uint64_t bits = literal_bits(number, variable.type);
      for (uint32_t i = 0; i < bytes; ++i) variable.initial[offset + i] = static_cast<std::byte>(bits >> 8 * i);
      return;
    }
    // A mask picks one byte of an address, in a packed structure.
    relocation = parse_address(scanner);
    relocation.shift = std::countr_zero(number.bits) % 64;
    scanner.expect(')');
  }
  relocation.offset = offset;
  relocation.bytes = bytes;
  variable.relocations.push_back(relocation);
}

// `strides` holds the bytes of one item at this level of braces and at each level within. Returns where it ended.
uint64_t parse_initialiser(Scanner& scanner, Variable& variable, uint64_t offset, std::span<const uint64_t> strides) {
  if (!scanner.accept('{')) {
    parse_element(scanner, variable, offset);
    return offset + bytes_of(variable.type);
  }
  if (strides.empty()) scanner.fail("this initialiser has more braces than the variable has dimensions");
  if (scanner.accept('}')) return offset;
  do {
    const bool nested = scanner.peek() == '{';
    const uint64_t end = parse_initialiser(scanner, variable, offset, strides.subspan(1));
    offset = nested ? offset + strides[0] : end;
  } while (scanner.accept(','));
  scanner.expect('}');
  return offset;
}

}  // namespace

std::optional<Space> find_space(std::string_view directive) {
  if (directive == "global") return Space::kGlobal;
  if (directive == "shared") return Space::kShared;
  if (directive == "local") return Space::kLocal;
  if (directive == "const") return Space::kConstant;
  if (directive == "param") return Space::kParameter;
  return std::nullopt;
}

Variable parse_variable_type(Scanner& scanner, Space space) {
  Variable variable{.line = scanner.line(), .space = space};
  uint32_t width = 1;
  while (scanner.peek() == '.') {
    const std::string_view word = scanner.directive();
    if (word == "align") {
      // After .ptr it is the alignment of what is pointed to.
      const uint32_t alignment = parse_alignment(scanner);
      if (!variable.is_pointer) variable.alignment = alignment;
    } else if (word == "v2" || word == "v4") {
      width = word[1] - '0';
    } else if (word == "ptr") {
      variable.is_pointer = true;
    } else if (word == "attribute") {
      scanner.skip_past(')');
    } else if (bytes_of(find_type(word)) > 0) {
      variable.type = find_type(word);
    } else if (!variable.is_pointer || !find_space(word)) {
      scanner.fail_at(variable.line, fmt::format("variables of .{} are not supported", word));
    }
  }
  if (variable.type == Type::kNone) scanner.fail_expecting("a type");
  variable.bytes = uint64_t{bytes_of(variable.type)} * width;
  variable.alignment = std::max(variable.alignment, static_cast<uint32_t>(variable.bytes));
  return variable;
}

Variable parse_declarator(Scanner& scanner, Variable variable) {
  variable.name = scanner.name();
  std::vector<uint64_t> bounds;
  while (scanner.accept('[')) {
    if (bounds.size() == kMaxDimensions) {
      scanner.fail(fmt::format("this array has too many dimensions: the limit is {}", kMaxDimensions));
    }
    bounds.push_back(scanner.peek() == ']' ? 0 : scanner.count(kMaxVariableBytes, "an array's size"));
    scanner.expect(']');
  }
  if (variable.bytes > bytes_of(variable.type)) bounds.push_back(variable.bytes / bytes_of(variable.type));

  std::vector<uint64_t> strides(bounds.size());
  variable.bytes = bytes_of(variable.type);
  for (size_t i = bounds.size(); i-- > 0;) {
    strides[i] = variable.bytes;
    if (variable.bytes > 0 && bounds[i] > kMaxVariableBytes / variable.bytes) scanner.fail("this array is too large");
    variable.bytes *= bounds[i];
  }
  if (!scanner.accept('=')) return variable;

  if (variable.space != Space::kGlobal && variable.space != Space::kConstant) {
    scanner.fail("only .global and .const variables may have an initialiser");
  }
  const uint64_t end = std::max<uint64_t>(parse_initialiser(scanner, variable, 0, strides), variable.initial.size());
  if (variable.bytes == 0) variable.bytes = end;
  if (std::max<uint64_t>(end, variable.initial.size()) > variable.bytes) {
    scanner.fail_at(variable.line, fmt::format("the initialiser is larger than {}", variable.name));
  }
  return variable;
}

uint64_t literal_bits(Number number, Type type) {
  if (number.kind == Number::Kind::kInteger) {
    const auto value = static_cast<int64_t>(number.bits);
    if (type == Type::kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
    if (type == Type::kF64) return std::bit_cast<uint64_t>(static_cast<double>(value));
  } else if (number.kind == Number::Kind::kFloat64 && bits_of(type) == 32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(number.bits)));
  } else if (number.kind == Number::Kind::kFloat32 && type == Type::kF64) {
    return std::bit_cast<uint64_t>(static_cast<double>(std::bit_cast<float>(static_cast<uint32_t>(number.bits))));
  }
  return number.bits;
}

}  // namespace ridge::vgpu::ptx
