#include "serve.h"

#include <algorithm>
#include <utility>

#include "base/os/environment.h"
#include "base/os/signals.h"
#include "dunnock/error.h"
#include "dunnock/limits.h"
#include "inputs.h"
#include "interrupt.h"
#include "server/offers.h"
#include "terminal.h"

namespace dunnock::cli {

#ifdef DUNNOCK_SERVER

namespace {

// A phone's photo takes several megabytes, and a chat sends all of its photos with each request.
constexpr std::size_t body_bytes_for_media = 32'000'000;

std::optional<std::size_t> in_bytes(std::optional<std::size_t> megabytes) {
  return megabytes ? std::optional(*megabytes * 1'000'000) : std::nullopt;
}

/// Finds the models, shares the memory among them, and loads the draft model.
std::vector<server::ModelOffer> prepare_models(const ServeCommand& command, server::Options& options) {
  server::MemoryLimits limits = {.available = available_memory(command.load.device),
                                 .weights = in_bytes(command.model_megabytes),
                                 .kv = in_bytes(command.kv_megabytes)};
  LoadOptions load = command.load;
  load.progress = show_downloads();
  std::vector<server::ModelOffer> offers;
  for (std::size_t i = 0; i < command.models.size(); ++i) {
    offers.push_back(server::offer_model(command.models[i], load));
    offers[i].load = [quietly = offers[i].load](std::size_t kv_budget) {
      Model model = quietly(kv_budget);
      note_if_slow(model);
      return model;
    };
    if (!command.names.empty()) offers[i].name = command.names[i];
  }
  for (std::size_t i = offers.size(); i < command.names.size(); ++i) offers[0].adapters[i - 1].name = command.names[i];
  load.lora.clear();
  load.mmproj.clear();
  std::optional<server::ModelOffer> draft;
  if (command.generation.draft) draft = server::offer_model(*command.generation.draft, load);
  limits.reserved = draft ? draft->weight_bytes : 0;
  options.weight_budget = server::share_memory(offers, limits);
  if (draft) options.draft = draft->load(offers.front().kv_budget);
  return offers;
}

std::string announcement(const std::vector<server::ModelOffer>& offers, const server::Options& options,
                         const std::string& address) {
  std::string names;
  for (const server::ModelOffer& offer : offers) {
    names += (names.empty() ? "" : ", ") + offer.name;
    for (const server::AdapterOffer& adapter : offer.adapters) names += ", " + adapter.name;
  }
  const std::string limit = offers.size() == 1 ? format_bytes(offers.front().kv_budget) + " of KV memory"
                                               : format_bytes(options.weight_budget) + " of weights loaded";
  return "Serving " + names + " at http://" + address + ", with up to " + limit;
}

}  // namespace

void execute(const ServeCommand& command) {
  server::Options options = command.server;
  const std::string key = base::environment_variable("DUNNOCK_API_KEY");
  if (options.api_keys.empty() && !key.empty()) options.api_keys = {key};
  options.template_source = read_template(command.generation);
  options.defaults = command.generation.options.decode_options();
  if (!command.quiet) options.log = [](const std::string& line) { note_line(line); };

  // First, so that a port in use is reported before a long download.
  server::HttpServer http(options.host, options.port);
  std::vector<server::ModelOffer> offers = prepare_models(command, options);
  const auto takes_media = [](const server::ModelOffer& offer) { return offer.facts.images || offer.facts.audio; };
  if (std::ranges::any_of(offers, takes_media)) options.http.body_bytes = body_bytes_for_media;
  options.http.body_bytes = command.body_bytes.value_or(options.http.body_bytes);
  const std::string first_line = announcement(offers, options, http.address());

  // Until the server is ready, a signal ends the program at once.
  std::optional<Cancellable> cancellable;
  server::serve(http, std::move(offers), options, cancel_flag(), [&] {
    cancellable.emplace();
    base::on_termination([](int /*signal*/) { request_cancel(); });
    note_line(first_line);
    if (options.api_keys.empty() && !http.on_loopback()) {
      note_line("There is no --api-key, so anyone who can reach this address can use the model");
    }
  });
}

#else

void execute(const ServeCommand& /*command*/) {
  throw Error(ErrorKind::unsupported, "this build has no server: configure it with -DDUNNOCK_SERVER=ON");
}

#endif

}  // namespace dunnock::cli
