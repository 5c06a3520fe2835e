#include "base/os/terminal.h"

#include <sys/stat.h>
#include <unistd.h>

namespace dunnock::base {
namespace {

mode_t input_mode() {
  struct stat status = {};
  return fstat(STDIN_FILENO, &status) == 0 ? status.st_mode : 0;
}

}  // namespace

bool input_is_file() { return S_ISREG(input_mode()); }
bool input_is_pipe() { return S_ISFIFO(input_mode()) || S_ISSOCK(input_mode()); }

}  // namespace dunnock::base
