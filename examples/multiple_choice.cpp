// Answers a question by scoring each option, all in one pass. Usage: multiple_choice [MODEL]

#include <dunnock/dunnock.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  const auto model = dunnock::Model::load(argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct");
  auto session = model.session();
  session.prefill("The largest planet in the solar system is");

  // An option continues the prompt, so it brings its own leading space.
  const std::vector<std::string> options = {" Mars", " Jupiter", " Mercury", " Venus"};
  const auto scores = session.score(options);
  for (std::size_t i = 0; i < options.size(); ++i) std::cout << scores[i].logprob << '\t' << options[i] << '\n';

  const auto best = std::ranges::max_element(scores, {}, &dunnock::Score::logprob);
  std::cout << "Answer:" << options[best - scores.begin()] << '\n';
} catch (const dunnock::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
