#include "base/fail.h"

namespace dunnock {

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw Error(kind, fmt::vformat(format, arguments));
}

}  // namespace dunnock
