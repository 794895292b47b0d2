#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "format/hugging_face/translation.h"

// What families do to tensors that GGUF lays out in another way.
namespace ridge::format {

// Puts the results in place of each tensor whose name ends so.
void replace_each(const Translation& t, std::string_view ending,
                  const std::function<std::vector<Tensor>(const Tensor&)>& replacement);

// Changes each value of the small tensors whose names end so, which become f32.
void change_values(const Translation& t, std::string_view ending, const std::function<float(float)>& change);

// The tensor's name with another ending.
std::string with_ending(const Tensor& tensor, std::string_view old_ending, std::string_view ending);

// Throws InputError unless the tensor has so many dimensions, of which number `axis` is a multiple of `divisor`.
void require_shape(const Tensor& tensor, size_t dimensions, size_t axis = 0, int64_t divisor = 1);

// Views the experts' gate and up matrices apart, where each expert has them as one.
void split_experts(const Translation& t);

// Takes the experts that gpt-oss keeps as NAME_blocks and NAME_scales from `raw`, and adds them as the MXFP4 tensor
// NAME.all, or where the rows of gate and up alternate, as NAME.even and NAME.odd.
void convert_mxfp4(const Translation& t, std::vector<RawTensor>& raw);

// Makes Qwen3.5's multi-token prediction head one more layer, as a GGUF has it. Names are still those of transformers.
void keep_prediction_head(const Translation& t, std::vector<RawTensor>& raw);

// For a reranker that answers "yes" or "no", makes a classifier of those two rows of its head.
void add_answer_classifier(const Translation& t);

}  // namespace ridge::format
