#include "inputs.h"

#include "base/fail.h"

namespace dunnock::server {

std::vector<Token> read_ids(const base::Json& list) {
  std::vector<Token> ids;
  for (const base::Json& id : list.items()) ids.push_back(id.as<Token>());
  return ids;
}

Input read_input(const base::Json& value) {
  if (value.is_array()) return read_ids(value);
  return value.as<std::string>();
}

std::vector<Token> prompt_tokens(const Model& model, const Input& prompt) {
  const auto* text = std::get_if<std::string>(&prompt);
  if (text == nullptr) return std::get<std::vector<Token>>(prompt);
  model.refuse_if_far_too_long(*text, "the prompt");
  return model.tokenize_prompt(*text);
}

std::string Speller::text_of(const Input& input) {
  constexpr std::size_t most_bytes = 32'000'000;
  const auto* tokens = std::get_if<std::vector<Token>>(&input);
  if (tokens == nullptr) return std::get<std::string>(input);
  for (const Token token : *tokens) bytes_ += model_.tokenizer()->bytes(token).size();
  if (bytes_ > most_bytes) fail(ErrorKind::invalid_argument, "the ids spell more than {} bytes of text", most_bytes);
  return model_.detokenize(*tokens);
}

}  // namespace dunnock::server
