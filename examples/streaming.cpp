// Prints text as it is generated. Usage: streaming [MODEL]

#include <dunnock/dunnock.h>

#include <iostream>

int main(int argc, char** argv) try {
  const auto model = dunnock::Model::load(argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct");
  auto session = model.session();
  session.prefill("The capital of France is");

  const auto generation = session.decode({.max_tokens = 32, .stop = {"."}, .temperature = 0},
                                         [](const dunnock::Piece& piece) { std::cout << piece.text << std::flush; });

  std::cout << '\n' << "Ended by: " << to_string(generation.candidates[0].finish_reason) << '\n';
} catch (const dunnock::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
