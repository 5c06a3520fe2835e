#include <memory>
#include <utility>

#include "base/json_writer.h"
#include "fields.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr std::size_t most_targets = 16384;

class ScoreTask final : public Task {
 public:
  ScoreTask(const ServedModel& served, Exchange& answer, ScoreRequest request, std::vector<std::string> texts)
      : Task(answer),
        metrics_(served.metrics),
        prompt_tokens_(request.prompt.size()),
        texts_(std::move(texts)),
        stream_(served.scheduler.submit_score(std::move(request))) {}

  bool poll() override {
    stream_.poll();
    if (!stream_.done()) return false;
    const auto [scores, cached_tokens] = stream_.finish();
    metrics_.count_prompt({prompt_tokens_, cached_tokens}, start_);
    exchange->record([&, cached = cached_tokens](Record& record) { record.usage = {prompt_tokens_, cached}; });
    base::JsonWriter out;
    out.begin_object().key("targets").begin_array();
    for (std::size_t i = 0; i < scores.size(); ++i) {
      out.begin_object().field("text", texts_[i]);
      out.key("tokens").array(scores[i].tokens).key("logprobs").array(scores[i].logprobs);
      out.field("logprob", scores[i].logprob).field("greedy", scores[i].greedy).end_object();
    }
    exchange->send_json(out.end_array().end_object().text());
    return false;
  }

 private:
  Metrics& metrics_;
  Metrics::Clock::time_point start_ = Metrics::Clock::now();
  std::size_t prompt_tokens_;
  std::vector<std::string> texts_;
  ScoreStream stream_;
};

}  // namespace

void answer_score(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const std::optional<base::Json> prompt = fields.find("prompt");
  const base::Json listed = fields.require("targets");
  ScoreRequest request = {.score = {.temperature = fields.get<float>("temperature").value_or(1)},
                          .cache = cache_scope(exchange.request, fields.cache_labels())};
  fields.finish();
  if (!listed.is_array() || listed.size() > most_targets) {
    refuse("targets", "must be a list of at most " + std::to_string(most_targets));
  }
  const ServedModel& served = service.models.use(exchange, fields.model());
  served.require_generation();
  std::vector<std::string> texts;
  reading("targets", [&] {
    std::size_t spelled = 0;
    for (const base::Json& target : listed.items()) {
      const std::string name = "target " + std::to_string(texts.size());
      if (target.is_string()) served.model.refuse_if_far_too_long(target.as_string(), name);
      texts.push_back(text_of(served.model, request.targets.emplace_back(read_input(target)), spelled));
    }
  });
  request.prompt =
      reading("prompt", [&] { return prompt_tokens(served.model, prompt ? read_input(*prompt) : Input()); });
  served.engine.add(std::make_unique<ScoreTask>(served, exchange, std::move(request), std::move(texts)));
}

}  // namespace dunnock::server
