#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A short name is `name[@revision][:tag]`, with no owner. Only the cache can tell what it stands for.
namespace dunnock::hub {

/// `text` with the owner of each cached repository of that name, in order. Empty if it is no short name.
std::vector<std::string> full_names(std::string_view text);

/// Those of `full_names` that are whole in the cache, or else all, since a download may be unfinished.
std::vector<std::string> likely_full_names(std::string_view text, bool tokenizer_only);

/// The one of `names`, if there is any. Throws an error that lists them if there are more.
std::optional<std::string> only_name(std::string_view text, const std::vector<std::string>& names);

/// "; did you mean owner/name?" for the cached models whose names are like `text`. Empty if there are none.
std::string suggest_cached(std::string_view text);

}  // namespace dunnock::hub
