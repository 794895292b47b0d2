#include <fmt/core.h>

#include "cli/manual/declarations.h"
#include "cli/manual/escape.h"

namespace ridge::cli {
namespace {

constexpr std::string_view kListModels = "ridge list 2>/dev/null | cut -d ' ' -f 1";

std::string flag_names(const DeclaredCommand& command, bool only_with_values) {
  std::string names;
  for (const DeclaredArgument& flag : command.flags) {
    if (only_with_values && flag.value.empty()) continue;
    for (const std::string& name : flag.names) names += name + " ";
  }
  return names;
}

std::string zsh_quoted(std::string_view text) { return "'" + escape(text, {{'\'', "'\\''"}}) + "'"; }

std::string zsh_arguments(const DeclaredCommand& command) {
  std::string text = fmt::format("    {}) _arguments -S", command.name);
  for (const DeclaredArgument& flag : command.flags) {
    const std::string help = escape(flag.help, {{'[', "\\["}, {']', "\\]"}, {':', "\\:"}, {'\\', "\\\\"}});
    for (const std::string& name : flag.names) {
      const std::string spec =
          fmt::format("{}{}[{}]{}", flag.repeats ? "*" : "", name, help, flag.value.empty() ? "" : ":value:_files");
      text += " \\\n      " + zsh_quoted(spec);
    }
  }
  if (command.takes_model()) text += " \\\n      '1:model:_ridge_models'";
  return text + " \\\n      '*:file:_files' ;;\n";
}

std::string fish_quoted(std::string_view text) { return "'" + escape(text, {{'\'', "\\'"}, {'\\', "\\\\"}}) + "'"; }

std::string fish_flags(const DeclaredCommand& command, std::string_view start) {
  std::string text;
  for (const DeclaredArgument& flag : command.flags) {
    text += start;
    for (const std::string& name : flag.names) {
      text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    text += fmt::format("{} -d {}\n", flag.value.empty() ? "" : " -r", fish_quoted(flag.help));
  }
  return text;
}

}  // namespace

std::string bash_completions(const Declarations& declared) {
  std::string first_words = flag_names(declared.program, false), cases;
  for (const DeclaredCommand& command : declared.commands) {
    first_words += command.name + " ";
    cases += fmt::format("    {})\n      flags='{}'\n      valued='{}'\n      takes_model={} ;;\n", command.name,
                         flag_names(command, false), flag_names(command, true), command.takes_model());
  }
  return fmt::format(R"sh(# Completions of ridge for bash. Where they offer nothing, bash offers files.
_ridge() {{
  local line=${{COMP_LINE:0:COMP_POINT}} flags= valued= takes_model=false
  local word=${{line##*[[:space:]]}} name
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W '{}' -- "$word")
    return
  fi
  case ${{COMP_WORDS[1]}} in
{}  esac
  [[ " $valued" == *" ${{COMP_WORDS[COMP_CWORD - 1]}} "* ]] && return
  if [[ $word == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
  elif $takes_model && [[ $word == *:* ]]; then
    # Bash replaces only what follows the last colon.
    local kept=
    [[ $COMP_WORDBREAKS == *:* ]] && kept=${{word%:*}}:
    while read -r name; do
      [[ $name == "$word"* ]] && COMPREPLY+=("${{name#"$kept"}}")
    done < <({})
  fi
}}
complete -o default -F _ridge ridge
)sh",
                     first_words, cases, kListModels);
}

std::string zsh_completions(const Declarations& declared) {
  std::string summaries, cases;
  for (const DeclaredCommand& command : declared.commands) {
    summaries += fmt::format("    {}\n", zsh_quoted(command.name + ":" + command.summary));
    cases += zsh_arguments(command);
  }
  return fmt::format(R"sh(#compdef ridge
_ridge_models() {{
  local -a names=(${{(f)"$({})"}})
  _alternative 'models:model:compadd -a names' 'files:file:_files'
}}

_ridge() {{
  local -a summaries=(
{}  )
  if ((CURRENT == 2)); then
    if [[ $PREFIX == -* ]]; then compadd -- {}; else _describe command summaries; fi
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}

if [[ $funcstack[1] == _ridge ]]; then _ridge "$@"; else compdef _ridge ridge; fi
)sh",
                     kListModels, summaries, flag_names(declared.program, false), cases);
}

std::string fish_completions(const Declarations& declared) {
  constexpr std::string_view kFirstWord = "complete -c ridge -n __fish_use_subcommand";
  std::string text = fmt::format(R"sh(# Completions of ridge for fish.
function __ridge_runs
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]
end
function __ridge_models
    {}
end
)sh",
                                 kListModels);
  text += fish_flags(declared.program, kFirstWord);
  for (const DeclaredCommand& command : declared.commands) {
    const std::string start = fmt::format("complete -c ridge -n '__ridge_runs {}'", command.name);
    text += fmt::format("{} -f -a {} -d {}\n", kFirstWord, command.name, fish_quoted(command.summary));
    if (command.takes_model()) text += start + " -a '(__ridge_models)'\n";
    text += fish_flags(command, start);
  }
  return text;
}

}  // namespace ridge::cli
