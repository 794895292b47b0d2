#pragma once

#include <vector>

#include "backends/check/check.h"

namespace ridge::backends::check {

void add_row_cases(std::vector<Case>& cases);
void add_small_cases(std::vector<Case>& cases);
void add_linear_cases(std::vector<Case>& cases, Size size);
void add_experts_cases(std::vector<Case>& cases, Size size);
void add_attention_cases(std::vector<Case>& cases, Size size);
void add_attention_variant_cases(std::vector<Case>& cases, Size size);
void add_delta_cases(std::vector<Case>& cases, Size size);
void add_sample_cases(std::vector<Case>& cases, Size size);
void add_transformer_cases(std::vector<Case>& cases);
void add_offload_cases(std::vector<Case>& cases, Size size);
void add_overlap_cases(std::vector<Case>& cases, Size size);

}  // namespace ridge::backends::check
