#pragma once

// The flags of the library's table of options. Each turns its text into JSON, and leaves the checks to the reader.

#include <string_view>
#include <vector>

#include "dunnock/option_table.h"
#include "syntax.h"

namespace dunnock::cli {

Flag option_flag(OptionReader& reader, std::string_view name);
std::vector<Flag> option_flags(OptionReader& reader, OptionGroup group);

}  // namespace dunnock::cli
