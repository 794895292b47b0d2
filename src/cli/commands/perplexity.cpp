#include "perf/perplexity.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text_file.h"
#include "cli/engine_arguments.h"
#include "cli/model_argument.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::cli {
namespace {

constexpr text::EncodeOptions kAsLlamaCpp{.add_special = true, .parse_special = false};

std::optional<text::Token> added_bos(const text::Tokenizer& tokenizer) {
  const std::vector<text::Token> empty = tokenizer.encode("", kAsLlamaCpp);
  return !empty.empty() && empty.front() == tokenizer.bos() ? tokenizer.bos() : std::nullopt;
}

std::string as_text(const perf::PerplexityResult& result) {
  std::string text = fmt::format("perplexity      {:.4f} ± {:.4f} over {} tokens in {} chunks\n",
                                 result.perplexity.value, result.perplexity.error, result.scored_tokens, result.chunks);
  if (!result.comparison) return text;
  const auto& [base, kl, max_kl, same_top] = *result.comparison;
  return text + fmt::format(
                    "against         {:.4f} ± {:.4f}\nKL divergence   {:.3e} ± {:.1e}, at most {:.3e}\n"
                    "same top token  {:.2f}%\n",
                    base.value, base.error, kl.value, kl.error, max_kl, 100 * same_top);
}

std::string as_json(const perf::PerplexityResult& result) {
  nlohmann::ordered_json object = {{"perplexity", result.perplexity.value},
                                   {"perplexity_error", result.perplexity.error},
                                   {"tokens", result.scored_tokens},
                                   {"chunks", result.chunks}};
  if (result.comparison) {
    object["against_perplexity"] = result.comparison->base_perplexity.value;
    object["kl_divergence"] = result.comparison->kl_divergence.value;
    object["kl_divergence_error"] = result.comparison->kl_divergence.error;
    object["max_kl_divergence"] = result.comparison->max_kl_divergence;
    object["same_top_token"] = result.comparison->same_top_token;
  }
  return object.dump(2) + "\n";
}

class PerplexityCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Measure how well a model predicts a text, or how far it is from another");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    arguments.required("-f,--file", file_, "The text, read byte for byte; - is standard input");
    arguments.option("--chunks", scoring_.max_chunks, "Score only the first chunks");
    arguments.option("--against", against_, "Also give the KL divergence from this model");
    arguments.option("--against-device", against_device_, "Where that model runs; alone, compares MODEL with itself");
    engine_.declare(arguments, "Tokens in a chunk (default: 512)");
    arguments.flag("--json", json_, "Print the result as JSON");
    arguments.examples(
        "  ridge perplexity q4.gguf --file text.txt --against bf16.gguf\n"
        "  ridge perplexity q4.gguf --file text.txt --device cuda --against-device reference");
  }

  int run() override {
    return engine_.across_ranks(model_, [this] { return lead(); });
  }

 private:
  int lead() {
    if (scoring_.max_chunks < -1) throw UsageError("--chunks takes 1 or more, not {}", scoring_.max_chunks);
    const std::string text = read_file(file_);
    const models::Model model = model_.load();
    const text::Tokenizer tokenizer = text::Tokenizer::load(model.file);
    const std::vector<text::Token> tokens = tokenizer.encode(text, kAsLlamaCpp);
    const std::optional<models::Model> base_model = open_base(model, tokenizer, tokens);

    engine::LoadOptions options = engine_.options();
    if (options.context == 0) options.context = scoring_.context;
    options.max_outputs = perf::kPerplexityOutputs;
    scoring_.context = options.context;
    scoring_.bos = added_bos(tokenizer);
    scoring_.progress = options.progress;
    engine::Runtime runtime(model, options);
    print_placement(runtime);
    std::optional<engine::Runtime> base;
    if (against_device_) {
      // The levers and the split belong to the other device.
      options.device = *against_device_;
      options.backend.disabled.clear();
      options.gpu_layers.reset();
      options.split = engine::Split::kAuto;
    }
    // A launcher's ranks hold one model, so the other runs on rank 0 alone.
    if (std::exchange(options.ranks, nullptr)) options.split = engine::Split::kAuto;
    if (base_model) print_placement(base.emplace(*base_model, options));

    const auto result = perf::measure_perplexity(runtime.engine(), base ? &base->engine() : nullptr, tokens, scoring_);
    write_output(json_ ? as_json(result) : as_text(result));
    return 0;
  }

  std::optional<models::Model> open_base(const models::Model& model, const text::Tokenizer& tokenizer,
                                         const std::vector<text::Token>& tokens) const {
    if (!against_) return against_device_ ? std::optional(model) : std::nullopt;
    models::Model base = models::load_model(format::ModelFile::open(resolve_model(*against_)));
    if (base.vocabulary != model.vocabulary) {
      throw InputError("{} has {} tokens and {} has {}; KL divergence needs one vocabulary", model_.name(),
                       model.vocabulary, *against_, base.vocabulary);
    }
    const text::Tokenizer base_tokenizer = text::Tokenizer::load(base.file);
    for (const text::Token token : tokens) {
      if (base_tokenizer.bytes(token) == tokenizer.bytes(token)) continue;
      throw InputError("token {} is another text in {}; KL divergence needs one vocabulary", token, *against_);
    }
    return base;
  }

  ModelArgument model_;
  EngineArguments engine_;
  perf::PerplexityOptions scoring_;
  std::string file_;
  std::optional<std::string> against_;
  std::optional<std::string> against_device_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_perplexity_command() { return std::make_unique<PerplexityCommand>(); }

}  // namespace ridge::cli
