// Samples four continuations of one prompt together, and goes on from the likeliest. Usage: best_of_n [MODEL]

#include <dunnock/dunnock.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  const auto model = dunnock::Model::load(argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct");
  auto session = model.session();
  session.prefill("The best thing about winter is");

  const auto candidates =
      session.decode({.max_tokens = 16, .candidates = 4, .seed = 1, .stop = {".", "\n"}, .temperature = 0.8F})
          .candidates;
  for (const auto& candidate : candidates) std::cout << candidate.score << '\t' << candidate.text << '\n';

  const auto best = std::ranges::max_element(candidates, {}, &dunnock::Candidate::score);
  session.choose(best - candidates.begin());
  std::cout << "Best:" << best->text << '\n';
  std::cout << "Then:" << session.decode({.max_tokens = 16, .temperature = 0}).text() << '\n';
} catch (const dunnock::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
