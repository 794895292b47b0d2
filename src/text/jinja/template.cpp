#include "text/jinja/template.h"

#include "text/jinja/evaluator.h"
#include "text/jinja/lexer.h"

namespace ridge::text::jinja {

Template::Template(std::string_view source) : statements_(std::make_shared<Block>(parse(source))) {}

Text Template::render(const Dict& variables, std::time_t now) const {
  uint64_t steps = 0;
  return render(variables, now, steps);
}

Text Template::render(const Dict& variables, std::time_t now, uint64_t& steps) const {
  Evaluator evaluator(now, steps);
  try {
    return evaluator.render(*statements_, variables);
  } catch (const LimitError& error) {
    throw LimitError("template line {}: {}", evaluator.line(), error.what());
  } catch (const InputError& error) {
    fail_at(evaluator.line(), error.what());
  }
}

}  // namespace ridge::text::jinja
