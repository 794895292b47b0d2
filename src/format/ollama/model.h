#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "format/readers.h"

namespace ridge::format::ollama {

// The GGUF that a manifest lists, under llama.cpp's names, with the other layers as keys:
//   params    general.sampling.*, and tokenizer.ggml.eos_token_ids for the stop strings that are control tokens
//   system    general.system_prompt
//   template  tokenizer.chat_template, unless the GGUF has one
ModelFile::Contents read_model(const std::filesystem::path& manifest, Scope scope);

// What the manifest asks for and Ridge does not do, a sentence each. Both give nothing for a path that is no manifest.
std::vector<std::string> notes_on(const std::filesystem::path& manifest);
std::vector<std::filesystem::path> adapters_of(const std::filesystem::path& manifest);

// Ollama's own converter names some things differently from llama.cpp's. Throws InputError where that is not undone.
void translate_dialect(ModelFile::Contents& contents);

// A Go template as a Jinja one that writes the same chat, but knows no tools. Throws InputError if it is malformed.
std::string to_jinja(std::string_view source);

}  // namespace ridge::format::ollama
