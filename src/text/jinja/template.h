#pragma once

#include <ctime>
#include <memory>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace ridge::text::jinja {

struct Statement;

// A parsed template in the dialect that Hugging Face transformers sets Jinja2 up for. Errors are InputError, or
// LimitError while rendering, and name the line.
class Template {
 public:
  explicit Template(std::string_view source);

  // `now` is the time that strftime_now prints.
  Text render(const Dict& variables, std::time_t now = std::time(nullptr)) const;
  // Adds to `steps` those that it takes, even if it fails. It is the sum that may not pass kMaxSteps.
  Text render(const Dict& variables, std::time_t now, uint64_t& steps) const;

 private:
  std::shared_ptr<const std::vector<Statement>> statements_;
};

}  // namespace ridge::text::jinja
