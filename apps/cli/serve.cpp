#include "serve.h"

#include <algorithm>
#include <cstdlib>

#include "base/os/memory.h"
#include "base/os/signals.h"
#include "base/text_file.h"
#include "dunnock/error.h"
#include "inputs.h"
#include "interrupt.h"
#include "terminal.h"

namespace dunnock::cli {

#ifdef DUNNOCK_SERVER

void execute(const ServeCommand& command) {
  server::Options options = command.server;
  const char* key = std::getenv("DUNNOCK_API_KEY");
  if (options.api_keys.empty() && key != nullptr && *key != '\0') options.api_keys = {key};
  if (command.template_file) options.template_source = base::read_text_file(*command.template_file);
  ModelFlags flags = command.model;
  const std::size_t memory = base::available_memory();
  flags.load.kv_budget = options.kv_budget = command.kv_megabytes ? *command.kv_megabytes * 1'000'000 : memory / 4;

  // First, so that a port in use is reported before a long download.
  server::HttpServer http(options.host, options.port);
  const Model model = load_model(flags);
  if (command.draft) options.draft = load_model({.source = *command.draft, .load = flags.load});
  // The cache grows until it is full, so by default it must fit beside weights that take most of the memory.
  const std::size_t spare = memory - std::min(memory, base::peak_resident_memory());
  options.scheduler.cache_bytes = command.kv_megabytes ? options.kv_budget : std::min(options.kv_budget, spare / 2);

  const Cancellable cancellable;
  base::on_termination([](int /*signal*/) { request_cancel(); });
  server::serve(http, model, options, cancel_flag(), [&] {
    note_line("Serving " + model.name() + " at http://" + http.address() + ", with up to " +
              format_bytes(flags.load.kv_budget) + " of KV memory");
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
