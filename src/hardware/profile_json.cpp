// A profile's file. describe() lists the fields once, for both the writer and the reader.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_parsing.h"
#include "hardware/profile.h"

namespace ridge::hardware {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "ridge-profile";
constexpr int kMaxNesting = 16;
constexpr int kMaxKeys = 1024;  // in one object, where each is found by a search

// What 1 in the file stands for, and the values that the file may hold.
struct Unit {
  double scale;
  double least;
  double most;

  constexpr Unit or_zero() const { return {scale, 0, most}; }
};

constexpr Unit kGbPerS{1e9, 1e-9, 1e7};
constexpr Unit kTflops{1e12, 1e-12, 1e7};
constexpr Unit kMhz{1e6, 1e-3, 1e5};
constexpr Unit kMicroseconds{1e-6, 1e-4, 1e9};
constexpr Unit kCycles{1, 1e-2, 1e7};
constexpr Unit kAmount{1, 1, 1e18};
constexpr Unit between(double least, double most) { return {1, least, most}; }

class Writer {
 public:
  explicit Writer(Json& object) : object_(object = Json::object()) {}

  template <class T>
  void number(const char* key, T value, Unit unit) {
    object_[key] = std::is_integral_v<T> ? Json(value) : shortened(static_cast<double>(value) / unit.scale);
  }
  void text(const char* key, const std::string& value) { object_[key] = value; }
  void texts(const char* key, const std::vector<std::string>& values) { object_[key] = values; }

  void rates(const char* key, const RateByType& rates, Unit unit) {
    Json& object = object_[key] = Json::object();
    for (const NumberType type : kNumberTypes) {
      if (rates[type] > 0) object[std::string(number_type_name(type))] = shortened(rates[type] / unit.scale);
    }
  }
  void curve(const char* key, const Curve& curve, Unit unit) {
    Json& list = object_[key] = Json::array();
    for (const auto [x, y] : curve) list.push_back({std::llround(x), shortened(y / unit.scale)});
  }
  void facts(const char* key, const std::vector<Fact>& facts) {
    Json& object = object_[key] = Json::object();
    for (const Fact& fact : facts) object[fact.name] = fact.value;
  }

  template <class Describe>
  void object(const char* key, const Describe& describe) {
    Writer inner(object_[key]);
    describe(inner);
  }
  template <class T, class Describe>
  void list(const char* key, const std::vector<T>& items, const Describe& describe) {
    Json& list = object_[key] = Json::array();
    for (const T& item : items) {
      Writer inner(list.emplace_back());
      describe(inner, item);
    }
  }

 private:
  // Six digits are more than any measurement has. Whole numbers stay exact.
  static Json shortened(double value) {
    if (value == std::round(value)) return std::llround(value);
    const std::string digits = fmt::format("{:.6g}", value);
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  }

  Json& object_;
};

// A value of the file, which knows its place for the sake of errors.
class Reader {
 public:
  Reader(const Json& value, std::string_view file, std::string path = {})
      : value_(value), file_(file), path_(std::move(path)) {}

  template <class T>
  void number(const char* key, T& value, Unit unit) const {
    value = static_cast<T>(member(key).as_number(unit, std::is_integral_v<T>));
  }
  void text(const char* key, std::string& value) const { value = member(key).as_text(); }
  void texts(const char* key, std::vector<std::string>& values) const {
    for (const Reader& item : member(key).items()) values.push_back(item.as_text());
  }

  void rates(const char* key, RateByType& rates, Unit unit) const {
    const Reader object = member(key);
    for (const NumberType type : kNumberTypes) {
      const std::string name(number_type_name(type));
      if (object.as_object().contains(name)) rates[type] = object.member(name).as_number(unit);
    }
  }
  void curve(const char* key, Curve& curve, Unit unit) const {
    for (const Reader& item : member(key).items()) {
      const std::vector<Reader> pair = item.items();
      if (pair.size() != 2) item.refuse("a pair of numbers");
      curve.push_back({pair[0].as_number(kAmount.or_zero()), pair[1].as_number(unit)});
    }
  }
  void facts(const char* key, std::vector<Fact>& facts) const {
    const Reader object = member(key);
    for (const auto& item : object.as_object().items())
      facts.push_back({printable(item.key()), object.member(item.key()).as_text()});
  }

  template <class Describe>
  void object(const char* key, const Describe& describe) const {
    const Reader inner = member(key);
    describe(inner);
  }
  template <class T, class Describe>
  void list(const char* key, std::vector<T>& items, const Describe& describe) const {
    for (const Reader& item : member(key).items()) describe(item, items.emplace_back());
  }

  Reader member(const std::string& key) const {
    std::string path = path_.empty() ? key : path_ + "." + key;
    const auto found = as_object().find(key);
    if (found == value_.end()) throw InputError("{} is damaged: it has no `{}`. {}", file_, path, kRemedy);
    return {*found, file_, std::move(path)};
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    constexpr size_t kShown = 40;
    std::string shown = value_.dump(-1, ' ', true);
    if (shown.size() > kShown) shown = shown.substr(0, kShown) + "...";
    throw InputError("{} is damaged: `{}` is {}, and must be {}. {}", file_, path_, shown, wanted, kRemedy);
  }

 private:
  static constexpr std::string_view kRemedy = "`ridge probe -o FILE` writes a new profile";

  const Json& as_object() const {
    if (!value_.is_object()) refuse("an object");
    return value_;
  }
  // Text is printed, and must not steer a terminal.
  static std::string printable(std::string text) {
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    return text;
  }
  std::string as_text() const {
    if (!value_.is_string()) refuse("a string");
    return printable(value_.get<std::string>());
  }
  double as_number(Unit unit, bool whole = false) const {
    const double number = value_.is_number() ? value_.get<double>() : -1;
    if (number < unit.least || number > unit.most || (whole && number != std::round(number))) {
      refuse(fmt::format("a {}number from {} to {}", whole ? "whole " : "", unit.least, unit.most));
    }
    return number * unit.scale;
  }
  std::vector<Reader> items() const {
    if (!value_.is_array()) refuse("a list");
    std::vector<Reader> items;
    for (const Json& item : value_) items.emplace_back(item, file_, fmt::format("{}[{}]", path_, items.size()));
    return items;
  }

  const Json& value_;
  std::string_view file_;
  std::string path_;
};

void describe_card(auto& fields, auto& profile) {
  auto& card = profile.card;
  fields.number("compute_capability", card.compute_capability, between(75, 999));
  fields.number("sm_count", card.sm_count, between(1, 4096));
  fields.number("boost_mhz", card.clock_hz, kMhz);
  fields.number("memory_bytes", card.memory_bytes, between(1 << 20, 1e15));
  fields.number("bus_width_bits", profile.bus_width_bits, between(0, 1 << 20));
  fields.number("rated_gb_per_s", card.memory_bytes_per_s, kGbPerS);
  fields.number("l2_bytes", card.l2_bytes, between(1 << 16, 1e10));
  fields.number("warps_per_sm", card.sm.max_warps, between(32, 256));
  fields.number("blocks_per_sm", card.sm.max_blocks, between(1, 256));
  fields.number("shared_bytes_per_sm", card.sm.shared_bytes, between(64 << 10, 16 << 20));
  fields.number("shared_bytes_per_block", card.sm.shared_bytes_per_block, between(64 << 10, card.sm.shared_bytes));
}

void describe_figures(auto& fields, auto& figures, bool gpu) {
  fields.number("read_gb_per_s", figures.read_bytes_per_s, kGbPerS);
  fields.number("write_gb_per_s", figures.write_bytes_per_s, kGbPerS);
  fields.number("copy_gb_per_s", figures.copy_bytes_per_s, kGbPerS);
  fields.number("l2_gb_per_s", figures.l2_bytes_per_s, kGbPerS);
  if (gpu) fields.number("shared_gb_per_s", figures.shared_bytes_per_s, kGbPerS);
  fields.rates("peak_tflops", figures.peak_flops_per_s, kTflops);
  fields.number("matmul_tflops", figures.matmul_flops_per_s, kTflops);
  fields.number("clock_mhz", figures.clock_hz, kMhz);
  if (gpu) fields.number("tensor_clock_mhz", figures.tensor_clock_hz, kMhz);
  fields.object("latency_cycles", [&](auto& inner) {
    auto& cycles = figures.latency_cycles;
    if (gpu) inner.number("shared", cycles.shared, kCycles);
    inner.number("l1", cycles.l1, kCycles);
    inner.number("l2", cycles.l2, kCycles);
    if (!gpu) inner.number("l3", cycles.l3, kCycles.or_zero());
    inner.number("dram", cycles.dram, kCycles);
  });
  fields.object("overhead_us", [&](auto& inner) {
    auto& overhead = figures.overhead_s;
    inner.number("launch", overhead.launch, kMicroseconds);
    if (!gpu) return;
    inner.number("graph_kernel", overhead.graph_kernel, kMicroseconds);
    inner.number("dependent", overhead.dependent, kMicroseconds);
    inner.number("round_trip", overhead.round_trip, kMicroseconds);
    inner.number("read_ramp", overhead.read_ramp, kMicroseconds.or_zero());
  });
  if (!gpu) return;
  fields.object("host_link_gb_per_s", [&](auto& inner) {
    inner.number("pinned_upload", figures.host_link.pinned_upload, kGbPerS);
    inner.number("pinned_download", figures.host_link.pinned_download, kGbPerS);
    inner.number("pageable_upload", figures.host_link.pageable_upload, kGbPerS);
    inner.number("pageable_download", figures.host_link.pageable_download, kGbPerS);
  });
}

void describe_curves(auto& fields, auto& curves, bool gpu) {
  fields.curve("read", curves.read, kGbPerS);
  fields.curve("write", curves.write, kGbPerS);
  fields.curve("copy", curves.copy, kGbPerS);
  fields.curve("latency", curves.latency, kCycles);
  fields.curve("strided_read", curves.strided_read, kGbPerS);
  if (!gpu) return;
  fields.curve("cold_read", curves.cold_read, kGbPerS);
  fields.curve("shared_read", curves.shared_read, kGbPerS);
  fields.curve("shared_write", curves.shared_write, kGbPerS);
  fields.curve("shared_copy", curves.shared_copy, kGbPerS);
  fields.curve("bank_conflicts", curves.bank_conflicts, kCycles);
  fields.curve("pinned_upload", curves.pinned_upload, kGbPerS);
  fields.curve("pinned_download", curves.pinned_download, kGbPerS);
  fields.curve("pageable_upload", curves.pageable_upload, kGbPerS);
  fields.curve("pageable_download", curves.pageable_download, kGbPerS);
}

void describe_work(auto& fields, auto& work) {
  fields.number("rows", work.rows, between(1, 1 << 30));
  fields.number("flops", work.flops, kAmount);
  fields.number("bytes", work.bytes, kAmount);
  fields.number("time_us", work.seconds, kMicroseconds);
}

void describe_load(auto& fields, auto& load, const char* rate, Unit unit) {
  fields.number(rate, load.per_s, unit);
  fields.number("clock_mhz", load.clock_hz, kMhz.or_zero());
  fields.number("memory_clock_mhz", load.memory_clock_hz, kMhz.or_zero());
  fields.number("watts", load.watts, between(0, 1e5));
  fields.number("celsius", load.celsius, between(0, 1e3));
  fields.texts("throttle_reasons", load.throttle_reasons);
}

// `profile` is const for a Writer.
void describe(auto& fields, auto& profile) {
  const bool gpu = profile.is_gpu;
  fields.text("name", profile.card.name);
  fields.text("date", profile.date);
  fields.texts("warnings", profile.card.warnings);
  if (gpu) fields.object("card", [&](auto& inner) { describe_card(inner, profile); });
  if (!gpu) fields.number("memory_bytes", profile.card.memory_bytes, kAmount.or_zero());
  fields.facts("inventory", profile.inventory);
  describe_figures(fields, profile.card.figures, gpu);
  fields.rates("peak_clock_mhz", profile.peak_clock_hz, kMhz);
  fields.rates("formula_tflops", profile.formula_flops_per_s, kTflops);
  if (gpu) {
    fields.object("reading", [&](auto& inner) { describe_load(inner, profile.reading, "gb_per_s", kGbPerS); });
    fields.object("multiplying", [&](auto& inner) { describe_load(inner, profile.multiplying, "tflops", kTflops); });
  }
  fields.object("add", [&](auto& inner) { describe_work(inner, profile.add); });
  fields.object("matmul", [&](auto& inner) { describe_work(inner, profile.matmul); });
  fields.list("matmul_sweep", profile.matmul_sweep, [](auto& inner, auto& work) { describe_work(inner, work); });
  fields.object("curves", [&](auto& inner) { describe_curves(inner, profile.curves, gpu); });
}

std::string one_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// A line for each member of an object, but each list on one line.
std::string laid_out(const Json& value, const std::string& indent = "\n") {
  if (!value.is_object() || value.empty()) return one_line(value);
  std::string text;
  for (const auto& item : value.items()) {
    text += fmt::format("{}{}  {}: {}", text.empty() ? "{" : ",", indent, one_line(item.key()),
                        laid_out(item.value(), indent + "  "));
  }
  return text + indent + "}";
}

Json parse_json(std::string_view text, std::string_view name) {
  check_json_bounds(text, fmt::format("{} is not a profile: it", name), {.depth = kMaxNesting, .keys = kMaxKeys});
  return parse_ordered_json(text, fmt::format("{} is not a whole JSON file, as a profile is", name));
}

// The limits of an SM that no driver reports are those of its generation.
void complete_sm_limits(Card& card) {
  const SmLimits like = sm_limits(card.compute_capability < 80 ? 75 : card.compute_capability < 90 ? 80 : 90);
  card.sm.reserved_shared_bytes = like.reserved_shared_bytes;
  card.sm.shared_granule_bytes = like.shared_granule_bytes;
  card.sm.max_cluster_blocks = like.max_cluster_blocks;
}

}  // namespace

std::string profile_text(const Profile& profile) {
  Json json;
  Writer fields(json);
  json = {{"format", kFormat}, {"version", kProfileVersion}, {"device", profile.is_gpu ? "gpu" : "cpu"}};
  describe(fields, profile);
  RateByType ridge;  // for scripts: it follows from the rest, and is never read
  for (const NumberType type : kNumberTypes) ridge[type] = profile.card.figures.ridge_flop_per_byte(type);
  fields.rates("ridge_flop_per_byte", ridge, kAmount);
  return laid_out(json) + "\n";
}

Profile parse_profile(std::string_view text, std::string_view name) {
  const Json json = parse_json(text, name);
  if (!json.is_object() || json.value("format", Json()) != kFormat) {
    throw InputError("{} is not a profile: its `format` is not \"{}\". `ridge probe -o FILE` writes one", name,
                     kFormat);
  }
  const Reader fields(json, name);
  int version = 0;
  fields.number("version", version, between(1, 1e9));
  if (version > kProfileVersion) {
    throw InputError("{} has `version` {}, and this Ridge reads up to {}: update Ridge, or run `ridge probe` again",
                     name, version, kProfileVersion);
  }
  std::string device;
  fields.text("device", device);
  const bool is_gpu = equal_ignoring_case(device, "gpu");
  if (!is_gpu && !equal_ignoring_case(device, "cpu")) fields.member("device").refuse(R"("gpu" or "cpu")");

  Profile profile{.is_gpu = is_gpu, .card = {.id = std::string(name), .measured = true}};
  describe(fields, profile);
  for (const NumberType needed : {NumberType::kF32, NumberType::kInt8, profile.matmul_type()}) {
    fields.member("peak_tflops").member(std::string(number_type_name(needed)));
  }
  if (profile.is_gpu) complete_sm_limits(profile.card);
  return profile;
}

}  // namespace ridge::hardware
