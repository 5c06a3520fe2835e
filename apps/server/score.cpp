// /v1/score and /v1/decide

#include <functional>
#include <memory>
#include <utility>

#include "dunnock/decide.h"
#include "fields.h"
#include "routes.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr std::size_t most_targets = 16384;
constexpr std::size_t most_decided_choices = 1024;

class ScoreTask final : public Task {
 public:
  using ToJson = std::function<std::string(std::span<const Score>)>;

  ScoreTask(const ServedModel& served, Exchange& answer, ScoreRequest request, ToJson to_json)
      : Task(answer),
        metrics_(served.metrics),
        prompt_tokens_(request.prompt.size()),
        to_json_(std::move(to_json)),
        stream_(served.scheduler.submit_score(std::move(request))) {}

  bool poll() override {
    stream_.poll();
    if (!stream_.done()) return false;
    const auto [scores, cached_tokens] = stream_.finish();
    metrics_.count_prompt({prompt_tokens_, cached_tokens}, start_);
    exchange->record([&, cached = cached_tokens](Record& record) { record.usage = {prompt_tokens_, cached}; });
    exchange->send_json(to_json_(scores));
    return false;
  }

 private:
  Metrics& metrics_;
  Clock::time_point start_ = Clock::now();
  std::size_t prompt_tokens_;
  ToJson to_json_;
  ScoreStream stream_;
};

/// The fields that shape a chat's prompt, beside its messages.
Request read_chat_options(Fields& fields) {
  fields.read_option("tools", "tools");
  fields.read_option("chat_template_kwargs", "variables");
  read_think(fields, "think");
  fields.allow_only("stream", "false");
  fields.allow_only("cache_prompt", "true");
  return fields.request();
}

std::vector<Message> read_scored_messages(const Json& messages) {
  return reading("messages", [&] { return messages_from_json(messages.dump()); });
}

}  // namespace

void answer_score(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const std::optional<Json> prompt = fields.find("prompt");
  const std::optional<Json> messages = fields.find("messages");
  if (prompt && messages) refuse("messages", "cannot be combined with a prompt");
  Request chat = messages ? read_chat_options(fields) : Request();
  const Json listed = fields.require("targets");
  ScoreRequest request = {.score = {.temperature = fields.get<float>("temperature").value_or(1)},
                          .cache = cache_scope(exchange.request, fields.cache_labels())};
  fields.finish();
  if (!listed.is_array() || listed.size() > most_targets) {
    refuse("targets", "must be a list of at most " + std::to_string(most_targets));
  }
  const ServedModel& served = service.models.use(exchange, fields.model());
  served.require_generation();
  request.adapter = served.model.adapter();
  std::vector<std::string> texts;
  reading("targets", [&] {
    std::size_t spelled = 0;
    for (const Json& target : listed.items()) {
      const std::string name = "target " + std::to_string(texts.size());
      if (target.is_string()) served.model.refuse_if_far_too_long(target.as_string(), name);
      texts.push_back(text_of(served.model, request.targets.emplace_back(read_input(target)), spelled));
    }
  });
  if (messages) {
    chat.messages = read_scored_messages(*messages);
    const ChatTurn turn = render_fitting_chat(served, chat);
    request.prompt = turn.tokens();
    request.media = turn.media();
  } else {
    request.prompt =
        reading("prompt", [&] { return prompt_tokens(served.model, prompt ? read_input(*prompt) : Input()); });
  }
  auto to_json = [texts = std::move(texts)](std::span<const Score> scores) { return scores_to_json(texts, scores); };
  served.engine.add(std::make_unique<ScoreTask>(served, exchange, std::move(request), std::move(to_json)));
}

void answer_decide(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const std::optional<std::string> question = fields.get<std::string>("question");
  const std::optional<Json> given = fields.find("messages");
  if (!question && !given) refuse("question", "is required, unless there are messages");
  const Json listed = fields.require("choices");
  if (!listed.is_array() || listed.size() < 2 || listed.size() > most_decided_choices) {
    refuse("choices", "must be a list of 2 to " + std::to_string(most_decided_choices) + " texts");
  }
  const Request chat = read_chat_options(fields);
  fields.finish();
  std::vector<Message> messages = given ? read_scored_messages(*given) : std::vector<Message>();
  if (question) messages.push_back({.content = *question});

  const ServedModel& served = service.models.use(exchange, fields.model());
  served.require_generation();
  std::vector<std::string> choices;
  reading("choices", [&] {
    for (const Json& choice : listed.items()) {
      served.model.refuse_if_far_too_long(choices.emplace_back(choice.as_string()), "a choice");
    }
  });
  Decider decider(served.model, served.chat_template(!chat.chat.tools.empty()), std::move(choices), chat.chat);
  auto [tokens, media] = reading(given ? "messages" : "question", [&] { return decider.media_prompt(messages); });
  ScoreRequest request = {.prompt = std::move(tokens),
                          .targets = decider.targets(),
                          .cache = cache_scope(exchange.request, chat.cache_labels),
                          .adapter = served.model.adapter(),
                          .media = std::move(media)};
  auto to_json = [decider = std::move(decider)](std::span<const Score> scores) {
    return decision_to_json(decider.decision(scores));
  };
  served.engine.add(std::make_unique<ScoreTask>(served, exchange, std::move(request), std::move(to_json)));
}

}  // namespace dunnock::server
