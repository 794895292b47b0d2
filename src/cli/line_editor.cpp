#include "cli/line_editor.h"

#include <histedit.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <new>

#include "base/error.h"
#include "cli/command.h"

namespace ridge::cli {
namespace {

// Makes this thread's locale UTF-8, as a model's text is. In the C locale, libedit drops every other character.
class Utf8Locale {
 public:
  Utf8Locale() : utf8_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(uselocale(utf8_)) {}
  ~Utf8Locale() {
    uselocale(previous_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;

 private:
  locale_t utf8_;
  locale_t previous_;
};

std::optional<std::string> read_plain_line(const char* prompt) {
  std::fputs(prompt, stderr);
  std::string line;
  for (int c = 0; (c = std::getchar()) != '\n'; line += static_cast<char>(c)) {
    if (c == EOF) return {};
  }
  return line;
}

using HistoryPointer = std::unique_ptr<History, decltype(&history_end)>;

HistoryPointer load_history(const std::filesystem::path& file) {
  constexpr int kHistoryLines = 1000;
  HistoryPointer lines(history_init(), &history_end);
  if (!lines) throw std::bad_alloc();
  HistEvent event;
  history(lines.get(), &event, H_SETSIZE, kHistoryLines);
  history(lines.get(), &event, H_SETUNIQUE, 1);
  if (!file.empty()) history(lines.get(), &event, H_LOAD, file.c_str());
  return lines;
}

// Reads the file anew, to keep what other chats have added. A history that cannot be written is not worth a message.
void append_to_history(const std::filesystem::path& file, const std::string& text) {
  const HistoryPointer lines = load_history(file);
  const std::string partial = fmt::format("{}.{}.partial", file.string(), getpid());
  HistEvent event;
  history(lines.get(), &event, H_ENTER, text.c_str());
  if (history(lines.get(), &event, H_SAVE, partial.c_str()) < 0 || std::rename(partial.c_str(), file.c_str()) != 0) {
    std::remove(partial.c_str());
  }
}

unsigned char insert_line_end(EditLine* editor, wint_t /*key*/) {
  return el_winsertstr(editor, L"\n") == 0 ? CC_REFRESH : CC_ERROR;
}

// Called at the mark with which a terminal starts a paste. All up to the closing mark is text, and no key.
unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  constexpr std::wstring_view kEnd = L"\033[201~";
  std::wstring text;
  wchar_t line_end = 0;  // the last character, if it ended a line: the other kind may follow as its second half
  for (wchar_t c = 0; !text.ends_with(kEnd);) {
    if (el_wgetc(editor, &c) != 1) return CC_EOF;
    const bool ends_line = c == L'\r' || c == L'\n';
    const bool second_half = ends_line && line_end != 0 && c != line_end;
    line_end = ends_line && !second_half ? c : 0;
    if (!second_half && c != 0) text += ends_line ? L'\n' : c;
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

void bind_keys(EditLine* editor) {
  el_set(editor, EL_EDITOR, "emacs");
  el_wset(editor, EL_ADDFN, L"ridge-paste", L"Insert pasted text", &insert_paste);
  el_wset(editor, EL_ADDFN, L"ridge-line-end", L"Start another line", &insert_line_end);
  for (const auto& [keys, action] : {std::pair{"^I", "ed-insert"},  // a pasted tab is text
                                     {"^R", "em-inc-search-prev"},
                                     {"^W", "ed-delete-prev-word"},
                                     {"\\e[3~", "ed-delete-next-char"},
                                     {"\\e[1;5C", "em-next-word"},
                                     {"\\e[1;5D", "ed-prev-word"},
                                     {"\\e[200~", "ridge-paste"},
                                     {"\\e\\r", "ridge-line-end"},
                                     {"\\e\\n", "ridge-line-end"}}) {
    el_set(editor, EL_BIND, keys, action, nullptr);
  }
}

void ask_for_paste_marks(bool wanted) {
  const char* terminal = std::getenv("TERM");
  if (terminal == nullptr || std::string_view(terminal) == "dumb") return;
  std::fputs(wanted ? "\033[?2004h" : "\033[?2004l", stderr);
}

}  // namespace

class LineEditor::Libedit {
 public:
  explicit Libedit(std::filesystem::path history_file) : history_file_(std::move(history_file)) {
    const Utf8Locale locale;
    history_ = load_history(history_file_);
    editor_.reset(el_init("ridge", stdin, stderr, stderr));
    if (!editor_) throw std::bad_alloc();
    el_set(editor_.get(), EL_CLIENTDATA, &prompt_);
    el_set(editor_.get(), EL_PROMPT, &prompt_of);
    el_set(editor_.get(), EL_HIST, &history, history_.get());
    bind_keys(editor_.get());
  }

  std::optional<std::string> read_line(const char* prompt) {
    const Utf8Locale locale;
    prompt_ = prompt;
    el_resize(editor_.get());
    int size = 0;
    ask_for_paste_marks(true);
    const char* typed = el_gets(editor_.get(), &size);
    ask_for_paste_marks(false);
    if (typed == nullptr || size <= 0) return {};
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    return line;
  }

  bool has_text() const {
    const LineInfoW* line = el_wline(editor_.get());
    return line->lastchar != line->buffer;
  }

  void remember(const std::string& text) {
    constexpr size_t kMostSavedBytes = 16 << 10;
    const Utf8Locale locale;
    HistEvent event;
    history(history_.get(), &event, H_ENTER, text.c_str());
    if (!history_file_.empty() && text.size() <= kMostSavedBytes) append_to_history(history_file_, text);
  }

 private:
  static const char* prompt_of(EditLine* editor) {
    void* prompt = nullptr;
    el_get(editor, EL_CLIENTDATA, &prompt);
    return *static_cast<const char**>(prompt);
  }

  const char* prompt_ = "";
  std::filesystem::path history_file_;
  HistoryPointer history_{nullptr, &history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, &el_end};
};

LineEditor::LineEditor(const std::filesystem::path& history_file)
    : libedit_(isatty(STDERR_FILENO) != 0 ? std::make_unique<Libedit>(history_file) : nullptr) {}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  return libedit_ ? libedit_->read_line(prompt) : read_plain_line(prompt);
}

std::optional<std::string> LineEditor::read() {
  constexpr std::string_view kQuotes = R"(""")";
  std::string text;
  while (true) {
    const std::optional<std::string> line = read_line(text.empty() ? "> " : "  ");
    if (!line) {
      if (!interrupt_requested() || (text.empty() && !(libedit_ && libedit_->has_text()))) return {};
      clear_interrupt();
      if (interrupt_requested()) return {};
      std::fputs("\n", stderr);
      return "";
    }
    text += *line;
    if (text.starts_with(kQuotes)) {
      // A paste that goes on after its own closing quotes is no open block.
      if (text.find(kQuotes, kQuotes.size()) != std::string::npos) break;
      text += '\n';
    } else if (text.ends_with('\\')) {
      text.back() = '\n';
    } else {
      break;
    }
  }
  if (text.size() >= 2 * kQuotes.size() && text.starts_with(kQuotes) && text.ends_with(kQuotes)) {
    text = text.substr(kQuotes.size(), text.size() - 2 * kQuotes.size());
    if (text.starts_with('\n')) text.erase(0, 1);
    if (text.ends_with('\n')) text.pop_back();
  }
  if (libedit_ && !text.empty()) libedit_->remember(text);
  return text;
}

}  // namespace ridge::cli
