#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dunnock::cli {

/// Which of some commands, flags or settings was meant: by its spelling, or by what Ollama and llama.cpp call it.
std::vector<std::string> likely_names(std::string_view typed, const std::vector<std::string>& names);

/// ": did you mean A or B?", or nothing if no name is likely.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names);

}  // namespace dunnock::cli
