#include "hub/short_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/spelling.h"
#include "base/utf8.h"
#include "dunnock/hub.h"
#include "hub/cache.h"
#include "hub/names.h"
#include "hub/selection.h"

namespace dunnock::hub {
namespace {

std::string_view repository_part(std::string_view text) { return text.substr(0, text.find_first_of("@:")); }

std::string_view without_owner(std::string_view repository) { return repository.substr(repository.rfind('/') + 1); }

}  // namespace

std::vector<std::string> full_names(std::string_view text) {
  const std::string name = base::lower_case(repository_part(text));
  if (name.find('/') != std::string::npos || name.ends_with(".gguf")) return {};
  std::vector<std::string> names;
  for (const std::string& repository : Cache::repositories()) {
    if (base::lower_case(without_owner(repository)) != name) continue;
    std::string full = repository + std::string(text.substr(name.size()));
    if (parse_model_name(full)) names.push_back(std::move(full));
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> likely_full_names(std::string_view text, bool tokenizer_only) {
  const std::vector<std::string> all = full_names(text);
  std::vector<std::string> whole = all;
  std::erase_if(whole, [&](const std::string& full) {
    const ModelName name = *parse_model_name(full);
    return !find_cached(Cache(name.repository), name, tokenizer_only);
  });
  return whole.empty() ? all : whole;
}

std::optional<std::string> only_name(std::string_view text, const std::vector<std::string>& names) {
  if (names.size() > 1) {
    fail(ErrorKind::invalid_argument, "{} fits several models in the cache; name one of them: {}",
         base::printable(text), base::printable(fmt::to_string(fmt::join(names, ", ")), 1000));
  }
  return names.empty() ? std::nullopt : std::optional(names[0]);
}

std::string suggest_cached(std::string_view text) {
  constexpr std::size_t most = 5;
  const std::string typed = base::bare_letters(without_owner(repository_part(text)));
  std::vector<std::string> alike;
  for (const CachedModel& model : list_models()) {
    const std::string name = base::bare_letters(without_owner(repository_part(model.name)));
    if (alike.size() < most && base::resembles(typed, name)) alike.push_back(base::printable(model.name, 200));
  }
  return alike.empty() ? "" : fmt::format("; did you mean {}?", fmt::join(alike, " or "));
}

}  // namespace dunnock::hub
