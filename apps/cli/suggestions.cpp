#include "suggestions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/spelling.h"

namespace dunnock::cli {
namespace {

struct OtherNames {
  std::string_view own;
  std::string_view others;  ///< With a space around each.
};

/// All as `base::bare_letters`.
constexpr OtherNames other_names[] = {
    {"bye", " q quit "},
    {"clear", " new reset "},
    {"context", " c ctxsize maxmodellen nctx numctx "},
    {"device", " gpu ngpulayers numgpu "},
    {"draft", " modeldraft "},
    {"grammar", " grammarfile "},
    {"info", " show "},
    {"jsonschema", " format responseformat "},
    {"list", " ls models "},
    {"maxtokens", " maxcompletiontokens maxnewtokens npredict numpredict "},
    {"model", " hfrepo m "},
    {"prompt", " p "},
    {"promptfile", " f file "},
    {"pull", " download get "},
    {"repetitionpenalty", " repeatpenalty "},
    {"rm", " del delete remove "},
    {"run", " ask generate "},
    {"system", " systemprompt "},
    {"temperature", " temp "},
    {"template", " chattemplate chattemplatefile "},
    {"thinking", " nothink reasoning think "},
    {"threads", " numthread t "},
};

bool is_called(std::string_view name, const std::string& typed) {
  return name == typed || std::ranges::any_of(other_names, [&](const OtherNames& known) {
           return known.own == name && known.others.find(' ' + typed + ' ') != std::string_view::npos;
         });
}

}  // namespace

std::vector<std::string> likely_names(std::string_view typed, const std::vector<std::string>& names) {
  constexpr std::size_t most = 3;
  const std::string letters = base::bare_letters(typed);
  std::vector<std::string> alike;
  for (const std::string& name : names) {
    if (is_called(base::bare_letters(name), letters)) return {name};
    if (base::resembles(letters, base::bare_letters(name))) alike.push_back(name);
  }
  // --top is the start of --top-k, and no slip for --stop.
  const auto starts_otherwise = [&](const std::string& name) { return !base::bare_letters(name).starts_with(letters); };
  if (!std::ranges::all_of(alike, starts_otherwise)) std::erase_if(alike, starts_otherwise);
  if (alike.size() > most) alike.resize(most);
  return alike;
}

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names) {
  const std::vector<std::string> likely = likely_names(typed, names);
  return likely.empty() ? "" : fmt::format(": did you mean {}?", fmt::join(likely, " or "));
}

}  // namespace dunnock::cli
