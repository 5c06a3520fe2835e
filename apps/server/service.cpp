#include "service.h"

#include <ctime>
#include <utility>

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

}  // namespace

Service::Service(Model served, const Options& settings)
    : model(std::move(served)),
      options(settings),
      name(options.name.value_or(model.name())),
      started(std::time(nullptr)),
      scheduler(model, options.scheduler),
      engine(scheduler),
      templates_{load_template(model, options, false), load_template(model, options, true)} {
  if (!model.tokenizer()) throw Error(ErrorKind::unsupported, model.name() + " has no tokenizer, which a server needs");
  // A draft model with another vocabulary is refused now, and not at every request.
  if (options.draft) scheduler.generate({.prompt = {0}, .decode = {.max_tokens = 0, .draft = &*options.draft}});
}

ChatTemplate Service::chat_template(bool with_tools) const {
  const std::optional<ChatTemplate>& loaded = templates_[with_tools ? 1 : 0];
  return loaded ? *loaded : dunnock::chat_template(model, with_tools);
}

}  // namespace dunnock::server
