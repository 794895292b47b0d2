#include "text/tokenizer/json_document.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json_parsing.h"
#include "base/text_file.h"
#include "format/hugging_face/folder.h"
#include "text/tokenizer/word_models.h"

namespace ridge::text {
namespace {

using nlohmann::json;

constexpr int64_t kMaxFileBytes = int64_t{256} << 20;
constexpr int kMaxDepth = 64;
constexpr size_t kListDepth = 3;  // of the entries of model.vocab and model.merges

// Receives nlohmann's SAX events, and builds the document less the entries of the two lists.
class DocumentBuilder {
 public:
  DocumentBuilder(json& document, VocabularyLists& lists) : slot_(&document), lists_(lists) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  static bool binary(const json::binary_t& /*bytes*/) { return false; }

  bool string(const std::string& text) {
    if (current_list() != List::kMerges) return add(text);
    // A merge is "LEFT RIGHT" in older files, and [LEFT, RIGHT] in newer ones.
    const size_t space = in_pair_ ? std::string::npos : text.find(' ', 1);
    lists_.merge_parts.push_back(std::string_view(text).substr(0, space));
    if (space != std::string::npos) lists_.merge_parts.push_back(std::string_view(text).substr(space + 1));
    return in_pair_ || end_merge();
  }

  bool key(const std::string& text) {
    if (current_list() == List::kVocabulary) {
      lists_.spellings.push_back(text);
      return true;
    }
    if (open_.size() == 1) in_model_ = text == "model";
    if (open_.size() < kListDepth) list_ = open_.size() == 2 && in_model_ ? list_named(text) : List::kNone;
    slot_ = &(*open_.back())[text];
    return true;
  }

  bool start_object(size_t /*count*/) {
    open_.push_back(&place(json::object()));
    if (current_list() == List::kMerges) refuse_entry();
    return true;
  }

  bool start_array(size_t /*count*/) {
    if (current_list() == List::kMerges && !in_pair_) return in_pair_ = true;
    open_.push_back(&place(json::array()));
    if (current_list() == List::kVocabulary) list_ = List::kNone;  // Unigram's, which is refused later by its name
    return true;
  }

  bool end_array() { return std::exchange(in_pair_, false) ? end_merge() : end_object(); }
  bool end_object() {
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const std::exception& /*error*/) {
    error_byte = position;
    return false;
  }

  size_t error_byte = 0;

 private:
  enum class List { kNone, kVocabulary, kMerges };

  static List list_named(std::string_view key) {
    return key == "vocab" ? List::kVocabulary : key == "merges" ? List::kMerges : List::kNone;
  }

  List current_list() const { return open_.size() == kListDepth ? list_ : List::kNone; }

  [[noreturn]] void refuse_entry() const {
    if (list_ == List::kVocabulary) throw InputError("model.vocab must map each token to its id");
    throw InputError("merge {} of model.merges is not a pair of tokens", merges_);
  }

  bool end_merge() {
    if (lists_.merge_parts.size() != 2 * (merges_ + 1)) refuse_entry();
    ++merges_;
    return true;
  }

  bool add(json value) {
    if (current_list() == List::kVocabulary) {
      lists_.ids.push_back(to_token(value));
    } else {
      place(std::move(value));
    }
    return true;
  }

  json& place(json value) {
    if (current_list() != List::kNone) refuse_entry();
    if (++values_ > kMaxJsonDocumentValues) {
      throw InputError("it has more than the limit of {} values besides its vocabulary", kMaxJsonDocumentValues);
    }
    if (!open_.empty() && open_.back()->is_array()) return open_.back()->emplace_back(std::move(value));
    return *slot_ = std::move(value);
  }

  json* slot_;  // for the value of the last key
  std::vector<json*> open_;
  int64_t values_ = 0;
  VocabularyLists& lists_;
  bool in_model_ = false;
  bool in_pair_ = false;
  List list_ = List::kNone;
  size_t merges_ = 0;
};

}  // namespace

json parse_tokenizer_json(const std::filesystem::path& path, VocabularyLists& lists) {
  const std::string text = read_text_file(path, kMaxFileBytes);
  const std::string name = path.filename().string();
  if (text.starts_with("version https://git-lfs")) {
    throw InputError("{} is a Git LFS pointer. Fetch the file itself with 'git lfs pull'", name);
  }
  check_json_bounds(text, name, {.depth = kMaxDepth, .values = kMaxMerges, .keys = kMaxVocabulary});
  json document;
  if (DocumentBuilder builder(document, lists); !json::sax_parse(text, &builder)) {
    throw InputError("{} is not valid JSON at byte {} of {}. If it was cut short, download it again", name,
                     builder.error_byte, text.size());
  }
  if (!document.is_object()) throw InputError("{} holds a JSON {}, not an object", name, document.type_name());
  return document;
}

json parse_optional_config(const std::filesystem::path& folder, std::string_view name) {
  const auto path = format::find_in_folder(folder, name);
  VocabularyLists unused;
  return path ? parse_tokenizer_json(*path, unused) : json::object();
}

const json& member(const json& object, std::string_view key) {
  static const json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

Token to_token(const json& id) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= kMaxVocabulary) {
    throw InputError("{} is no token id: those run from 0 to {}", id.dump(), kMaxVocabulary - 1);
  }
  return id.get<Token>();
}

}  // namespace ridge::text
