#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "base/utf8.h"
#include "cli/manual/declarations.h"
#include "cli/manual/escape.h"

namespace ridge::cli {
namespace {

// One line, which can be copied from the page into a shell.
std::string roff(std::string_view text) {
  const std::string escaped = escape(
      text,
      {{'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}, {'`', "\\(ga"}, {'~', "\\(ti"}, {'^', "\\(ha"}, {'\n', " "}});
  std::string line = text.starts_with('.') ? "\\&" : "";
  for (std::string_view rest = escaped; !rest.empty();) {
    const utf8::Character c = utf8::decode(rest);
    line += c.size == 1 ? std::string(1, rest[0]) : fmt::format("\\[u{:04X}]", static_cast<uint32_t>(c.code));
    rest.remove_prefix(c.size);
  }
  return line;
}

std::string page_head(const std::string& name, const std::string& summary) {
  std::string title = name;
  std::ranges::transform(title, title.begin(), [](unsigned char c) { return std::toupper(c); });
  return fmt::format(".TH {} 1 \"\" \"ridge {}\" \"Ridge Manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n", title,
                     RIDGE_VERSION, roff(name), roff(summary));
}

std::string argument_section(std::string_view title, const std::vector<DeclaredArgument>& arguments) {
  if (arguments.empty()) return "";
  std::string text = fmt::format(".SH {}\n", title);
  for (const DeclaredArgument& argument : arguments) {
    std::string names;
    for (const std::string& name : argument.names) {
      names += fmt::format("{}\\fB{}\\fR", names.empty() ? "" : ", ", roff(name));
    }
    if (!argument.value.empty()) names += fmt::format(" \\fI{}\\fR", argument.value);
    text += fmt::format(".TP\n{}\n{}\n", names, roff(argument.help));
  }
  return text;
}

std::string closing_sections(const DeclaredCommand& command) {
  std::string text = argument_section("OPTIONS", command.flags);
  text += ".SH EXIT STATUS\n0 when done, 1 on a failure, and 2 on wrong usage.\n.SH EXAMPLES\n.nf\n";
  std::istringstream lines(command.examples);
  for (std::string line; std::getline(lines, line);) {
    const bool is_prose = !line.empty() && !line.starts_with("  ");
    text += is_prose ? ".fi\n" + roff(line) + "\n.nf\n" : roff(line.substr(line.empty() ? 0 : 2)) + "\n";
  }
  return text + ".fi\n";
}

}  // namespace

std::string program_man_page(const Declarations& declared) {
  std::string text = page_head("ridge", declared.program.summary);
  text += ".SH SYNOPSIS\n\\fBridge\\fR \\fICOMMAND\\fR [\\fIARGUMENTS\\fR]\n.SH COMMANDS\n";
  for (const DeclaredCommand& command : declared.commands) {
    text += fmt::format(".TP\n\\fBridge\\-{}\\fR(1)\n{}\n", command.name, roff(command.summary));
  }
  return text + closing_sections(declared.program);
}

std::string command_man_page(const DeclaredCommand& command) {
  std::string text = page_head("ridge-" + command.name, command.summary);
  text += fmt::format(".SH SYNOPSIS\n\\fBridge {}\\fR [\\fIOPTIONS\\fR]", command.name);
  for (const DeclaredArgument& positional : command.positionals) {
    text += fmt::format(" \\fI{}\\fR{}", positional.names[0], positional.repeats ? "..." : "");
  }
  return text + "\n" + argument_section("ARGUMENTS", command.positionals) + closing_sections(command) +
         ".SH SEE ALSO\n\\fBridge\\fR(1)\n";
}

}  // namespace ridge::cli
