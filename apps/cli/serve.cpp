#include "serve.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/text_file.h"
#include "dunnock/error.h"
#include "inputs.h"
#include "interrupt.h"
#include "terminal.h"

namespace dunnock::cli {

#ifdef DUNNOCK_SERVER

namespace {

/// The machine's memory, or the container's if that is less.
std::size_t usable_memory() {
  auto bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    std::ifstream file(path);
    if (std::size_t limit = 0; file >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

void execute(const ServeCommand& command) {
  server::Options options = command.server;
  const char* key = std::getenv("DUNNOCK_API_KEY");
  if (!options.api_key && key != nullptr && *key != '\0') options.api_key = key;
  if (command.template_file) options.template_source = base::read_text_file(*command.template_file);
  ModelFlags flags = command.model;
  flags.load.kv_budget = command.kv_megabytes ? *command.kv_megabytes * 1'000'000 : usable_memory() / 4;
  options.scheduler.cache_bytes = flags.load.kv_budget;

  // First, so that a port in use is reported before a long download.
  server::Socket listener = server::Socket::listen(options.host, options.port);
  const std::string address = listener.address();
  const Model model = load_model(flags);
  if (command.draft) options.draft = load_model({.source = *command.draft, .load = flags.load});

  const Cancellable cancellable;
  std::signal(SIGTERM, [](int /*signal*/) { request_cancel(); });
  server::serve(std::move(listener), model, options, cancel_flag(), [&] {
    note_line("Serving " + model.name() + " at http://" + address + ", with up to " +
              format_bytes(flags.load.kv_budget) + " of KV memory");
    if (!options.api_key && !server::is_loopback(address)) {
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
