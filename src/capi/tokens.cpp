#include <cstdlib>
#include <new>

#include "capi/model.h"
#include "server/completion_prompt.h"

namespace ridge::capi {
namespace {

// For ridge_free(), with a zero after the last item.
template <class T>
T* copy_for_caller(std::span<const T> items) {
  auto* copy = static_cast<T*>(std::calloc(items.size() + 1, sizeof(T)));
  if (copy == nullptr) throw std::bad_alloc();
  std::ranges::copy(items, copy);
  return copy;
}

text::EncodeOptions read_flags(uint32_t flags) {
  if (flags > (RIDGE_ADD_SPECIAL | RIDGE_PARSE_SPECIAL)) throw UsageError("the flags {:#x} have an unknown bit", flags);
  return {.add_special = (flags & RIDGE_ADD_SPECIAL) != 0, .parse_special = (flags & RIDGE_PARSE_SPECIAL) != 0};
}

}  // namespace
}  // namespace ridge::capi

ridge_error* ridge_tokenize(const ridge_model* model, const char* text, size_t length, uint32_t flags, int32_t** tokens,
                            size_t* count) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    output(tokens, "tokens");
    output(count, "count");
    const std::span bytes = array(text, length, "text");
    const std::vector<int32_t> ids = lease_of(model)->tokenizer().encode({bytes.data(), length}, read_flags(flags));
    *tokens = copy_for_caller<int32_t>(ids);
    *count = ids.size();
  });
}

ridge_error* ridge_detokenize(const ridge_model* model, const int32_t* tokens, size_t count, uint32_t flags,
                              char** text, size_t* length) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    output(text, "text");
    output(length, "length");
    const ridge::server::Lease lease = lease_of(model);
    const std::span ids = array(tokens, count, "tokens");
    for (const int32_t token : ids) ridge::server::check_token(*lease, token);
    const std::string decoded = lease->tokenizer().decode(ids, read_flags(flags).parse_special);
    *text = copy_for_caller<char>(decoded);
    *length = decoded.size();
  });
}
