#include "format/diagnosis.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/utf8.h"

namespace ridge::format {
namespace {

constexpr int64_t kMaxTensorValues = int64_t{1} << 40;

struct Signature {
  std::string_view prefix;  // in lower case
  std::string_view diagnosis;
};

constexpr std::string_view kWebPage =
    "this is an HTML page, not a model. The download probably needed a login, or used a /blob/ link for a /resolve/ "
    "one";
constexpr std::string_view kOldFormat = "this is the GGML format that GGUF replaced. Download a GGUF of the model";

constexpr Signature kSignatures[] = {
    {"version https://git-lfs", "this is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository"},
    {"<!doctype", kWebPage},
    {"<html", kWebPage},
    {"<head", kWebPage},
    {"<?xml", "this is an XML document, probably a server's error reply. Download the model again"},
    {"{\"error", "this is a server's error reply, not a model. Download the model again"},
    {"pk\x03\x04", "this is a ZIP archive or a PyTorch checkpoint. Ridge reads GGUF and safetensors"},
    {"\x1f\x8b\x08", "this is a gzip archive. Unpack it first"},
    {"lmgg", kOldFormat},
    {"tjgg", kOldFormat},
};

}  // namespace

std::string printable(std::string_view text, size_t limit) {
  std::string out;
  while (!text.empty() && out.size() < limit) {
    const utf8::Character next = utf8::decode(text);
    if (next.code == '\n') {
      out += "\\n";
    } else if (next.code < 0x20 || (next.code >= 0x7f && next.code < 0xa0)) {
      out += fmt::format("\\x{:02x}", static_cast<uint32_t>(next.code));
    } else {
      utf8::append(out, next.code);
    }
    text.remove_prefix(next.size);
  }
  return text.empty() ? out : out + "...";
}

void reject_impostor(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty. Download it again");
  std::string_view head = bytes.substr(0, 512);
  if (head.find_first_not_of('\0') == std::string_view::npos) {
    throw InputError("the file starts with zeros, as an unfinished download does. Download it again");
  }
  if (head.starts_with("\xEF\xBB\xBF")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.size(), head.find_first_not_of(" \t\r\n")));
  for (const Signature& signature : kSignatures) {
    if (equal_ignoring_case(head.substr(0, signature.prefix.size()), signature.prefix)) {
      throw InputError("{}", signature.diagnosis);
    }
  }
}

void throw_truncated(uint64_t size, uint64_t needed) {
  throw InputError("the file is truncated: it has {} of {} bytes, so {} are missing. Download it again", size, needed,
                   needed - size);
}

void check_shape(const Tensor& tensor) {
  int64_t values = 1;
  for (const int64_t size : tensor.shape) {
    if (size == 0) throw InputError("tensor {} has a dimension of 0", printable(tensor.name));
    if (size < 0 || size > kMaxTensorValues / values) {
      throw InputError("tensor {} has a dimension of {}, which takes it past the limit of 2^40 values",
                       printable(tensor.name), static_cast<uint64_t>(size));
    }
    values *= size;
  }
  const quant::TypeInfo& type = quant::info(tensor.type);
  if (tensor.columns() % type.block_values != 0) {
    throw InputError("tensor {} has rows of {} values, but {} needs a multiple of {}", printable(tensor.name),
                     tensor.columns(), type.name, type.block_values);
  }
}

void check_no_overlap(std::vector<Extent> tensors) {
  std::ranges::sort(tensors, {}, &Extent::data);
  for (size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i - 1].data + tensors[i - 1].bytes > tensors[i].data) {
      throw InputError("the file is damaged: tensors {} and {} overlap", printable(tensors[i - 1].name),
                       printable(tensors[i].name));
    }
  }
}

}  // namespace ridge::format
