#pragma once

// The flags of the library's table of options. Each turns its text into JSON, and leaves the checks to the reader.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/option_table.h"
#include "syntax.h"

namespace dunnock::cli {

/// A reader, and all that the flags have set in it, as names and JSON.
struct GivenOptions : OptionReader {
  std::vector<std::pair<std::string, std::string>> values = {};
};

Flag option_flag(GivenOptions& reader, std::string_view name);
std::vector<Flag> option_flags(GivenOptions& reader, OptionGroup group);

}  // namespace dunnock::cli
