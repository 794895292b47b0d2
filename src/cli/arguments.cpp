#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/spelling.h"
#include "cli/command.h"
#include "cli/dispatch.h"
#include "cli/manual/declarations.h"
#include "cli/manual/escape.h"

namespace ridge::cli {
namespace {

// Goes before a word that CLI11 would take for an option, or for a list as "[a, b]" is, until the word is stored.
constexpr char kTextMark = '\x1f';

constexpr std::string_view kExamplesHeading = "Examples:\n";

// "-please help" is a prompt, though CLI11 would read it as -p "lease help".
bool is_dashed_text(std::string_view word) {
  return word.starts_with('-') && word.find_first_of(" \t\n") < word.find('=');
}

// Refuses a long flag that the command lacks, and one of its own behind a single dash: -temp would be -t emp.
void check_spelling(const CLI::App& command, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  if (name.size() < 3 || name[0] != '-' || std::isalpha(static_cast<unsigned char>(name[2])) == 0) return;
  const bool is_long = name[1] == '-';
  if (is_long == (command.get_option_no_throw(is_long ? name : "-" + name) != nullptr)) return;
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& known : option->get_lnames()) names.push_back("--" + known);
  }
  throw UsageError("{} has no flag {}; --help lists them.{}", command.get_name(), name,
                   suggestion(is_long ? name : "-" + name, names));
}

// The words after the command's name, as CLI11 has to see them.
std::vector<std::string> respell(const CLI::App& command, std::span<char* const> words) {
  std::vector<std::string> respelled;
  bool is_value = false;
  for (; !words.empty(); words = words.subspan(1)) {
    std::string word = words.front();
    if (!is_value && word == "--") break;
    // llama.cpp's -ngl is a long name behind one dash, which CLI11 would read as -n gl.
    if (!is_value && word == "-ngl") word = "--ngl";
    if (!is_value && word == "-cmoe") word = "--cpu-moe";
    if (!is_value && word == "-ncmoe") word = "--n-cpu-moe";
    if (!is_value && (word == "-ctk" || word == "-ctv")) word = "--cache-type";
    if (!is_value && word == "-jf") word = "--json-schema-file";
    if (!is_value && !is_dashed_text(word)) check_spelling(command, word);
    const CLI::Option* option = !is_value && word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
    const bool misleads = (!is_value && is_dashed_text(word)) || word.starts_with('[') || word.starts_with(kTextMark);
    respelled.push_back(misleads ? kTextMark + word : word);
    is_value = option != nullptr && option->get_items_expected_min() > 0;
  }
  for (size_t i = 1; i < words.size(); ++i) respelled.push_back(kTextMark + std::string(words[i]));
  return respelled;
}

// CLI11 takes the words last to first.
std::vector<std::string> reversed_words(const CLI::App& app, std::span<char* const> words) {
  if (!words.empty()) check_spelling(app, words[0]);
  if (words.empty() || words[0][0] == '-') return {words.rbegin(), words.rend()};
  const std::string name = words[0];
  const auto named = app.get_subcommands([&](const CLI::App* command) { return command->get_name() == name; });
  if (named.empty()) {
    std::vector<std::string> names;
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    throw UsageError("there is no command '{}'; --help lists them.{}", name, suggestion(name, names));
  }
  std::vector<std::string> reversed = respell(*named[0], words.subspan(1));
  std::ranges::reverse(reversed);
  reversed.push_back(name);
  return reversed;
}

void declare_program(CLI::App& app, const std::vector<NamedCommand>& commands) {
  app.name("ridge");
  app.description("Ridge runs language models at the limit of the hardware, and shows how close it is.");
  app.set_version_flag("--version", "ridge " RIDGE_VERSION);
  app.require_subcommand(0, 1);
  for (const auto& [name, command] : commands) {
    Arguments arguments(*app.add_subcommand(name));
    command->declare(arguments);
  }
  // Last, or a command without examples would inherit these.
  Arguments(app).examples("  ridge run hf:HuggingFaceTB/SmolLM2-135M-Instruct\n  ridge serve --help");
}

DeclaredCommand declaration_of(const CLI::App& app) {
  DeclaredCommand command{app.get_name(), app.get_description(), app.get_footer()};
  command.examples.erase(0, kExamplesHeading.size());
  for (const CLI::Option* option : app.get_options()) {
    DeclaredArgument argument{.help = option->get_description(),
                              .repeats = option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll};
    for (const std::string& name : option->get_snames()) argument.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) argument.names.push_back("--" + name);
    if (option->get_positional()) {
      argument.names = {option->get_name(true)};
    } else if (option->get_items_expected_min() > 0) {
      argument.value = option->get_type_name().empty() ? "VALUE" : option->get_type_name();
    }
    (option->get_positional() ? command.positionals : command.flags).push_back(std::move(argument));
  }
  return command;
}

}  // namespace

void Arguments::summary(const std::string& text) { app_.description(text); }

void Arguments::examples(const std::string& text) {
  app_.footer(std::string(kExamplesHeading) + (text.starts_with(' ') ? text : "  " + escape(text, {{'\n', "\n  "}})));
}

void Arguments::flag(const std::string& names, bool& target, const std::string& help) {
  app_.add_flag_callback(names, [&target] { target = true; }, help);
}

void Arguments::required(const std::string& names, std::string& target, const std::string& help) {
  app_.add_option(names, target, help)->type_name("")->required();
}

void Arguments::repeated(const std::string& names, std::vector<std::string>& target, const std::string& help) {
  add(names, help, Repeat::kEachUse, [&target](const std::string& text) { target.push_back(text); });
}

void Arguments::add(const std::string& names, const std::string& help, Repeat repeat,
                    const std::function<void(const std::string&)>& store) {
  const auto store_each = [store](const CLI::results_t& texts) {
    for (const auto& text : texts) store(text.substr(text.starts_with(kTextMark) ? 1 : 0));
    return true;
  };
  CLI::Option* option = app_.add_option(names, CLI::callback_t(store_each), help);
  if (names.starts_with('-')) option->type_name(repeat == Repeat::kCommaList ? "A,B" : "VALUE");
  option->multi_option_policy(repeat == Repeat::kOnce ? CLI::MultiOptionPolicy::Throw
                                                      : CLI::MultiOptionPolicy::TakeAll);
  if (repeat == Repeat::kEachUse && !names.starts_with('-')) option->expected(1, -1)->allow_extra_args();
  if (repeat == Repeat::kCommaList) option->delimiter(',');
}

void Arguments::parse(const std::string& /*names*/, const std::string& text, std::string& value) { value = text; }

template <class T>
void Arguments::parse(const std::string& names, const std::string& text, T& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc::result_out_of_range) throw UsageError("{}: {} is out of range", names, text);
  if (error != std::errc() || stop != end || !std::isfinite(static_cast<double>(value))) {
    throw UsageError("{} takes {}, not '{}'", names, std::is_integral_v<T> ? "a whole number" : "a number", text);
  }
}

template void Arguments::parse(const std::string&, const std::string&, int&);
template void Arguments::parse(const std::string&, const std::string&, int64_t&);
template void Arguments::parse(const std::string&, const std::string&, uint64_t&);
template void Arguments::parse(const std::string&, const std::string&, float&);
template void Arguments::parse(const std::string&, const std::string&, double&);

Declarations declarations_of(const std::vector<NamedCommand>& commands) {
  CLI::App app;
  declare_program(app, commands);
  Declarations declared{declaration_of(app)};
  for (const NamedCommand& command : commands) {
    declared.commands.push_back(declaration_of(*app.get_subcommand(command.name)));
  }
  return declared;
}

int dispatch(const std::vector<NamedCommand>& commands, int argc, char** argv) {
  CLI::App app;
  declare_program(app, commands);
  try {
    app.parse(reversed_words(app, {argv + 1, argv + argc}));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string message = error.what();
    std::erase(message, kTextMark);
    throw UsageError("{}; --help lists the arguments", message);
  }
  for (const auto& [name, command] : commands) {
    if (app.got_subcommand(name)) return command->run();
  }
  fmt::print(stderr, "{}", app.help());
  return kExitUsage;
}

}  // namespace ridge::cli
