#include "served_model.h"

#include "base/fail.h"
#include "dunnock/conversation.h"
#include "dunnock/error.h"

namespace dunnock::server {
namespace {

std::optional<ChatTemplate> load_template(const Model& model, const Options& options, bool with_tools) {
  if (options.template_source) return ChatTemplate(*options.template_source, model.chat_sources().special_tokens);
  try {
    return chat_template(model, with_tools);
  } catch (const Error&) {
    return std::nullopt;  // The other routes still work, and a chat request gets this error.
  }
}

SchedulerOptions scheduler_options(const ModelOffer& offer, SchedulerOptions options) {
  if (offer.kv_budget > 0) options.cache_bytes = offer.kv_budget;
  return options;
}

}  // namespace

ServedModel::ServedModel(const ModelOffer& offer, const Options& settings, Metrics& totals)
    : model(offer.load(offer.kv_budget)),
      name(offer.name),
      options(settings),
      metrics(totals),
      templates_{load_template(model, options, false), load_template(model, options, true)},
      runner_(std::make_unique<Runner>(model, scheduler_options(offer, options.scheduler))),
      scheduler(runner_->scheduler),
      engine(runner_->engine) {
  if (!model.tokenizer()) fail(ErrorKind::unsupported, "{} has no tokenizer, which a server needs", name);
  // A draft model with another vocabulary is refused now, and not at every request.
  if (options.draft) scheduler.generate({.prompt = {0}, .decode = {.max_tokens = 0, .draft = &*options.draft}});
  for (const AdapterOffer& adapter : offer.adapters) variants_.push_back(std::make_unique<ServedModel>(*this, adapter));
}

ServedModel::ServedModel(const ServedModel& base, const AdapterOffer& adapter)
    : model(base.model.with_lora({adapter.lora})),
      name(adapter.name),
      options(base.options),
      metrics(base.metrics),
      templates_(base.templates_),
      scheduler(base.scheduler),
      engine(base.engine) {}

const ServedModel& ServedModel::variant(std::string_view wanted) const {
  for (const std::unique_ptr<ServedModel>& each : variants_) {
    if (each->name == wanted) return *each;
  }
  return *this;
}

void ServedModel::require_generation() const {
  if (!model.capabilities().generate) fail(ErrorKind::unsupported, "{} cannot generate or score text", name);
}

ChatTemplate ServedModel::chat_template(bool with_tools) const {
  const std::optional<ChatTemplate>& loaded = templates_[with_tools ? 1 : 0];
  // The model may know itself only by the name of a folder in the cache.
  if (!loaded && !has_chat_template(model)) fail(ErrorKind::unsupported, "{} has no chat template", name);
  return loaded ? *loaded : dunnock::chat_template(model, with_tools);
}

}  // namespace dunnock::server
