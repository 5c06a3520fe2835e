// A sampler of your own, which writes without one letter. Usage: custom_sampler [MODEL]

#include <dunnock/dunnock.h>

#include <iostream>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

class Lipogram final : public dunnock::Sampler {
 public:
  Lipogram(const dunnock::Tokenizer& tokenizer, std::string_view letters) {
    for (dunnock::Token token = 0; token < static_cast<dunnock::Token>(tokenizer.size()); ++token) {
      if (tokenizer.bytes(token).find_first_of(letters) != std::string_view::npos) banned_.push_back(token);
    }
  }

  dunnock::Token sample(std::span<float> logits, const dunnock::Draw& draw) override {
    for (const dunnock::Token token : banned_) logits[token] = -std::numeric_limits<float>::infinity();
    // The built-in filters and draw do the rest, with the options and seed of the call.
    return dunnock::sample({.values = logits}, draw).token;
  }

 private:
  std::vector<dunnock::Token> banned_;
};

int main(int argc, char** argv) try {
  const auto model = dunnock::Model::load(argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct");
  const auto sampler = std::make_shared<Lipogram>(*model.tokenizer(), "eE");

  const auto generation = model.generate("It was a dark and stormy",
                                         {.max_tokens = 32, .seed = 1, .temperature = 0.7F, .sampler = sampler});
  std::cout << generation.text() << '\n';
} catch (const dunnock::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
