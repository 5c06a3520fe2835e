// Perplexity on exactly the tokens that llama-perplexity scores: the second half of each window.
// benchmarks/accuracy.py runs it.

#include <fmt/core.h>

#include <cmath>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "base/text_file.h"
#include "dunnock/model.h"

namespace {

double perplexity(const dunnock::Model& model, std::span<const dunnock::Token> tokens, std::size_t window) {
  const dunnock::SpecialTokens& special = model.tokenizer()->special();
  const std::size_t given = window / 2 + 1;
  double sum = 0;
  std::size_t count = 0;
  for (; tokens.size() >= window; tokens = tokens.subspan(window)) {
    std::vector<dunnock::Token> prompt(tokens.data(), tokens.data() + given);
    const std::vector<dunnock::Token> target(tokens.data() + given, tokens.data() + window);
    if (special.add_begin && special.begin) prompt[0] = *special.begin;
    dunnock::Session session = model.session();
    session.prefill(prompt);
    sum += session.score(std::span(&target, 1))[0].logprob;
    count += target.size();
  }
  return std::exp(-sum / static_cast<double>(count));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 6) {
    fmt::print(stderr, "usage: {} MODEL TEXT_FILE WINDOW WINDOWS THREADS\n", arguments[0]);
    return 2;
  }
  const auto model = dunnock::Model::load(arguments[1], {.threads = std::stoul(arguments[5])});
  const auto tokens = model.tokenize_prompt(dunnock::base::read_file(arguments[2]), {.control_tokens = false});
  const std::size_t window = std::stoul(arguments[3]);
  const std::size_t wanted = window * std::stoul(arguments[4]);
  if (window < 4 || wanted == 0 || wanted > tokens.size()) {
    fmt::print(stderr, "the windows must hold at least 4 tokens each, and at most the text's {} in all\n",
               tokens.size());
    return 2;
  }
  fmt::print("{}\n", perplexity(model, std::span(tokens).first(wanted), window));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
