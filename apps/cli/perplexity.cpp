#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/text_file.h"
#include "commands.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

/// With none of the flags that would change its predictions.
Model load_reference(const std::string& source, const LoadOptions& load) {
  return load_model(
      {source,
       {.threads = load.threads, .context = load.context, .prefill_chunk = load.prefill_chunk, .device = load.device}});
}

void print_perplexity_json(const Comparison& result, std::size_t window, bool compared) {
  base::JsonWriter out;
  out.begin_object().field("perplexity", result.perplexity).field("tokens", result.tokens).field("context", window);
  if (compared) {
    out.field("reference_perplexity", result.reference_perplexity).field("kl_divergence", result.kl_divergence);
    out.field("same_top_token", result.same_top_token);
  }
  print_line(out.end_object().text());
}

void print_perplexity(const Comparison& result, std::size_t window, bool compared) {
  print_line(
      fmt::format("perplexity {:.4f} over {} tokens, in windows of {}", result.perplexity, result.tokens, window));
  if (!compared) return;
  print_line(fmt::format("{:+.2f}% against {:.4f}, KL divergence {:.5f}, same top token {:.1f}%",
                         100 * (result.perplexity / result.reference_perplexity - 1), result.reference_perplexity,
                         result.kl_divergence, 100 * result.same_top_token));
}

}  // namespace

void execute(const PerplexityCommand& command) {
  const std::string text = base::read_text_file(command.file);
  const Model model = load_model(command.model);
  std::optional<Model> reference;
  if (command.against) reference = load_reference(*command.against, command.model.load);
  std::vector<Token> tokens = model.tokenize(text, {.control_tokens = false});
  if (command.max_tokens && *command.max_tokens < tokens.size()) tokens.resize(*command.max_tokens);

  ProgressBar bar("Scoring", ProgressBar::Unit::tokens);
  const std::size_t window = std::min(model.context_limit(), reference.value_or(model).context_limit());
  const PerplexityOptions options = {.window = window, .progress = bar.callback()};
  const Comparison result =
      reference ? model.perplexity_against(*reference, tokens, options) : Comparison{model.perplexity(tokens, options)};
  (command.json ? print_perplexity_json : print_perplexity)(result, window, reference.has_value());
}

}  // namespace dunnock::cli
