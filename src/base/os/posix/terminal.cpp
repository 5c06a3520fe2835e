#include "base/os/terminal.h"

#include <fcntl.h>
#include <langinfo.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>

#include "base/os/file.h"

namespace dunnock::base {
namespace {

mode_t input_mode() {
  struct stat status = {};
  return fstat(STDIN_FILENO, &status) == 0 ? status.st_mode : 0;
}

}  // namespace

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // It takes the lowest free number. It is open the wrong way round, so that using it still fails.
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) != 0; }
bool input_is_file() { return S_ISREG(input_mode()); }
bool input_is_pipe() { return S_ISFIFO(input_mode()) || S_ISSOCK(input_mode()); }

int read_input_byte() { return getchar_unlocked(); }

std::size_t terminal_width() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::error_code write_to(Stream stream, std::string_view text) { return write_all(static_cast<int>(stream), text); }

void use_utf8_locale() {
  for (const char* locale : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, locale) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8") break;
  }
}

}  // namespace dunnock::base
