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
#include "cli/constraint_arguments.h"
#include "cli/draft_arguments.h"
#include "cli/engine_arguments.h"
#include "cli/line_editor.h"
#include "cli/model_argument.h"
#include "cli/sampler_arguments.h"
#include "engine/chat_cache.h"
#include "perf/dump.h"
#include "perf/speed.h"
#include "text/chat/chat_template.h"

namespace ridge::cli {
namespace {

// Devices prefer different steps, and two dumps can be compared only if their steps are the same.
constexpr int kDumpBatchRows = 512;

struct TextTools {
  text::Tokenizer tokenizer;
  std::optional<text::ChatTemplate> chat;  // none with --raw
  std::optional<text::grammar::Grammar> grammar;
};

struct Session {
  engine::Runtime& runtime;
  TextTools text;
  engine::Request usual;                   // the seed and the samplers of every reply
  std::optional<engine::ChatCache> cache;  // in a chat
};

// A terminal would obey control characters, so they are shown as U+FFFD.
std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const utf8::Character c = utf8::decode(text);
    const bool control = (c.code < 0x20 && c.code != '\n' && c.code != '\t') || (c.code >= 0x7f && c.code < 0xa0);
    if (c.code != '\r') utf8::append(shown, control ? utf8::kReplacement : c.code);
    text.remove_prefix(c.size);
  }
  return shown;
}

// Ctrl-C may come while a slow terminal holds up a write. That has to end the reply in the usual way, not the chat.
void show_on_terminal(std::string_view piece) {
  try {
    write_output(printable(piece));
  } catch (const Interrupted&) {
    std::clearerr(stdout);
  }
}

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

std::string join_paragraphs(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + "\n\n" + second;
}

// The first token comes out of the prefill, so decoding is timed over the others.
perf::Workload decoding_of(const engine::Reply& reply, int prompt_tokens) {
  return {perf::Workload::Kind::kDecode, static_cast<int>(reply.tokens.size()) - 1, prompt_tokens};
}

void print_statistics(engine::Runtime& runtime, const engine::Reply& reply, int prompt_tokens) {
  if (reply.finish == engine::Finish::kContext) {
    fmt::print(stderr, "note: the reply was cut off where it filled the context of {}\n", runtime.engine().context());
  }
  if (reply.prefill_seconds == 0) return;
  const int computed = prompt_tokens - reply.reused_tokens;
  std::string line = fmt::format("prefill {} tokens at {:.1f} tokens/s", computed, computed / reply.prefill_seconds);
  if (const perf::Workload decoding = decoding_of(reply, prompt_tokens); decoding.tokens > 0) {
    const perf::SpeedLimit limit = perf::speed_limit(runtime, decoding);
    const double speed = decoding.tokens / reply.decode_seconds;
    // An accepted draft reads no weights of its own.
    const double steps_per_s = static_cast<double>(decoding.tokens - reply.drafts.accepted) / reply.decode_seconds;
    line += fmt::format("; decode {} tokens at {:.1f} tokens/s, {:.1f} GB/s", reply.tokens.size(), speed,
                        steps_per_s * limit.bytes_per_token / 1e9);
    if (limit.tokens_per_s > 0)
      line += fmt::format(", {:.0f}% of this machine's limit", 100 * steps_per_s / limit.tokens_per_s);
  }
  if (const std::string drafts = describe_drafts(reply.drafts, reply.decode_seconds); !drafts.empty()) {
    fmt::print(stderr, "{}\n", drafts);
  }
  fmt::print(stderr, "{}\n", line);
}

void print_json(const Session& session, const std::vector<engine::Token>& prompt, const engine::Reply& reply) {
  const char* reason = !reply.finish ? "interrupted" : reply.finish == engine::Finish::kEndToken ? "stop" : "length";
  const nlohmann::ordered_json result = {
      {"text", reply.text},
      {"prompt_tokens", prompt},
      {"tokens", reply.tokens},
      {"logprobs", reply.logprobs},
      {"finish_reason", reason},
      {"seed", session.usual.seed},
      {"context", session.runtime.engine().context()},
      {"device", session.runtime.description()},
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
        "  ridge run model.gguf \"Summarize this:\" --file notes.txt");
  }

  int run() override {
    check_arguments();
    const engine::SamplerSettings samplers = samplers_.settings();
    constraint_.read();
    const std::optional<std::string> prompt = read_prompt();
    if (!prompt && json_) throw UsageError("--json needs a prompt");
    const std::string template_source = template_file_ ? read_text_file(*template_file_) : "";
    if (template_file_ && template_source.empty()) throw InputError("the template {} is empty", *template_file_);
    models::Model model = model_.load();
    const format::ModelFile file = model.file;
    const backends::Sampling sampling = sampling_.resolve(file);
    engine::LoadOptions options = load_options();
    if (prompt) options.checkpoints = 0;

    const int vocabulary = model.vocabulary;
    auto text = std::async(std::launch::async, [&] { return load_text_tools(file, template_source, vocabulary); });
    engine::Runtime runtime(std::move(model), options);
    const uint64_t seed = seed_.value_or(options.deterministic ? 0 : std::random_device()());
    Session session{runtime, text.get(), {.sampling = sampling, .seed = seed}};
    samplers.apply(session.usual, session.text.tokenizer);
    if (!prompt) session.cache.emplace(runtime, engine::ChatCache::Options{});
    if (session.text.chat && session.text.chat->is_fallback()) {
      fmt::print(stderr, "note: the model has no chat template, so ChatML stands in; a base model wants --raw\n");
    }
    print_placement(runtime);

    std::vector<text::Message> messages;
    if (system_) messages.push_back({"system", *system_});
    prompt ? answer(session, messages, *prompt) : chat(session, messages);
    if (interrupt_requested()) throw Interrupted();
    return 0;
  }

 private:
  void check_arguments() {
    model_.shift_positional(prompt_);
    if (prompt_ && flagged_prompt_) throw UsageError("there are two prompts; quote one that has spaces");
    if (flagged_prompt_) prompt_ = flagged_prompt_;
    if (raw_ && (system_ || template_file_)) throw UsageError("--raw uses neither --system nor --chat-template");
    if (raw_ && prompt_ && file_) throw UsageError("--raw takes a prompt or --file, not both");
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

  // Adds the turn and its reply to `messages`, unless it throws.
  void answer(Session& session, std::vector<text::Message>& messages, const std::string& turn) const {
    const auto& [tokenizer, chat, grammar] = session.text;
    std::vector<text::Message> next = messages;
    next.push_back({"user", turn});
    engine::Request request = session.usual;
    request.prompt = chat ? chat->encode(tokenizer, next) : tokenizer.encode(turn);
    request.max_tokens = max_tokens_ < 0 ? std::numeric_limits<int>::max() : max_tokens_;
    if (grammar) request.mask = text::grammar::mask_function(*grammar, !raw_);
    if (const int context = session.runtime.engine().context(); std::ssize(request.prompt) > context) {
      throw InputError("the prompt has {} tokens, and the context holds {}. {}, or give a larger -c",
                       request.prompt.size(), context, messages.size() > 1 ? "Type /clear" : "Shorten it");
    }
    engine::ReplyOptions options{.decode = {.starts_text = !raw_}, .cancelled = interrupt_requested};
    if (!json_) options.on_text = isatty(STDOUT_FILENO) != 0 ? show_on_terminal : write_output;
    engine::Engine& engine = session.runtime.engine();
    const engine::Reply reply = session.cache
                                    ? session.cache->reply(tokenizer, request, options)
                                    : engine::generate_reply(engine, engine.create(), tokenizer, request, options);
    json_ ? print_json(session, request.prompt, reply) : write_output("\n");
    if (grammar && reply.finish == engine::Finish::kLength) {
      fmt::print(stderr, "note: -n cut the reply off, so it may not meet the constraint\n");
    }
    print_statistics(session.runtime, reply, static_cast<int>(request.prompt.size()));
    next.push_back({"assistant", reply.text});
    messages = std::move(next);
  }

  void chat(Session& session, const std::vector<text::Message>& opening) const {
    fmt::print(stderr, "A final \\ continues a line. /clear starts over. /exit or Ctrl-D leaves.\n");
    LineEditor editor;
    std::vector<text::Message> messages = opening;
    while (!interrupt_requested()) {
      fmt::print(stderr, "\n");
      const std::optional<std::string> line = editor.read();
      if (!line) return fmt::print(stderr, "\n");
      if (line == "/exit" || line == "/bye") return;
      if (line == "/clear") messages = opening;
      if (line == "/clear" || line->empty()) continue;
      try {
        answer(session, messages, *line);
      } catch (const InputError& error) {
        fmt::print(stderr, "ridge: {}\n", error.what());
      }
      clear_interrupt();  // Ctrl-C ends a reply, and only at the prompt the chat
    }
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
  int max_tokens_ = -1;
  bool raw_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace ridge::cli
