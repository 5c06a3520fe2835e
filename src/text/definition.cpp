#include "text/definition.h"

#include <algorithm>

#include "base/fail.h"
#include "text/load.h"

namespace dunnock::text {

const Vocabulary& Definition::vocabulary() const {
  return std::visit([](const auto& chosen) -> const Vocabulary& { return chosen.vocabulary(); }, model);
}

Token Definition::unknown() const {
  return std::visit([](const auto& chosen) { return chosen.unknown(); }, model);
}

bool Definition::has_prefix_space() const {
  if (vocabulary().spelling() == Spelling::wordpiece) return true;
  const auto prepends = [](const Normalizer& step) {
    const auto* prepend = std::get_if<Prepend>(&step);
    return prepend != nullptr && (prepend->prefix == word_marker || prepend->prefix == " ");
  };
  const auto marks = [](const PreTokenizer& step) {
    const auto* metaspace = std::get_if<Metaspace>(&step);
    return metaspace != nullptr && metaspace->scheme != PrependScheme::never;
  };
  return std::ranges::any_of(normalizers, prepends) || std::ranges::any_of(pre_tokenizers, marks);
}

bool Definition::is_gemma4() const {
  return vocabulary().spelling() == Spelling::sentencepiece &&
         std::ranges::any_of(added, [](const AddedToken& token) { return token.content == "<turn|>"; });
}

void Definition::add_end_token(Token token) {
  const bool known = std::find(special.end.begin(), special.end.end(), token) != special.end.end();
  if (known || !vocabulary().contains(token)) return;
  if (special.end.size() == max_end_tokens) {
    fail(ErrorKind::unsupported, "the model has more than {} end tokens", max_end_tokens);
  }
  special.end.push_back(token);
}

}  // namespace dunnock::text
