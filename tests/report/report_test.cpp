#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/utf8.h"
#include "report/escape.h"
#include "report/numbers.h"
#include "report/page.h"
#include "report/trace.h"

namespace ridge::report {
namespace {

using Json = nlohmann::json;

std::vector<Json> events_of(const Trace& trace, std::string_view phase) {
  std::vector<Json> events = Json::parse(trace.json()).at("traceEvents");
  std::erase_if(events, [&](const Json& event) { return event.at("ph") != phase; });
  return events;
}

TEST(Numbers, AreShortAndRoundIntoTheNextUnit) {
  EXPECT_EQ(grouped(1234567), "1,234,567");
  EXPECT_EQ(counted(1, "block"), "1 block");
  EXPECT_EQ(counted(1024, "block"), "1,024 blocks");
  EXPECT_EQ(rounded(0.012345), "0.0123");
  EXPECT_EQ(rounded(-12345.6), "-12,346");
  EXPECT_EQ(rounded(NAN), "n/a");
  EXPECT_EQ(metric(999.7e9, "B/s"), "1 TB/s");
  EXPECT_EQ(metric(2.5e-6, "s"), "2.5 µs");
  EXPECT_EQ(metric(4000, "s"), "4,000 s");
  EXPECT_EQ(metric(0, "s"), "0 s");
  EXPECT_EQ(binary_bytes(48 << 10), "48 KiB");
  EXPECT_EQ(percent(0.125), "12.5%");
  EXPECT_EQ(percent(1e-5), "<0.1%");
}

TEST(Escape, AnyBytesMakeAJsonStringAndNoMarkup) {
  EXPECT_TRUE(rc::check([](const std::string& text) {
    RC_ASSERT(Json::parse(json_string(text)).get<std::string>() == utf8::sanitize(text));
    RC_ASSERT(escape_html(text).find_first_of("<>\"'") == std::string::npos);
  }));
}

TEST(Page, SetsBackquotesAsCode) {
  EXPECT_THAT(Page("", "").text("Try `a<b` or `c").html(), testing::HasSubstr("Try <code>a&lt;b</code> or `c</p>"));
}

TEST(Page, RefusesDataOfTheWrongShape) {
  EXPECT_THROW(Page("", "").table({{{"a"}}, {{"1", "2"}}}), Error);
  EXPECT_THROW(Page("", "").bars({.categories = {"a"}, .series = {{"s", {1, 2}}}}), Error);
}

TEST(Trace, WritesMicrosecondsAndNamesItsTracks) {
  Trace trace;
  EXPECT_THAT(events_of(trace, "M"), testing::IsEmpty());
  const Trace::Process process = trace.add_process("SM 0");
  trace.slice(trace.add_thread(process, "warp"), {"load", "memory", 1.5e-6, 2e-9}, {{"line", 7.0}, {"file", "a\"b"}});
  trace.counter(process, "DRAM", 1e-3, 2.5);
  EXPECT_THAT(events_of(trace, "X"), testing::ElementsAre(Json::parse(R"({"ph": "X", "ts": 1.5, "dur": 0.002, "pid": 1,
      "tid": 2, "name": "load", "cat": "memory", "args": {"line": 7, "file": "a\"b"}})")));
  EXPECT_THAT(events_of(trace, "C"),
              testing::ElementsAre(Json::parse(
                  R"({"ph": "C", "ts": 1000, "pid": 1, "tid": 1, "name": "DRAM", "args": {"value": 2.5}})")));
  EXPECT_THAT(events_of(trace, "M"),
              testing::Contains(Json::parse(
                  R"({"ph": "M", "ts": 0, "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "warp"}})")));
}

TEST(Trace, RefusesImpossibleTimes) {
  Trace trace;
  const Trace::Thread thread = trace.add_thread(trace.add_process("p"), "t");
  EXPECT_THROW(trace.slice(thread, {"", "", 2, -1}), Error);
  EXPECT_THROW(trace.slice(thread, {"", "", NAN, 1}), Error);
}

TEST(Trace, SlicesOfAThreadAlwaysNest) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint8_t, uint8_t>>& spans) {
    Trace trace;
    const Trace::Thread thread = trace.add_thread(trace.add_process("p"), "t");
    for (const auto& [start, length] : spans) trace.slice(thread, {"s", "", start * 1e-6, length * 1e-6});
    std::vector<std::pair<double, double>> slices;
    for (const Json& event : events_of(trace, "X")) slices.emplace_back(event.at("ts"), event.at("dur"));
    RC_ASSERT(slices.size() == spans.size());
    const auto crosses = [](auto a, auto b) {
      return a.first < b.first && b.first < a.first + a.second && a.first + a.second < b.first + b.second;
    };
    for (const auto& a : slices) RC_ASSERT(std::ranges::none_of(slices, [&](auto b) { return crosses(a, b); }));
  }));
}

}  // namespace
}  // namespace ridge::report
