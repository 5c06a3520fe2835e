#include "constraint/schema/document.h"

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "constraint/schema/mistakes.h"

namespace dunnock::constraint {
namespace {

using base::Json;

constexpr std::size_t max_uri_bytes = 8192;

void check_length(std::string_view uri, const Json& place) {
  if (uri.size() <= max_uri_bytes) return;
  place.reject(fmt::format("a URI may have at most {} bytes", max_uri_bytes), ErrorKind::unsupported);
}

std::vector<std::string_view> split_at_slashes(std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t slash = 0; slash != std::string_view::npos; text.remove_prefix(slash + 1)) {
    slash = text.find('/');
    parts.push_back(text.substr(0, slash));
  }
  return parts;
}

std::string without_dot_segments(std::string_view path) {
  std::vector<std::string_view> kept;
  for (const std::string_view segment : split_at_slashes(path)) {
    if (segment == ".." && kept.size() > 1) kept.pop_back();
    if (segment != "." && segment != "..") kept.push_back(segment);
  }
  std::string joined;
  for (const std::string_view segment : kept) joined.append(segment).push_back('/');
  if (!joined.empty()) joined.pop_back();
  return joined;
}

/// `reference` made absolute against `base`, which has no fragment.
std::string join_uri(std::string_view base, std::string_view reference) {
  const std::size_t hash = std::min(reference.find('#'), reference.size());
  const std::string fragment(reference.substr(hash));
  const std::string target(reference.substr(0, hash));
  if (target.empty()) return std::string(base) + fragment;
  if (target.find(':') < target.find('/')) return target + fragment;
  if (target.starts_with("//")) return std::string(base.substr(0, base.find(':') + 1)) + target + fragment;
  const std::size_t host = base.find("://");
  const std::size_t path_start = host == std::string_view::npos ? 0 : std::min(base.find('/', host + 3), base.size());
  const std::string_view path = base.substr(path_start);
  std::string folder(path.substr(0, path.rfind('/') + 1));
  if (folder.empty() && path_start > 0) folder.push_back('/');
  return std::string(base.substr(0, path_start)) + without_dot_segments(target[0] == '/' ? target : folder + target) +
         fragment;
}

std::optional<Json> child(const Json& parent, std::string_view step) {
  std::string key;
  for (std::size_t i = 0; i < step.size(); ++i) {
    const bool escaped = step[i] == '~' && i + 1 < step.size();
    key += !escaped ? step[i] : step[++i] == '1' ? '/' : '~';
  }
  if (parent.is_object()) return parent.find(key);
  const auto index = base::parse_integer<std::size_t>(key);
  if (!parent.is_array() || !index || *index >= parent.size()) return {};
  return parent.at(*index);
}

std::optional<std::string_view> string_member(const Json& schema, std::string_view key) {
  const auto member = schema.find(key);
  return member && member->is_string() ? std::optional(member->as_string()) : std::nullopt;
}

}  // namespace

SchemaDocument::SchemaDocument(std::string_view text, Budget& budget, bool tidy)
    : budget_(budget),
      root_(unwrapped(
          Json::parse(text, {.name = "JSON Schema", .error = ErrorKind::invalid_argument, .max_depth = max_nesting}))),
      is_tidy_(tidy) {
  if (tidy) check_is_schema(root_);
  const std::string_view dialect = root_.is_object() ? string_member(root_, "$schema").value_or("") : "";
  const auto is_draft = [&](std::string_view number) { return dialect.find(number) != std::string_view::npos; };
  names_draft_ = is_draft("draft");
  ignores_beside_ref_ = is_draft("draft-04") || is_draft("draft-06") || is_draft("draft-07");
  if (is_draft("draft-04")) id_keyword_ = "id";
  if (is_draft("draft-0") && !ignores_beside_ref_ && !is_draft("draft-05")) {
    root_.at("$schema").reject("drafts before 4 are not supported", ErrorKind::unsupported);
  }
}

void SchemaDocument::index(const Json& schema, std::string base) {
  budget_.spend(base.size() / 4);
  if (schema.is_array()) {
    for (const Json& item : schema.items()) index(item, base);
  }
  if (!schema.is_object()) return;
  const auto reference = schema.find("$ref");
  if (const auto id = string_member(schema, id_keyword_); id && !(reference && ignores_beside_ref_)) {
    check_length(*id, schema.at(id_keyword_));
    const std::string uri = join_uri(base, *id);
    check_length(uri, schema.at(id_keyword_));
    base = uri.substr(0, uri.find('#'));
    named_.try_emplace(base, schema);
    named_.try_emplace(uri, schema);
  }
  for (const std::string_view keyword : {"$anchor", "$dynamicAnchor"}) {
    if (const auto anchor = string_member(schema, keyword))
      named_.try_emplace(fmt::format("{}#{}", base, *anchor), schema);
  }
  if (reference && !base.empty()) bases_.emplace(reference->identity(), base);
  for (const auto& [key, value] : schema.members()) {
    if (!value.is_object() && !value.is_array()) continue;
    if (is_one_of(key, {"const", "enum", "default", "examples"})) continue;
    if (value.is_object() && is_one_of(key, {"properties", "patternProperties", "definitions", "$defs", "dependencies",
                                             "dependentSchemas"})) {
      for (const auto& member : value.members()) index(member.value, base);
    } else {
      index(value, base);
    }
  }
}

std::optional<Json> SchemaDocument::find(const std::string& uri) const {
  const std::size_t hash = std::min(uri.find('#'), uri.size());
  const std::string fragment = base::percent_decoded(std::string_view(uri).substr(std::min(hash + 1, uri.size())));
  const bool is_anchor = !fragment.empty() && fragment[0] != '/';
  const auto named = named_.find(is_anchor ? uri : uri.substr(0, hash));
  if (named == named_.end()) return {};
  std::optional<Json> found = named->second;
  if (is_anchor || fragment.empty()) return found;
  for (const std::string_view step : split_at_slashes(std::string_view(fragment).substr(1))) {
    if (found) found = child(*found, step);
  }
  return found;
}

Json SchemaDocument::resolve(const Json& reference) {
  if (named_.empty()) {
    named_.emplace("", root_);
    index(root_, "");
  }
  check_length(reference.as_string(), reference);
  const std::string text(reference.as_string());
  const auto base = bases_.find(reference.identity());
  auto target = find(join_uri(base == bases_.end() ? "" : base->second, text));
  // Generators often give every subschema an id, and still mean the whole document by a fragment.
  if (!target && text.starts_with('#')) target = find(text);
  if (target) return *target;
  if (text.starts_with('#')) reference.reject(fmt::format("there is nothing at {}", base::printable(text)));
  reference.reject(fmt::format("{} is outside this document, and nothing is fetched", base::printable(text)),
                   ErrorKind::unsupported);
}

}  // namespace dunnock::constraint
