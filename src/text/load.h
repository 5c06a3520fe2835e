#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include "dunnock/tokenizer.h"

namespace dunnock::formats {
class Gguf;
class GgufWriter;
}  // namespace dunnock::formats

namespace dunnock::text {

/// Of a tokenizer, and of a model's settings.
inline constexpr std::size_t max_end_tokens = 1024;

/// The tokenizer of a Hugging Face folder, or null if the folder has none. The special tokens come from
/// tokenizer_config.json, generation_config.json and config.json.
std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder);

/// The tokenizer in a GGUF's metadata, or null if the file has none. It keeps no view of the file.
std::shared_ptr<const Tokenizer> load_tokenizer(const formats::Gguf& file);

/// Sets the `tokenizer.*` keys, all but the chat template, from a Hugging Face folder. The vocabulary is padded or cut
/// to the `rows` of the model's embedding. A folder without a tokenizer gives the tokenizer model "none".
void write_tokenizer(const std::filesystem::path& folder, std::size_t rows, formats::GgufWriter& writer);

}  // namespace dunnock::text
