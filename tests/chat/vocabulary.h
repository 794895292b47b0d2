#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "format/model_file.h"
#include "text/tokenizer/vocabulary.h"

namespace ridge::text {

using Strings = std::vector<std::string>;

// What is a control token in the published vocabularies. <think> and <tool_call> are not.
inline Strings control_marks() {
  return {"</s>",
          "<s>",
          "<|im_start|>",
          "<|im_end|>",
          "<|eot_id|>",
          "<|python_tag|>",
          "[INST]",
          "[/INST]",
          "[TOOL_CALLS]",
          "[CALL_ID]",
          "[ARGS]",
          "[THINK]",
          "[/THINK]",
          "<｜User｜>",
          "<｜Assistant｜>",
          "<｜end▁of▁sentence｜>",
          "<｜tool▁calls▁begin｜>",
          "<｜tool▁call▁begin｜>",
          "<｜tool▁sep｜>",
          "<｜tool▁call▁end｜>",
          "<｜tool▁calls▁end｜>",
          "｜DSML｜",
          "<|tool_call>",
          "<tool_call|>",
          "<|\"|>",
          "<|tool_response>",
          "<|channel>",
          "<channel|>",
          "<turn|>",
          "<end_of_turn>",
          "<start_function_call>",
          "<end_function_call>",
          "<escape>",
          "<start_function_response>",
          "<|start|>",
          "<|channel|>",
          "<|constrain|>",
          "<|message|>",
          "<|end|>",
          "<|call|>",
          "<|observation|>",
          "<|end_of_text|>"};
}

// A vocabulary of the 256 bytes, then `controls`, of which the first is EOS, then `pieces`. Text is encoded by bytes.
inline format::Metadata vocabulary_of(const Strings& controls, const std::set<std::string>& pieces = {}) {
  Strings spellings;
  for (int byte = 0; byte < 256; ++byte)
    append_in_byte_alphabet(spellings.emplace_back(), std::string(1, static_cast<char>(byte)));
  spellings.insert(spellings.end(), controls.begin(), controls.end());
  for (const std::string& piece : pieces) append_in_byte_alphabet(spellings.emplace_back(), piece);
  std::vector<int32_t> types(spellings.size(), static_cast<int32_t>(TokenType::kNormal));
  std::fill_n(types.begin() + 256, controls.size(), static_cast<int32_t>(TokenType::kControl));
  format::Metadata metadata;
  metadata.set_string("tokenizer.ggml.model", "gpt2");
  metadata.set_strings("tokenizer.ggml.tokens", spellings);
  metadata.set_i32s("tokenizer.ggml.token_type", types);
  metadata.set_strings("tokenizer.ggml.merges", {});
  metadata.set_u32("tokenizer.ggml.eos_token_id", 256);
  return metadata;
}

inline Tokenizer tokenizer_of(const format::Metadata& metadata) {
  return Tokenizer::load(format::ModelFile({.metadata = metadata}));
}

}  // namespace ridge::text
