#include "base/json_writer.h"
#include "fields.h"
#include "inputs.h"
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
  std::vector<std::string> texts;
  reading("targets", [&] {
    Speller speller(service.model);
    for (const base::Json& target : listed.items()) {
      const std::string name = "target " + std::to_string(targets.size());
      if (target.is_string()) service.model.refuse_if_far_too_long(target.as_string(), name);
      texts.push_back(speller.text_of(targets.emplace_back(read_input(target))));
    }
  });
  const std::vector<Token> tokens =
      reading("prompt", [&] { return prompt_tokens(service.model, prompt ? read_input(*prompt) : Input()); });
  const std::vector<Score> scores = service.score(tokens, targets, options, [&] { return exchange.cancelled(); });

  base::JsonWriter out;
  out.begin_object().key("targets").begin_array();
  for (std::size_t i = 0; i < scores.size(); ++i) {
    out.begin_object().field("text", texts[i]);
    out.key("tokens").array(scores[i].tokens).key("logprobs").array(scores[i].logprobs);
    out.field("logprob", scores[i].logprob).field("greedy", scores[i].greedy).end_object();
  }
  exchange.send_json(out.end_array().end_object().text());
}

}  // namespace dunnock::server
