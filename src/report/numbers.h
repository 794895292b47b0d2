#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Numbers for people, as the charts write them.
namespace ridge::report {

// "1,234,567"
std::string grouped(uint64_t number);
// "1 block", "1,024 blocks"
std::string counted(uint64_t number, std::string_view noun);
// Three significant digits, but every digit before the point: "0.0123", "12.3", "12,345".
std::string rounded(double value);
// (1.5e12, "B/s") is "1.5 TB/s", and (2e-6, "s") is "2 µs". Seconds get no prefix above 1.
std::string metric(double value, std::string_view unit);
// 65536 is "64 KiB".
std::string binary_bytes(double bytes);
// 0.125 is "12.5%".
std::string percent(double fraction);

}  // namespace ridge::report
