#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/hugging_face/json_object.h"
#include "format/hugging_face/safetensors.h"
#include "format/model_file.h"

// From what transformers saves to what a GGUF holds. A family's file under families/ is written with this.
namespace ridge::format {

inline constexpr std::string_view kUnsupported = "which Ridge does not support";

struct Renaming {
  std::string_view from;
  std::string_view to;
};

struct Translation;

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  std::string_view defaults;  // JSON: what transformers assumes for absent keys
  // JSON: keys that have no translation, each with its one harmless value. Null exempts a key that others refuse.
  std::string_view fixed;
  void (*translate_keys)(const Translation& t);
  // Beside the names that Llama has. A name is followed by ".weight" or ".bias", or else is whole. Those of a layer
  // start with "#.", and a second "#" stands for an expert's number.
  std::span<const Renaming> tensors;
  void (*edit_tensors)(const Translation& t) = nullptr;  // once they have their GGUF names
};

struct Translation {
  const Family& family;
  JsonObject config;  // of the text model, with the defaults
  ModelFile::Contents& contents;
  bool hollow = false;  // whether large tensors may be left unconverted
  JsonObject quantization = {};

  // Names follow the architecture's prefix.
  std::string key(std::string_view name) const;
  void set_count(std::string_view name, uint32_t value) const;
  void set_number(std::string_view name, double value) const;
  void set_flag(std::string_view name, bool value) const;
  // From positive integers of the config.
  void copy_counts(std::initializer_list<Renaming> counts) const;
  // An integer of the config that may be 0 or null.
  uint32_t count_or_zero(std::string_view name) const;
  uint32_t layers() const;
  // Whether the checkpoint is of a class that ends in ForSequenceClassification.
  bool classifies() const;
};

// Finds the family, and sets the architecture and its keys. Refuses by name whatever would change the model's output
// and has no translation.
Translation translate_config(const JsonObject& config, ModelFile::Contents& contents, bool hollow);

// Sets the pooling of a sentence-transformers model, or marks a reranker.
void translate_pooling(const Translation& t);

// Reads the folder's weights under their GGUF names, sorted by layer, after any that the config gave.
void translate_tensors(const Translation& t);

// The layers, the widths, the heads and the RMS norm's epsilon. Returns the size of a head.
uint32_t translate_decoder(const Translation& t);

// For each layer, whether layer_types calls it `kind` rather than "full_attention". Without that list, the layers from
// `first` on are, but every `period`th.
std::vector<bool> layers_of_kind(const Translation& t, std::string_view kind, int64_t period = 0, int64_t first = 0);

// The layers that use sliding_window, by the same rule. None does unless `enabled`.
void translate_window(const Translation& t, bool enabled, int64_t period = 0, int64_t first = 0);

// The counts of experts, under any of their spellings.
void translate_experts(const Translation& t);

// What a family's rotation may have beyond Llama's.
struct RopeStyle {
  bool partial = false;
  bool long_rope = false;
  bool unrounded_yarn = false;
  // If not 0, yarn_log_multiplier is mscale_all_dim times this, and divides the magnitude as that key does.
  double log_multiplier = 0;
  bool damps_fully = false;                // or instead makes it 1
  std::vector<std::string_view> own_keys;  // which the family reads, or which text does not depend on
};

// transformers 4 writes rope_scaling and 5 writes rope_parameters; given both, it takes the first.
JsonObject rope_settings(const JsonObject& config);
void translate_rope(const Translation& t, const JsonObject& rope, uint32_t head_size, const RopeStyle& style = {});

}  // namespace ridge::format
