#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "commands.h"
#include "generation_json.h"
#include "inputs.h"
#include "interrupt.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

/// Streams the first candidate, and prints the others after it.
class TextOutput {
 public:
  explicit TextOutput(std::size_t candidates) : numbered_(candidates > 1) {}

  void stream(const Piece& piece) {
    if (piece.candidate == 0) write(0, piece.text);
  }

  void finish(const Generation& generation) {
    for (std::size_t i = 1; i < generation.candidates.size(); ++i) write(i, generation.candidates[i].text);
    end_line();
  }

 private:
  void write(std::size_t candidate, std::string_view text) {
    if (numbered_ && candidate == next_heading_) {
      end_line();
      print(fmt::format("{}[{}]\n", candidate == 0 ? "" : "\n", next_heading_++));
    }
    if (text.empty()) return;
    print(text);
    line_open_ = !text.ends_with('\n');
  }

  void end_line() {
    if (line_open_) print_line();
    line_open_ = false;
  }

  bool numbered_;
  bool line_open_ = false;
  std::size_t next_heading_ = 0;
};

std::string_view remark_on_ending(const Generation& generation) {
  if (interrupted()) return ", interrupted";
  for (const Candidate& candidate : generation.candidates) {
    if (candidate.finish_reason == FinishReason::length) return ", cut at --max-tokens";
    if (candidate.finish_reason == FinishReason::context) return ", cut at a full context";
  }
  return "";
}

void prefill(Session& session, const std::string& prompt, const RunCommand& command) {
  ProgressBar bar("Reading", ProgressBar::Unit::tokens);
  if (!prompt.empty() || !command.load_session) session.prefill(prompt, {.progress = bar.callback()});
}

}  // namespace

void execute(const RunCommand& command) {
  const std::string prompt = read_text(command.prompt);
  Decoding decoding = prepare_decoding(command.generation, command.model);
  decoding.options.logprobs = command.json;
  const Model model = load_model(command.model);
  Session session = command.load_session ? model.load_session(*command.load_session) : model.session();
  prefill(session, prompt, command);

  const Cancellable cancellable;
  Generation generation;
  if (command.json) {
    ProgressBar bar("Generating", ProgressBar::Unit::tokens);
    generation = session.decode(decoding.options, [&](const Piece&) { bar.update(0, 0); });
    print_line(to_json(generation, *model.tokenizer()));
  } else {
    TextOutput output(decoding.options.candidates);
    generation = session.decode(decoding.options, [&](const Piece& piece) { output.stream(piece); });
    output.finish(generation);
    note_line(
        fmt::format("{}, seed {}{}", format_timing(generation.timing), generation.seed, remark_on_ending(generation)));
  }
  if (command.save_session) session.save(*command.save_session);
}

}  // namespace dunnock::cli
