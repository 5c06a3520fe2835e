#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "dunnock/testing.h"

namespace dunnock::testing {

PieceTokenizer::PieceTokenizer(const Options& options)
    : prefix_space_(options.prefix_space), special_{begin_token, options.add_begin, {end_token}} {
  const auto add = [&](const std::string& spelling) {
    if (std::find(spellings_.begin(), spellings_.end(), spelling) == spellings_.end()) spellings_.push_back(spelling);
  };
  for (int byte = 0; byte < 256; ++byte) spellings_.emplace_back(1, static_cast<char>(byte));
  add("<s>");
  add("</s>");
  for (const std::string& piece : options.pieces) {
    if (std::find(options.control.begin(), options.control.end(), piece) == options.control.end()) add(piece);
  }
  first_control_ = spellings_.size();
  for (const std::string& control : options.control) add(control);
}

Token PieceTokenizer::id(std::string_view spelling) const {
  const auto found = std::find(spellings_.begin(), spellings_.end(), spelling);
  if (found == spellings_.end()) fail(ErrorKind::invalid_argument, "no token is \"{}\"", base::printable(spelling));
  return static_cast<Token>(found - spellings_.begin());
}

std::vector<Token> PieceTokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  std::vector<Token> tokens;
  for (std::size_t at = 0; at < text.size(); at += bytes(tokens.back()).size()) {
    const Token token = longest_match(text, at, options);
    if (at == 0 && prefix_space_ && options.at_start && !is_control(token)) tokens.push_back(' ');
    tokens.push_back(token);
  }
  return tokens;
}

std::string_view PieceTokenizer::bytes(Token token) const {
  return token >= 0 && std::cmp_less(token, size()) ? spellings_[token] : std::string_view();
}

bool PieceTokenizer::is_control(Token token) const {
  return token == begin_token || token == end_token ||
         (std::cmp_greater_equal(token, first_control_) && std::cmp_less(token, size()));
}

Token PieceTokenizer::longest_match(std::string_view text, std::size_t at, const EncodeOptions& options) const {
  const auto may_be_control = [&](std::size_t end) {
    const auto overlaps = [&](const TextRange& range) { return range.begin < end && at < range.end; };
    return options.control_tokens && std::none_of(options.plain.begin(), options.plain.end(), overlaps);
  };
  Token best = static_cast<unsigned char>(text[at]);
  for (Token token = begin_token; std::cmp_less(token, size()); ++token) {
    const std::string_view spelling = bytes(token);
    if (spelling.size() <= bytes(best).size() || !text.substr(at).starts_with(spelling)) continue;
    if (!is_control(token) || may_be_control(at + spelling.size())) best = token;
  }
  return best;
}

}  // namespace dunnock::testing
