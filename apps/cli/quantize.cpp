#include <cstdint>
#include <filesystem>
#include <system_error>

#include "base/fail.h"
#include "base/os/atomic_file.h"
#include "commands.h"
#include "dunnock/convert.h"
#include "inputs.h"
#include "interrupt.h"
#include "summary.h"
#include "terminal.h"

namespace dunnock::cli {

void execute(const QuantizeCommand& command) {
  // The library checks before it converts, but that is after a download.
  std::error_code unreadable;
  if (!std::filesystem::exists(command.model, unreadable)) base::check_writable(command.output, base::gguf_file);
  // Ctrl-C unwinds rather than exits, which removes the unfinished file.
  const Cancellable cancellable;
  const auto stop_if_interrupted = [] {
    if (interrupted()) fail(ErrorKind::cancelled, "interrupted");
  };
  const auto on_download = [&, show = show_downloads()](auto... progress) {
    stop_if_interrupted();
    show(progress...);
  };
  ProgressBar bar("Writing", ProgressBar::Unit::bytes);
  const auto on_write = [&](std::uint64_t done, std::uint64_t total) {
    stop_if_interrupted();
    bar.update(done, total);
  };
  ProgressBar measuring("Measuring importance", ProgressBar::Unit::tokens);
  ConvertOptions options = command.options;
  options.download = on_download;
  options.progress = on_write;
  options.importance_progress = [&](std::size_t done, std::size_t total) {
    stop_if_interrupted();
    measuring.update(done, total);
  };
  print_summary(convert_model(command.model, command.output, options), command.json);
}

}  // namespace dunnock::cli
