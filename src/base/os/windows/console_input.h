#pragma once

#include <cstdint>
#include <string>

namespace dunnock::base {

struct ConsoleInput {
  enum class Ending : std::uint8_t { enter, interrupt, end_of_input };

  std::string text;
  Ending ending;
};

/// Reads a line, with the console's own editing and history. Lines that are pasted together are one text. Ctrl-C
/// meanwhile does not reach the handler of `on_interrupt`. Ctrl-D on an empty line, or Ctrl-Z and Enter, ends the
/// input.
ConsoleInput read_console_input();

}  // namespace dunnock::base
