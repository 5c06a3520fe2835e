#include "base/json_writer.h"
#include "fields.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr std::size_t most_targets = 16384;

}  // namespace

void answer_score(Service& service, Exchange& exchange) {
  Fields fields(exchange.request());
  const std::optional<base::Json> prompt = fields.find("prompt");
  const base::Json listed = fields.require("targets");
  const ScoreOptions options = {.temperature = fields.get<float>("temperature").value_or(1)};
  fields.finish();
  if (!listed.is_array() || listed.size() > most_targets) {
    refuse("targets", "must be a list of at most " + std::to_string(most_targets));
  }
  std::vector<Input> targets;
  for (const base::Json& target : listed.items()) targets.push_back(read_input(target));

  const std::vector<Token> tokens = prompt_tokens(service.model, prompt ? read_input(*prompt) : Input());
  const std::vector<Score> scores = service.score(tokens, targets, options, [&] { return exchange.cancelled(); });

  base::JsonWriter out;
  out.begin_object().key("targets").begin_array();
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const auto* text = std::get_if<std::string>(&targets[i]);
    out.begin_object().field("text", text != nullptr ? *text : service.model.detokenize(scores[i].tokens));
    out.key("tokens").array(scores[i].tokens).key("logprobs").array(scores[i].logprobs);
    out.field("logprob", scores[i].logprob).field("greedy", scores[i].greedy).end_object();
  }
  exchange.send_json(out.end_array().end_object().text());
}

}  // namespace dunnock::server
