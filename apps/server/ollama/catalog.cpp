// The routes of Ollama's API that describe the server and its models.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "base/sha256.h"
#include "fields.h"
#include "ollama/output.h"
#include "routes.h"

namespace dunnock::server {
namespace {

using base::JsonWriter;
using Facts = std::vector<std::pair<std::string, std::string>>;

std::string fact(const Facts& facts, std::string_view name) {
  const auto found = std::ranges::find(facts, name, &Facts::value_type::first);
  return found == facts.end() ? "" : found->second;
}

void write_details(JsonWriter& out, const Facts& facts) {
  std::string size = fact(facts, "parameters");
  std::erase(size, ' ');
  const std::string family = fact(facts, "architecture");
  out.key("details").begin_object().field("parent_model", "").field("format", base::lower_case(fact(facts, "format")));
  out.field("family", family).key("families").begin_array();
  if (!family.empty()) out.value(family);
  out.end_array().field("parameter_size", size).field("quantization_level", "").end_object();
}

/// Clients tell models apart by it. One of the weights would mean reading them all.
std::string digest_of(const std::string& name) { return fmt::format("{:02x}", fmt::join(base::sha256(name), "")); }

void send_models(Service& service, Exchange& exchange, bool only_loaded) {
  JsonWriter out;
  out.begin_object().key("models").begin_array();
  for (const ModelStatus& model : service.models.list()) {
    if (only_loaded && !model.loaded) continue;
    out.begin_object().field("name", model.name).field("model", model.name).field("digest", digest_of(model.name));
    out.field("modified_at", ollama::timestamp(service.started)).field("size", model.bytes);
    write_details(out, {});
    out.field("context_length", model.facts.context_limit).end_object();
  }
  exchange.send_json(out.end_array().end_object().text());
}

std::vector<std::string_view> capabilities_of(const ServedModel& served) {
  std::vector<std::string_view> words;
  if (served.model.capabilities().generate) words.emplace_back("completion");
  if (served.model.capabilities().embed) words.emplace_back("embedding");
  if (!served.can_chat()) return words;
  if (served.model.capabilities().images) words.emplace_back("vision");
  if (served.model.capabilities().audio) words.emplace_back("audio");
  words.emplace_back("tools");
  if (!served.chat_template(false).reply_format({}).thinking.close.empty()) words.emplace_back("thinking");
  return words;
}

}  // namespace

void answer_ollama_tags(Service& service, Exchange& exchange) { send_models(service, exchange, false); }

void answer_ollama_ps(Service& service, Exchange& exchange) { send_models(service, exchange, true); }

void answer_ollama_show(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const std::string name = fields.get<std::string>("name").value_or("");
  const ServedModel& served = service.models.use(exchange, fields.model().empty() ? name : fields.model());
  fields.ignore({"verbose", "options"});
  // Ollama's command line always sends these, empty.
  for (const char* text : {"system", "template"}) fields.allow_only(text, R"("")");
  fields.finish();

  const std::string architecture = fact(served.model.facts(), "architecture");
  JsonWriter out;
  out.begin_object().field("modified_at", ollama::timestamp(service.started));
  out.field("template", served.can_chat() ? served.chat_template(false).source() : "");
  write_details(out, served.model.facts());
  out.key("model_info").begin_object().field("general.architecture", architecture);
  out.field("general.basename", served.name).field(architecture + ".context_length", served.model.context_limit());
  out.end_object().key("capabilities").array(capabilities_of(served));
  exchange.send_json(out.end_object().text());
}

/// Clients choose features by this number, so it is that of the API which is followed, and not dunnock's own.
void answer_ollama_version(Service& /*service*/, Exchange& exchange) { exchange.send_json(R"({"version":"0.14.0"})"); }

void refuse_ollama_management(Service& /*service*/, Exchange& exchange) {
  throw HttpError(400, exchange.request.path + " is not supported: the models are those that 'dunnock serve' was given",
                  "unsupported_route");
}

}  // namespace dunnock::server
