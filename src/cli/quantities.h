#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

// The values of numeric flags. Units may be in any letter case. Each function throws UsageError, naming `flag`.
namespace ridge::cli {

// Returns `value`.
int in_range(std::string_view flag, int value, int least, int most);

// "500MB", "16G", "1.5GiB" or a number of bytes. kB, MB, GB and TB are decimal; K, M, G, T and KiB to TiB are binary.
uint64_t parse_size(std::string_view flag, std::string_view text);

// A size as a data sheet gives it: more than 0, and with a unit. G is GB, and with `binary` both are GiB, as they are
// on a card's box.
double parse_bytes(std::string_view flag, std::string_view text, bool binary = false);

// The value of --shared: bytes, or with a unit, where KB is KiB.
uint32_t parse_shared_size(std::string_view text);

// "2TB/s", "600 GB/s".
double parse_bandwidth(std::string_view flag, std::string_view text);

// "70B", "1.5b", "135M", "7e9".
double parse_count(std::string_view flag, std::string_view text);

// "20us", "250ms", "30s", "5m", "1h30m" or a number of seconds.
double parse_seconds(std::string_view flag, std::string_view text);
std::chrono::milliseconds parse_duration(std::string_view flag, std::string_view text);

// Events a second, from "20", "20/s", "600/min" or "1000/h". More than 0.
double parse_rate(std::string_view flag, std::string_view text);

}  // namespace ridge::cli
