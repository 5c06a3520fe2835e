#pragma once

#include <vector>

#include "base/json.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"

// The steps of tokenizer.json. Whatever is not implemented is an error that names it.
namespace dunnock::text {

/// The steps under `key`, such as "normalizer", with every Sequence flattened.
std::vector<base::Json> flattened_steps(const base::Json& root, std::string_view key);

[[noreturn]] void reject_step(const base::Json& step, std::string_view what);

std::vector<Normalizer> read_normalizers(const base::Json& root);
std::vector<PreTokenizer> read_pre_tokenizers(const base::Json& root);

/// Tokens become text by their vocabulary's spelling. Throws if the decoder asks for anything else.
void check_decoder(const base::Json& root);

}  // namespace dunnock::text
