#include "base/os/terminal.h"

#include <fcntl.h>
#include <io.h>

#include <cstdio>

#include "base/os/file.h"
#include "base/os/windows/system.h"

/// Some builds of MinGW would replace an argument with * or ? in it, such as a prompt, by the names of files.
extern "C" {
int _dowildcard = 0;
}

namespace dunnock::base {
namespace {

HANDLE handle_of(Stream stream) { return base::handle_of(static_cast<int>(stream)); }

}  // namespace

void reserve_standard_streams() {
  // The C library keeps the first three descriptors for them, even where they are closed.
  for (const Stream stream : {Stream::input, Stream::output, Stream::error})
    _setmode(static_cast<int>(stream), O_BINARY);
  for (const Stream stream : {Stream::output, Stream::error}) {
    if (DWORD mode = 0; GetConsoleMode(handle_of(stream), &mode) != 0) {
      SetConsoleMode(handle_of(stream), mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
}

bool is_terminal(Stream stream) { return is_console(handle_of(stream)); }
bool input_is_file() { return GetFileType(handle_of(Stream::input)) == FILE_TYPE_DISK; }
bool input_is_pipe() { return GetFileType(handle_of(Stream::input)) == FILE_TYPE_PIPE; }

int read_input_byte() { return _getchar_nolock(); }

std::size_t terminal_width() {
  CONSOLE_SCREEN_BUFFER_INFO screen = {};
  if (GetConsoleScreenBufferInfo(handle_of(Stream::error), &screen) == 0) return 80;
  return static_cast<std::size_t>(screen.srWindow.Right - screen.srWindow.Left + 1);
}

std::error_code write_to(Stream stream, std::string_view text) { return write_all(static_cast<int>(stream), text); }

// The console is read and written as UTF-16, whatever the locale.
void use_utf8_locale() {}

}  // namespace dunnock::base
