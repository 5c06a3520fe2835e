#include "base/fail.h"

#include "base/utf8.h"

namespace dunnock {

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  // A path or a name from a file may hold line breaks, or a terminal's escape sequences.
  throw Error(kind, base::printable(fmt::vformat(format, arguments), std::string::npos));
}

}  // namespace dunnock
