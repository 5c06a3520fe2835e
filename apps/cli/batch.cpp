#include "dunnock/batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/os/memory.h"
#include "commands.h"
#include "inputs.h"
#include "interrupt.h"
#include "server/offers.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

BatchOptions batch_options(const BatchCommand& command) {
  BatchOptions options = {.input = command.input,
                          .output = command.output == "-" ? "/dev/stdout" : command.output,
                          .system = command.generation.system,
                          .template_source = read_template(command.generation),
                          .raw = command.raw,
                          .options = command.generation.options.values,
                          .embedding = command.embedding};
  if (command.prompt.given()) options.prompt = read_text(command.prompt);
  return options;
}

BatchSummary run(Batch& batch, const Model& model, const Model* draft, std::size_t parallel) {
  ProgressBar bar("Running", ProgressBar::Unit::rows);
  const Cancellable cancellable;
  try {
    return batch.run(model, {.parallel = parallel, .progress = bar.callback(), .cancel = cancel_flag()}, draft);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled) note_line("Interrupted. The same command goes on from here.");
    throw;
  }
}

void report(const BatchCommand& command, const BatchSummary& summary, double seconds) {
  if (command.json) {
    base::JsonWriter out;
    out.begin_object().field("rows", summary.rows).field("failed", summary.failed).field("resumed", summary.resumed);
    print_line(out.field("seconds", seconds).end_object().text());
    return;
  }
  std::string line = fmt::format("{} row{} in {:.1f} s", summary.rows, summary.rows == 1 ? "" : "s", seconds);
  if (summary.resumed > 0) line += fmt::format(", {} from an earlier run", summary.resumed);
  if (summary.failed > 0) line += fmt::format(", {} failed", summary.failed);
  if (!summary.first_error.empty()) line += fmt::format(" ({})", summary.first_error);
  note_line(line);
}

/// Half of what the weights leave, so that rows take turns where all of them at once would not fit. Weights that pass
/// the memory still leave a sixteenth of it.
std::size_t kv_budget(ModelFlags model, const Model* draft) {
  const std::size_t available = base::available_memory();
  if (model.load.device != Device::cpu) return available / 2;
  model.load.progress = show_downloads();
  const std::size_t weights = server::offer_model(model.source, model.load).weight_bytes +
                              (draft != nullptr ? draft->info().all_weight_bytes : 0);
  return std::max((available - std::min(available, weights)) / 2, available / 16);
}

}  // namespace

void execute(const BatchCommand& command) {
  Batch batch(batch_options(command));
  const Decoding decoding = prepare_decoding(command.generation, command.model);
  ModelFlags flags = command.model;
  flags.load.kv_budget = kv_budget(command.model, decoding.draft.get());
  const Model model = load_model(flags);

  const auto start = std::chrono::steady_clock::now();
  const BatchSummary summary = run(batch, model, decoding.draft.get(), command.parallel);
  if (summary.rows > 0 && summary.failed == summary.rows) {
    fail(ErrorKind::invalid_argument, "every row failed{}{}", summary.first_error.empty() ? "" : ": ",
         summary.first_error);
  }
  report(command, summary, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

}  // namespace dunnock::cli
