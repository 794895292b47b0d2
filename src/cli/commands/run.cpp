#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <future>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/text_file.h"
#include "cli/chat/chat.h"
#include "cli/chat/reply_view.h"
#include "cli/constraint_arguments.h"
#include "cli/draft_arguments.h"
#include "cli/engine_arguments.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "cli/sampler_arguments.h"
#include "perf/dump.h"

namespace ridge::cli {
namespace {

// Devices prefer different steps, and two dumps can be compared only if their steps are the same.
constexpr int kDumpBatchRows = 512;

struct TextTools {
  text::Tokenizer tokenizer;
  std::optional<text::ChatTemplate> chat;  // none with --raw
  std::optional<text::grammar::Grammar> grammar;
};

// What a pipe or a redirected file holds. A script may leave a pipe open and never write, so it has to start soon.
std::string read_piped_text() {
  constexpr int kPatienceMs = 2000;
  struct stat input = {};
  if (fstat(STDIN_FILENO, &input) != 0 || S_ISCHR(input.st_mode)) return "";
  pollfd readable = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&readable, 1, kPatienceMs) > 0) return read_text_file("-");
  if (interrupt_requested()) throw Interrupted();
  fmt::print(stderr,
             "note: standard input was silent for {} s and is left out; --file - waits for it, and -p never does\n",
             kPatienceMs / 1000);
  return "";
}

void show_printable(std::string_view piece) { show_on_terminal(printable(piece)); }

std::string join_paragraphs(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + "\n\n" + second;
}

void print_json(const Speaker& speaker, const std::vector<engine::Token>& prompt, const engine::Reply& reply) {
  const char* reason = !reply.finish ? "interrupted" : reply.finish == engine::Finish::kEndToken ? "stop" : "length";
  const nlohmann::ordered_json result = {
      {"text", reply.text},
      {"prompt_tokens", prompt},
      {"tokens", reply.tokens},
      {"logprobs", reply.logprobs},
      {"finish_reason", reason},
      {"seed", speaker.usual.seed},
      {"context", speaker.runtime.engine().context()},
      {"device", speaker.runtime.description()},
      {"prefill_seconds", reply.prefill_seconds},
      {"decode_seconds", reply.decode_seconds},
      {"drafts",
       {{"steps", reply.drafts.steps},
        {"drafted", reply.drafts.drafted},
        {"accepted", reply.drafts.accepted},
        {"saved_seconds", reply.drafts.saved_seconds}}},
  };
  write_output(result.dump() + "\n");
}

class RunCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Answer a prompt, or chat");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    arguments.option("PROMPT", prompt_, "Piped text follows it, or stands for it. With neither, a chat starts");
    arguments.option("-p,--prompt", flagged_prompt_, "As PROMPT, but leaves standard input alone");
    arguments.option("-f,--file", file_, "Read the prompt, or what follows PROMPT, from a file; - is standard input");
    arguments.flag("--raw", raw_, "Continue the prompt as it is, without the chat template");
    arguments.option("--system", system_, "The system message");
    arguments.flag("--continue", continue_, "Resume the last chat; with a prompt, add one turn to it");
    arguments.flag("--no-save", no_save_, "Keep a chat, its cache and its typed lines off the disk");
    arguments.option("--chat-cache", chat_cache_, "The disk space for the caches of all chats, or 0 (default: 4GB)");
    arguments.option("--chat-template", template_file_, "A Jinja file to use instead of the model's template");
    arguments.option("-n,--tokens", max_tokens_, "The most tokens to generate (default: until the reply ends)");
    sampling_.declare(arguments);
    samplers_.declare(arguments);
    constraint_.declare(arguments);
    arguments.option("-s,--seed", seed_, "Repeats a reply (default: random, or 0 with --deterministic)");
    draft_.declare(arguments);
    engine_.declare(arguments, "Context (default: the largest that fits, up to the trained length)");
    arguments.option("--dump", dump_folder_, "Write each node's output into this new folder, for `ridge diff`");
    arguments.flag("--json", json_, "Print the reply as JSON, with token ids and log-probabilities");
    arguments.examples(
        "  ridge run hf:HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"\n"
        "  ridge run model.gguf \"Summarize this:\" --file notes.txt\n"
        "  cat notes.txt | ridge run model.gguf \"Summarize this:\"\n"
        "  ridge run model.gguf --continue");
  }

  int run() override {
    return engine_.across_ranks(model_, [this] { return lead(); });
  }

 private:
  int lead() {
    check_arguments();
    const engine::SamplerSettings samplers = samplers_.settings();
    constraint_.read();
    const std::optional<std::string> prompt = read_prompt();
    if (!prompt && json_) throw UsageError("--json needs a prompt");
    const std::string template_source = template_file_ ? read_text_file(*template_file_) : "";
    if (template_file_ && template_source.empty()) throw InputError("the template {} is empty", *template_file_);
    Chat::Options chat = chat_options();
    models::Model model = model_.load();
    const format::ModelFile file = model.file;
    const backends::Sampling sampling = sampling_.resolve(file);
    engine::LoadOptions options = load_options();
    if (prompt && !continue_) options.checkpoints = 0;

    const int vocabulary = model.vocabulary;
    auto text = std::async(std::launch::async, [&] { return load_text_tools(file, template_source, vocabulary); });
    engine::Runtime runtime(std::move(model), options);
    TextTools tools = text.get();
    Speaker speaker{runtime, std::move(tools.tokenizer), std::move(tools.chat), std::move(tools.grammar)};
    speaker.usual = {.max_tokens = max_tokens_ < 0 ? std::numeric_limits<int>::max() : max_tokens_,
                     .sampling = sampling,
                     .seed = seed_.value_or(options.deterministic ? 0 : std::random_device()())};
    samplers.apply(speaker.usual, speaker.tokenizer);
    if (speaker.chat && speaker.chat->is_fallback()) {
      fmt::print(stderr, "note: the model has no chat template, so ChatML stands in; a base model wants --raw\n");
    }
    print_placement(runtime);

    if (!prompt) {
      Chat(speaker, std::move(chat)).converse();
    } else if (continue_) {
      Chat(speaker, std::move(chat)).say(*prompt);
    } else {
      answer(speaker, *prompt);
    }
    if (interrupt_requested()) throw Interrupted();
    return 0;
  }

  void check_arguments() {
    model_.shift_positional(prompt_);
    if (prompt_ && flagged_prompt_) throw UsageError("there are two prompts; quote one that has spaces");
    if (flagged_prompt_) prompt_ = flagged_prompt_;
    if (raw_ && (system_ || template_file_)) throw UsageError("--raw uses neither --system nor --chat-template");
    if (raw_ && prompt_ && file_) throw UsageError("--raw takes a prompt or --file, not both");
    if (continue_ && (raw_ || json_)) throw UsageError("--continue goes with neither --raw nor --json");
    if (max_tokens_ < -1) throw UsageError("-n takes 0 or more, or -1 for no limit, not {}", max_tokens_);
  }

  std::optional<std::string> read_prompt() const {
    if (!file_ && prompt_) {
      if (raw_) return prompt_;
      std::string joined = join_paragraphs(*prompt_, flagged_prompt_ ? "" : read_piped_text());
      if (joined.empty()) throw UsageError("the prompt is empty; give some text, or leave it out to chat");
      return joined;
    }
    if (!file_ && isatty(STDIN_FILENO) != 0) return std::nullopt;
    const std::string path = file_.value_or("-");
    const std::string text = raw_ ? read_file(path) : read_text_file(path);
    if (!file_ && text.empty()) throw UsageError("there is no prompt; give one, or --file, or pipe one in");
    if (text.empty()) throw InputError("{} is empty", path == "-" ? "standard input" : path);
    return join_paragraphs(prompt_.value_or(""), text);
  }

  engine::LoadOptions load_options() const {
    engine::LoadOptions options = engine_.options();
    // Drafts depend on timing, and would give two dumps different steps.
    if (!dump_folder_ || draft_.is_given()) draft_.apply(options, seed_.has_value());
    if (!dump_folder_) return options;
    options.observer = perf::dump_into(*dump_folder_);
    if (options.batch_rows == 0) options.batch_rows = kDumpBatchRows;
    return options;
  }

  TextTools load_text_tools(const format::ModelFile& file, const std::string& template_source, int vocabulary) const {
    TextTools tools{text::Tokenizer::load(file)};
    if (!raw_) tools.chat = text::ChatTemplate::from_model(file, tools.tokenizer, template_source);
    tools.grammar = constraint_.compile(tools.tokenizer, vocabulary);
    return tools;
  }

  void answer(const Speaker& speaker, const std::string& prompt) const {
    std::vector<text::Message> messages;
    if (system_) messages.push_back({"system", *system_});
    messages.push_back({"user", prompt});
    const text::Tokenizer& tokenizer = speaker.tokenizer;
    const engine::Request request =
        speaker.request_for(speaker.chat ? speaker.chat->encode(tokenizer, messages) : tokenizer.encode(prompt));
    engine::ReplyOptions options{.decode = {.starts_text = !raw_}, .cancelled = interrupt_requested};
    if (!json_) options.on_text = isatty(STDOUT_FILENO) != 0 ? show_printable : write_output;
    engine::Engine& engine = speaker.runtime.engine();
    const engine::Reply reply = engine::generate_reply(engine, engine.create(), tokenizer, request, options);
    json_ ? print_json(speaker, request.prompt, reply) : write_output("\n");
    speaker.print_statistics(reply, static_cast<int>(request.prompt.size()));
  }

  // Reads the conversation to continue, so that a damaged one is refused before the model loads.
  Chat::Options chat_options() const {
    Chat::Options options{.model = model_.name(), .system = system_, .saves = !no_save_ && !raw_};
    options.cache_bytes = parse_size("--chat-cache", chat_cache_);
    if (continue_) {
      options.file = ChatFile::latest();
      options.resumed = read_transcript(options.file.path());
    }
    return options;
  }

  ModelArgument model_;
  EngineArguments engine_;
  SamplingArguments sampling_;
  SamplerArguments samplers_;
  DraftArguments draft_;
  ConstraintArguments constraint_;
  std::optional<std::string> prompt_;
  std::optional<std::string> flagged_prompt_;
  std::optional<std::string> file_;
  std::optional<std::string> system_;
  std::optional<std::string> template_file_;
  std::optional<std::string> dump_folder_;
  std::optional<uint64_t> seed_;
  std::string chat_cache_ = "4GB";
  int max_tokens_ = -1;
  bool continue_ = false;
  bool no_save_ = false;
  bool raw_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace ridge::cli
