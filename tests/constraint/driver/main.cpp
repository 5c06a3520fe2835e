// Runs constraints for the Python tests: constraint_driver VOCABULARY.gguf < requests > answers
//
// Each line of input is {"schema": TEXT, "texts": [TEXT...], "walks": N}, or has "regex", "grammar" or "choices" in
// place of "schema". Its answer is {"error": MESSAGE} or {"accepted": [BOOL...], "walks": [TEXT...], "seconds": N},
// with the walks that came to an end and the processor time. A dead end is fatal. A request may also have "tidy":
// false, and "digits": true for walks that take a digit wherever they may, and give an error if a number does not end.
// With "lenient": true, what cannot be enforced is left out.

#include <bit>
#include <ctime>
#include <iostream>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "constraint/schema/enforceable.h"
#include "dunnock/constraints.h"
#include "formats/gguf.h"
#include "text/load.h"

namespace dunnock {
namespace {

std::shared_ptr<const Constraint> compile(const base::Json& request) {
  if (const auto schema = request.find("schema")) {
    const JsonSchemaOptions options = {.tidy = request.get("tidy", true)};
    if (!request.get("lenient", false)) return json_schema_constraint(schema->as_string(), options);
    const auto try_schema = [](const std::string& text) { json_schema_constraint(text); };
    return json_schema_constraint(constraint::enforceable_part(schema->as_string(), try_schema).schema, options);
  }
  if (const auto pattern = request.find("regex")) return regex_constraint(pattern->as_string());
  if (const auto grammar = request.find("grammar")) return grammar_constraint(grammar->as_string());
  std::vector<std::string> choices;
  for (const base::Json& choice : request.at("choices").items()) choices.emplace_back(choice.as_string());
  return choice_constraint(choices);
}

bool in_string(std::string_view json) {
  bool inside = false;
  for (std::size_t i = 0; i < json.size(); i += json[i] == '\\' ? 2 : 1) inside ^= json[i] == '"';
  return inside;
}

class Driver {
 public:
  explicit Driver(std::shared_ptr<const Tokenizer> tokenizer)
      : tokenizer_(std::move(tokenizer)), mask_((tokenizer_->size() + 31) / 32) {
    for (Token token = 0; std::cmp_less(token, tokenizer_->size()); ++token) {
      const std::string_view bytes = tokenizer_->bytes(token);
      if (!bytes.empty() && bytes.find_first_not_of("0123456789") == std::string_view::npos) digits_.push_back(token);
      if (bytes.size() != 1) continue;
      single_bytes_.push_back(token);
      if (std::string_view("\"}],@").find(bytes) != std::string_view::npos) closers_.push_back(token);
    }
  }

  std::string answer(const base::Json& request) {
    try {
      return follow(request);
    } catch (const Error& error) {
      return base::JsonWriter().begin_object().field("error", error.what()).end_object().text();
    }
  }

 private:
  std::string follow(const base::Json& request) {
    const std::clock_t start = std::clock();
    const auto constraint = compile(request);
    base::JsonWriter out;
    out.begin_object().key("accepted").begin_array();
    for (const base::Json& text : request.at("texts").items()) out.value(accepts(*constraint, text.as_string()));
    out.end_array().key("walks").begin_array();
    for (int i = request.get("walks", 0); i > 0; --i) {
      if (const auto text = walk(*constraint, request.get("digits", false))) out.value(*text);
    }
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    return out.end_array().field("seconds", seconds).end_object().text();
  }

  void compute_mask(ConstraintState& state) {
    std::fill(mask_.begin(), mask_.end(), 0);
    state.allow(mask_);
  }

  bool allowed(Token token) const { return (mask_[token / 32] >> (token % 32) & 1) != 0; }

  bool accepts(const Constraint& constraint, std::string_view text) {
    const auto state = constraint.start(tokenizer_);
    for (const Token token : tokenizer_->encode(text, {.control_tokens = false, .at_start = false})) {
      compute_mask(*state);
      if (!allowed(token)) return false;
      state->advance(token);
    }
    return state->complete();
  }

  std::optional<Token> pick_from(const std::vector<Token>& tokens) {
    std::vector<Token> candidates;
    for (const Token token : tokens) {
      if (allowed(token)) candidates.push_back(token);
    }
    if (candidates.empty()) return {};
    return candidates[random_() % candidates.size()];
  }

  std::optional<Token> pick_any() {
    const std::size_t offset = random_() % mask_.size();
    for (std::size_t i = 0; i < mask_.size(); ++i) {
      const std::size_t word = (offset + i) % mask_.size();
      if (mask_[word] == 0) continue;
      const int turn = static_cast<int>(random_() % 32);
      return static_cast<Token>(32 * word + (std::countr_zero(std::rotr(mask_[word], turn)) + turn) % 32);
    }
    return {};
  }

  /// Takes closing punctuation ever more often, so that most walks end.
  std::optional<std::string> walk(const Constraint& constraint, bool favours_digits) {
    const auto state = constraint.start(tokenizer_);
    std::string text;
    int digits_in_a_row = 0;
    for (unsigned step = 0; step < 1500; ++step) {
      compute_mask(*state);
      std::optional<Token> token = favours_digits && !in_string(text) ? pick_from(digits_) : std::nullopt;
      const bool goes_on = token.has_value();
      digits_in_a_row = goes_on ? digits_in_a_row + 1 : 0;
      if (digits_in_a_row > 500) fail(ErrorKind::unsupported, "endless number: {}", base::printable(text));
      if (!token && random_() % 400 < 40 + step) token = pick_from(closers_);
      if (!token && random_() % 3 != 0) token = pick_from(single_bytes_);
      if (!token) token = pick_any();
      if (state->complete() && !goes_on && (!token || random_() % 4 == 0)) {
        if (!base::is_valid_utf8(text)) throw std::runtime_error("invalid UTF-8: " + base::printable(text, 2000));
        return text;
      }
      if (!token) throw std::runtime_error("dead end after: " + base::printable(text, 2000));
      state->advance(*token);
      text += tokenizer_->bytes(*token);
    }
    return {};
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::vector<std::uint32_t> mask_;
  std::vector<Token> single_bytes_;
  std::vector<Token> closers_;
  std::vector<Token> digits_;
  std::mt19937 random_{1};
};

}  // namespace
}  // namespace dunnock

int main(int argc, char** argv) {
  using namespace dunnock;
  std::string line;
  try {
    if (argc != 2) throw std::runtime_error("usage: constraint_driver VOCABULARY.gguf");
    Driver driver(text::load_tokenizer(formats::Gguf(argv[1])));
    while (std::getline(std::cin, line)) std::cout << driver.answer(base::Json::parse(line)) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\nin " << line << '\n';
    return 1;
  }
}
