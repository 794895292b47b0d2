#include "vgpu/ptx/body.h"

#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "vgpu/ptx/declaration.h"

namespace ridge::vgpu::ptx {
namespace {

using Kind = Operand::Kind;

constexpr uint32_t kMaxRegisters = 1 << 22;
constexpr uint64_t kBytesToDecodeRegister = 32;
constexpr size_t kMaxScopeDepth = 256;

class BodyParser {
 public:
  BodyParser(Scanner& scanner, const ModuleNames& names, Function& function, std::vector<Location>& locations)
      : scanner_(scanner), module_names_(names), function_(function), locations_(locations) {}

  void parse() {
    scanner_.expect('{');
    open_scope();
    for (uint32_t i = 0; i < function_.variables.size(); ++i) {
      declare(names_, function_.variables[i].name, {.kind = Kind::kVariable, .index = i});
    }
    while (!scopes_.empty()) {
      if (scanner_.accept('{')) {
        open_scope();
      } else if (scanner_.accept('}')) {
        close_scope();
      } else if (scanner_.peek() == '.') {
        parse_directive();
      } else if (!scanner_.accept(';')) {
        parse_statement();
      }
    }
  }

 private:
  struct Binding {
    Operand operand;
    size_t depth = 0;
  };
  using Names = std::unordered_map<std::string_view, Binding>;

  struct Shadowed {
    Names* names;
    std::string_view name;
    std::optional<Binding> outer;
  };
  // A name that may be a label further on.
  struct Reference {
    std::vector<Operand>* list;
    size_t index;
    int line;
  };
  struct Scope {
    std::vector<Shadowed> shadowed;
    std::vector<Reference> references;
  };

  void open_scope() {
    if (scopes_.size() == kMaxScopeDepth) scanner_.fail("braces are nested too deeply");
    scopes_.emplace_back();
  }

  void close_scope() {
    for (const Reference& reference : scopes_.back().references) {
      Operand& operand = (*reference.list)[reference.index];
      if (const auto found = labels_.find(operand.name);
          found != labels_.end() && found->second.depth == scopes_.size()) {
        operand = found->second.operand;
      } else if (scopes_.size() > 1) {
        scopes_[scopes_.size() - 2].references.push_back(reference);
      } else {
        scanner_.fail_at(reference.line, fmt::format("{} is not declared", operand.name));
      }
    }
    for (const Shadowed& entry : scopes_.back().shadowed) {
      if (entry.outer) {
        (*entry.names)[entry.name] = *entry.outer;
      } else {
        entry.names->erase(entry.name);
      }
    }
    scopes_.pop_back();
  }

  void declare(Names& names, std::string_view name, Operand operand) {
    operand.name = name;
    Binding& binding = names[name];
    if (binding.depth == scopes_.size()) scanner_.fail(fmt::format("{} is declared twice", name));
    scopes_.back().shadowed.push_back({&names, name, binding.depth > 0 ? std::optional(binding) : std::nullopt});
    binding = {operand, scopes_.size()};
  }

  void parse_directive() {
    const int line = scanner_.line();
    const std::string_view word = scanner_.directive();
    if (word == "loc") return parse_location();
    if (word == "pragma") {
      if (scanner_.peek() == '"' && scanner_.quoted() == "nounroll") no_unroll_ = true;
      return scanner_.skip_past(';');
    }
    if (word == "reg") return parse_registers();
    const std::optional<Space> space = find_space(word);
    if (!space) scanner_.fail_at(line, fmt::format("the directive .{} is not supported in a function", word));
    const Variable type = parse_variable_type(scanner_, *space);
    do {
      const auto index = static_cast<uint32_t>(function_.variables.size());
      function_.variables.push_back(parse_declarator(scanner_, type));
      declare(names_, function_.variables.back().name, {.kind = Kind::kVariable, .index = index});
    } while (scanner_.accept(','));
    scanner_.expect(';');
  }

  void parse_registers() {
    const Type type = find_type(scanner_.peek_directive());
    if (type == Type::kNone) scanner_.fail_expecting("the scalar type of a register");
    scanner_.directive();
    do {
      const std::string_view name = scanner_.name();
      Operand first{.kind = Kind::kRegister, .type = type, .index = function_.register_count, .count = 1};
      const bool is_range = scanner_.accept('<');
      if (is_range) {
        first.count = static_cast<uint32_t>(scanner_.count(kMaxRegisters, "the number of registers"));
        scanner_.expect('>');
      }
      declare(is_range ? ranges_ : names_, name, first);
      function_.register_count += first.count;
      if (function_.register_count > kMaxRegisters) scanner_.fail("this function declares too many registers");
      scanner_.charge(first.count * kBytesToDecodeRegister);
    } while (scanner_.accept(','));
    scanner_.expect(';');
  }

  std::array<int, 3> parse_position() {
    std::array<int, 3> position{};
    for (int& part : position) part = static_cast<int>(scanner_.count(INT32_MAX, "a source position"));
    return position;
  }

  void parse_location() {
    const std::array<int, 3> position = parse_position();
    Location location{.file = position[0], .line = position[1]};
    while (scanner_.accept(',')) {
      if (scanner_.name() == "inlined_at") {
        const std::array<int, 3> caller = parse_position();
        const auto [found, is_new] = latest_at_.try_emplace(caller, static_cast<int>(locations_.size()));
        if (is_new) locations_.push_back({.file = caller[0], .line = caller[1]});
        location.inlined_at = found->second;
      } else {
        scanner_.dotted_name();
        if (scanner_.peek() == '+') scanner_.integer();
      }
    }
    latest_at_[position] = static_cast<int>(locations_.size());
    // Line 0 marks code that belongs to no line; it stays with the line before.
    if (location.line != 0) location_ = static_cast<int>(locations_.size());
    locations_.push_back(location);
  }

  void parse_label(std::string_view name) {
    Operand label{.kind = Kind::kLabel, .index = static_cast<uint32_t>(function_.statements.size())};
    if (scanner_.accept_directive("callprototype") || scanner_.accept_directive("calltargets")) {
      label.kind = Kind::kPrototype;
      scanner_.skip_past(';');
    } else if (scanner_.accept_directive("branchtargets")) {
      label = parse_group(Kind::kLabelTable, ';');
    }
    declare(labels_, name, label);
  }

  void parse_statement() {
    Statement statement{.line = scanner_.line(), .location = location_, .guarded = scanner_.accept('@')};
    if (statement.guarded) append(function_.operands, parse_scalar());
    if (!scanner_.at_name()) scanner_.fail_expecting("an instruction or '}'");
    statement.opcode = scanner_.dotted_name();
    if (!statement.guarded && scanner_.accept(':')) return parse_label(statement.opcode);

    statement.first = static_cast<uint32_t>(function_.operands.size());
    if (scanner_.peek() != ';') {
      do {
        append(function_.operands, parse_operand(statement.opcode.starts_with("call")));
        ++statement.count;
      } while (scanner_.accept(','));
    }
    scanner_.expect(';');
    statement.no_unroll = std::exchange(no_unroll_, false);
    function_.statements.push_back(statement);
  }

  void append(std::vector<Operand>& list, const Operand& operand) {
    if (operand.kind == Kind::kLabel) scopes_.back().references.push_back({&list, list.size(), scanner_.line()});
    list.push_back(operand);
  }

  Operand begin_group(Kind kind) const {
    return {.kind = kind, .index = static_cast<uint32_t>(function_.items.size())};
  }

  void add_item(Operand& group, const Operand& item) {
    append(function_.items, item);
    ++group.count;
  }

  Operand parse_group(Kind kind, char closer) {
    Operand group = begin_group(kind);
    if (scanner_.accept(closer)) return group;
    do {
      add_item(group, parse_scalar());
    } while (scanner_.accept(','));
    scanner_.expect(closer);
    return group;
  }

  Operand parse_address() {
    Operand address = begin_group(Kind::kAddress);
    add_item(address, parse_scalar());
    if (scanner_.peek() == '+' || scanner_.peek() == '-') address.value = scanner_.integer();
    // Textures, surfaces and tensor maps have coordinates here. Their opcodes are refused by name later.
    if (scanner_.peek() == ',') {
      scanner_.skip_past(']');
      return {};
    }
    scanner_.expect(']');
    return address;
  }

  Operand parse_operand(bool in_call) {
    if (scanner_.accept('[')) return parse_address();
    if (in_call && scanner_.accept('(')) return parse_group(Kind::kList, ')');
    const Operand first = scanner_.accept('{') ? parse_group(Kind::kVector, '}') : parse_scalar();
    if (!scanner_.accept('|')) return first;
    Operand pair = begin_group(Kind::kPair);
    add_item(pair, first);
    add_item(pair, parse_scalar());
    return pair;
  }

  Operand parse_scalar() {
    const bool negated = scanner_.accept('!');
    Operand operand;
    if (scanner_.at_name()) {
      operand = look_up(scanner_.dotted_name());
      const bool is_variable = operand.kind == Kind::kVariable || operand.kind == Kind::kModuleVariable;
      if (is_variable && (scanner_.peek() == '+' || scanner_.peek() == '-')) operand.value = scanner_.integer();
    } else {
      const Number number = scanner_.number();
      constexpr std::array kKinds = {Kind::kInteger, Kind::kFloat32, Kind::kFloat64};
      operand = {.kind = kKinds[static_cast<size_t>(number.kind)], .value = static_cast<int64_t>(number.bits)};
    }
    operand.negated = negated;
    return operand;
  }

  std::optional<Binding> find_in_ranges(std::string_view name) const {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    uint32_t number = 0;
    if (std::from_chars(name.data() + digits, name.data() + name.size(), number).ec != std::errc()) return {};
    const auto range = ranges_.find(name.substr(0, digits));
    if (range == ranges_.end() || number >= range->second.operand.count) return {};
    Binding binding = range->second;
    binding.operand.index += number;
    binding.operand.name = name;
    return binding;
  }

  Operand look_up(std::string_view name) const {
    const std::optional<Binding> numbered = find_in_ranges(name);
    if (numbered && numbered->depth == scopes_.size()) return numbered->operand;
    if (const auto found = names_.find(name); found != names_.end()) {
      if (!numbered || found->second.depth > numbered->depth) return found->second.operand;
    }
    if (numbered) return numbered->operand;
    if (const auto found = module_names_.find(name); found != module_names_.end()) return found->second;
    if (name == "_") return {.kind = Kind::kSink, .name = name};
    if (name == "WARP_SZ") return {.kind = Kind::kInteger, .value = 32};
    return {.kind = name[0] == '%' ? Kind::kSpecial : Kind::kLabel, .name = name};
  }

  Scanner& scanner_;
  const ModuleNames& module_names_;
  Function& function_;
  std::vector<Location>& locations_;
  Names names_;
  Names ranges_;  // %r<10> under "%r"
  Names labels_;
  std::vector<Scope> scopes_;
  std::map<std::array<int, 3>, int> latest_at_;  // the last location given for a file, line and column
  int location_ = -1;
  bool no_unroll_ = false;  // for the next statement
};

}  // namespace

void parse_body(Scanner& scanner, const ModuleNames& names, Function& function, std::vector<Location>& locations) {
  BodyParser(scanner, names, function, locations).parse();
}

}  // namespace ridge::vgpu::ptx
