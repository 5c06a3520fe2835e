#include <fmt/core.h>

#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/text_file.h"
#include "commands.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {

void execute(const PerplexityCommand& command) {
  const std::string text = base::read_text_file(command.file);
  const Model model = load_model(command.model);
  std::vector<Token> tokens = model.tokenize(text, {.control_tokens = false});
  if (command.max_tokens && *command.max_tokens < tokens.size()) tokens.resize(*command.max_tokens);

  ProgressBar bar("Scoring", ProgressBar::Unit::tokens);
  const Perplexity result = model.perplexity(tokens, {.progress = bar.callback()});

  if (command.json) {
    base::JsonWriter out;
    out.begin_object().field("perplexity", result.perplexity).field("tokens", result.tokens);
    print_line(out.field("context", model.context_limit()).end_object().text());
  } else {
    print_line(fmt::format("perplexity {:.4f} over {} tokens, in windows of {}", result.perplexity, result.tokens,
                           model.context_limit()));
  }
}

}  // namespace dunnock::cli
