#pragma once

#include <string>
#include <vector>

#include "syntax.h"

namespace dunnock::cli {

/// What the scripts in completion/ get from `dunnock __complete WORD...`, whose last word is the unfinished one. The
/// first line is "files" if a path may stand there, or else "words". Each further line is a candidate, and perhaps a
/// tab and its help.
std::string complete(const std::vector<Syntax>& commands, const std::vector<std::string>& words);

}  // namespace dunnock::cli
