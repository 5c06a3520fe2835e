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
  const auto interruptible = [](auto show) {
    return [show](auto... progress) {
      if (interrupted()) fail(ErrorKind::cancelled, "interrupted");
      show(progress...);
    };
  };
  ProgressBar writing("Writing", ProgressBar::Unit::bytes);
  ProgressBar measuring("Measuring importance", ProgressBar::Unit::tokens);
  ConvertOptions options = command.options;
  options.download = interruptible(show_downloads());
  options.progress = interruptible(writing.callback());
  options.importance_progress = interruptible(measuring.callback());
  print_summary(convert_model(command.model, command.output, options), command.json);
}

}  // namespace dunnock::cli
