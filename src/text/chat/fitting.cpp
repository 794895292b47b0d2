#include "text/chat/fitting.h"

#include <climits>
#include <optional>
#include <unordered_map>

#include "text/chat/concessions.h"
#include "text/jinja/limits.h"

namespace ridge::text {
namespace {

using jinja::Dict;
using jinja::Value;

// Markers are digits, which no change of case, trimming or escaping alters.
constexpr std::string_view kMarkerPrefix = "7093518264";
constexpr size_t kMarkerSize = kMarkerPrefix.size() + 8;
// A key's value in content parts that shows only if a template prints the parts as data.
constexpr std::string_view kPrintedPart = "5820647193";

// The conversation with a marker for each text, to see what a template does with it.
class Trace {
 public:
  explicit Trace(Conversation conversation) : marked_(std::move(conversation)) {
    // No concession changes the tools, so one of them does for every trial.
    if (const Value tools = field(marked_.variables, "tools"); tools.has_items() && tools.truthy()) {
      marked_.variables.set("tools", Value::list({tools.items().front()}));
    }
    for (size_t index = 0; index < marked_.messages.size(); ++index) {
      Dict& message = marked_.messages[index];
      const Value content = field(message, "content");
      if (content.has_items()) {
        jinja::List parts;
        for (const Value& part : content.items()) parts.push_back(marked_part(part.entries(), index));
        message.set("content", Value::list(std::move(parts)));
      } else if (content.truthy()) {
        message.set("content", new_marker(index, !is_plain_turn(message)));
      }
      rewrite_arguments(message, [&](const Value& arguments) { return marked_arguments(arguments, index); });
    }
  }

  const Conversation& conversation() const { return marked_; }

  // How many texts the prompt lacks, has out of place, or prints as Python data.
  int count_faults(std::string_view prompt, unsigned concessions) const {
    std::unordered_map<std::string_view, size_t> offsets;
    for (size_t at = prompt.find(kMarkerPrefix); at != std::string_view::npos;
         at = prompt.find(kMarkerPrefix, at + 1)) {
      offsets.emplace(prompt.substr(at, kMarkerSize), at);
    }
    int faults = prompt.find(kPrintedPart) != std::string_view::npos ? 1 : 0;
    size_t previous_turn = 0;
    size_t last_system = 0;
    for (const Marker& marker : markers_) {
      const auto found = offsets.find(marker.text);
      if (found == offsets.end()) {
        faults += marker.required ? 1 : 0;
      } else if (!is_system(marked_.messages[marker.message])) {
        previous_turn = found->second;
        faults += found->second < std::exchange(last_system, 0) ? 1 : 0;
      } else if (previous_turn != 0 && (concessions & kFoldLaterSystem) == 0) {
        // Where the opening system prompt goes is the template's choice; a later one must stay between its neighbours.
        last_system = found->second;
        faults += found->second < previous_turn ? 1 : 0;
      }
    }
    return faults;
  }

 private:
  struct Marker {
    std::string text;
    size_t message = 0;
    bool required = false;  // templates may leave out plain turns on purpose
  };

  Value new_marker(size_t message, bool required) {
    markers_.push_back({fmt::format("{}{:08}", kMarkerPrefix, markers_.size()), message, required});
    return Value::string(markers_.back().text);
  }

  Value marked_part(Dict part, size_t message) {
    part.set("text", new_marker(message, true));
    part.set("trace", Value::string(kPrintedPart));
    return Value::dict(std::move(part));
  }

  // So that a concession under which the template skips a call is not taken for a cure.
  Value marked_arguments(const Value& arguments, size_t message) {
    if (!arguments.is_dict()) return arguments;
    Dict marked;
    marked.set("trace", new_marker(message, true));
    return Value::dict(std::move(marked));
  }

  Conversation marked_;
  std::vector<Marker> markers_;
};

// Renders a trace under one set of concessions after another. There are thousands of sets, so the work is counted.
class Trials {
 public:
  Trials(const jinja::Template& layout, const Trace& trace) : layout_(layout), trace_(trace) {}

  bool exhausted() const { return steps_ > jinja::kMaxSteps; }

  std::optional<std::string> render(unsigned concessions) {
    constexpr uint64_t kStepsToRespell = 32;  // one message
    std::optional<std::string> prompt;
    uint64_t steps = 0;
    try {
      const Dict variables = template_variables(trace_.conversation(), concessions);
      // A blank before the prompt keeps every marker's offset above zero.
      prompt = " " + layout_.render(variables, std::time(nullptr), steps).bytes();
    } catch (const jinja::LimitError&) {
      throw;
    } catch (const InputError&) {
      prompt.reset();
    }
    steps_ += steps + kStepsToRespell * trace_.conversation().messages.size();
    return prompt;
  }

 private:
  const jinja::Template& layout_;
  const Trace& trace_;
  uint64_t steps_ = 0;
};

size_t count_nones(std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find("None"); at != std::string_view::npos; at = text.find("None", at + 1)) ++count;
  return count;
}

unsigned choose_concessions(const jinja::Template& layout, const Conversation& conversation) {
  const unsigned possible = possible_concessions(conversation);
  const Trace trace(conversation);
  Trials trials(layout, trace);
  unsigned best = 0;
  int fewest_faults = INT_MAX;
  unsigned concessions = 0;
  do {
    if (const auto prompt = trials.render(concessions)) {
      int faults = trace.count_faults(*prompt, concessions);
      if ((possible & ~concessions & kEmptyContent) != 0 && count_nones(*prompt) != 0) {
        const auto emptied = trials.render(concessions | kEmptyContent);
        faults += emptied && count_nones(*emptied) < count_nones(*prompt) ? 1 : 0;
      }
      if (faults < fewest_faults) best = concessions;
      fewest_faults = std::min(fewest_faults, faults);
    }
    concessions = (concessions - possible) & possible;  // the next larger subset
  } while (fewest_faults != 0 && concessions != 0 && !trials.exhausted());
  return best;
}

}  // namespace

jinja::Text render_fitted(const jinja::Template& layout, const Conversation& conversation) {
  return layout.render(template_variables(conversation, choose_concessions(layout, conversation)));
}

}  // namespace ridge::text
