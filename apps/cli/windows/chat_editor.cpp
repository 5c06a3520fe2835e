#include "cli/chat_editor.h"

#include <utility>

#include "base/os/terminal.h"
#include "base/os/windows/console_input.h"

namespace dunnock::cli {

struct LineEditor::State {
  bool discarded = false;
};

LineEditor::LineEditor() : state_(std::make_unique<State>()) {}
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(const char* prompt) {
  using enum base::ConsoleInput::Ending;
  base::write_to(base::Stream::error, prompt);
  base::ConsoleInput input = base::read_console_input();
  state_->discarded = input.ending == interrupt;
  if (input.ending != enter) base::write_to(base::Stream::error, state_->discarded ? "^C\n" : "\n");
  if (input.ending == end_of_input) return {};
  return std::move(input.text);
}

bool LineEditor::discarded() const { return state_->discarded; }

// The console keeps the history itself.
void LineEditor::remember(std::string_view /*text*/) {}

}  // namespace dunnock::cli
