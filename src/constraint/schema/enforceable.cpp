// Each round compiles the schema, and leaves out the part that the error names. A schema that has lost a part allows
// more, so whatever negates it would allow less, and must go or be weakened too.

#include "constraint/schema/enforceable.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "constraint/schema/document.h"
#include "constraint/schema/keyword_table.h"

namespace dunnock::constraint {
namespace {

using base::Json;

constexpr std::string_view document_name = "JSON Schema: ";
/// Unlike `{}`, it keeps tidying from closing an object that it applies to.
constexpr std::string_view any_schema = R"({"additionalProperties":true})";
/// Past any of these, only the type of the whole is kept.
constexpr std::size_t max_rounds = 200;
constexpr std::size_t max_costly_rounds = 4;
constexpr std::size_t max_compiled_bytes = 2 * max_source_bytes;

struct Step {
  std::string_view key = {};  ///< Empty for an item.
  Json value = {};
};

/// The way from `root` to the place that an error names, as far as it can be told.
std::vector<Step> way_to_fault(const Json& root, std::string_view message) {
  std::vector<Step> way = {{"", root}};
  const std::size_t name = message.find(document_name);
  if (name == std::string_view::npos) return way;
  message.remove_prefix(name + document_name.size());
  for (bool found = true; found;) {
    const Json parent = way.back().value;
    found = false;
    for (std::size_t i = 0; !found && (parent.is_object() || parent.is_array()) && i < parent.size(); ++i) {
      const Step step =
          parent.is_object() ? Step{parent.member(i).key, parent.member(i).value} : Step{"", parent.at(i)};
      const std::string path = base::printable(step.value.path(), 300);
      found = message.starts_with(path + "/") || message.starts_with(path + ": ");
      if (found) way.push_back(step);
    }
  }
  return way;
}

/// Edits one version of a schema, and only ever widens it.
class Widener {
 public:
  Widener(std::string_view text, std::vector<std::string>& notes) : document_(text, budget_, false), notes_(notes) {
    find_uses();
  }

  const Json& root() const { return document_.root(); }

  void leave_out(const std::vector<Step>& way) {
    std::size_t last = way.size() - 1;
    const bool is_unevaluated = is_one_of(way[last].key, {"unevaluatedProperties", "unevaluatedItems"});
    // What is wrong may be the keyword that holds a schema, and not that schema.
    if (last > 0 && (is_unevaluated || way[last].value.dump() == any_schema)) --last;
    while (!uses_.contains(way[last].value.identity())) --last;
    if (last + 1 < way.size()) {
      drop(way[last].value, way[last + 1].key);
    } else if (last >= 2 && way[last - 1].key == "patternProperties" &&
               uses_.contains(way[last - 2].value.identity())) {
      // The fault may lie in the pattern that is its name.
      dropped_.insert(way[last].value.identity());
      last -= 2;
      drop_dependents(way[last].value, "patternProperties");
    } else {
      keep_only_type(way[last].value);
    }
    weaken_negations(way[last].value);
  }

  std::string text() const {
    base::JsonWriter out;
    write(out, root());
    return out.text();
  }

 private:
  /// A keyword that applies a schema.
  struct Use {
    Json user = {};
    std::string_view keyword = {};
  };

  void find_uses() {
    uses_.try_emplace(root().identity());
    for (std::vector<Json> open = {root()}; !open.empty();) {
      const Json schema = std::move(open.back());
      open.pop_back();
      if (!schema.is_object()) continue;
      for (const auto& [key, value] : schema.members()) {
        for (const Json& part : schemas_under(key, value)) {
          const auto [entry, is_new] = uses_.try_emplace(part.identity());
          entry->second.push_back({schema, key});
          if (is_new) open.push_back(part);
        }
      }
    }
  }

  std::vector<Json> schemas_under(std::string_view key, const Json& value) {
    const Keyword* keyword = find_keyword(key);
    std::vector<Json> parts;
    if (keyword == nullptr || key == "dependentRequired") return parts;
    if (key == "$ref") {
      try {
        parts.push_back(document_.resolve(value));
      } catch (const TooComplex&) {
        throw;
      } catch (const Error&) {
        return parts;  // A round of its own leaves it out.
      }
    } else if (value.is_array() && (keyword->operand == Keyword::schema_list || key == "items")) {
      for (const Json& item : value.items()) parts.push_back(item);
    } else if (value.is_object() && keyword->operand == Keyword::schema_map) {
      for (const auto& member : value.members()) parts.push_back(member.value);
    } else if (keyword->operand == Keyword::schema) {
      parts.push_back(value);
    }
    return parts;
  }

  void note(const Json& place, std::string_view what) {
    notes_.push_back(fmt::format("{}{}: {}, since it depends on a part that is left out", document_name,
                                 base::printable(place.path(), 300), what));
  }

  void drop(const Json& schema, std::string_view key) {
    dropped_.insert(schema.at(key).identity());
    drop_dependents(schema, key);
    // Up to draft 7 they mean nothing, but would without the reference.
    if (key == "$ref" && document_.ignores_beside_ref()) emptied_.insert(schema.identity());
  }

  void drop_with_note(const Json& schema, std::string_view key) {
    const auto value = schema.find(key);
    if (!value || dropped_.contains(value->identity())) return;
    note(*value, "this is not enforced");
    drop(schema, key);
  }

  /// The keywords for the other members or items would take over those that `key` spoke of.
  void drop_dependents(const Json& schema, std::string_view key) {
    const bool names_members = is_one_of(key, {"properties", "patternProperties"});
    const bool applies_schemas = is_one_of(key, {"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf",
                                                 "if", "then", "else", "dependentSchemas", "dependencies"});
    if (names_members) drop_with_note(schema, "additionalProperties");
    if (names_members || applies_schemas) drop_with_note(schema, "unevaluatedProperties");
    if (names_members || applies_schemas || key == "propertyNames") opened_.insert(schema.identity());
    if (key == "prefixItems") drop_with_note(schema, "items");
    if (key == "items") drop_with_note(schema, "additionalItems");
    if (applies_schemas || is_one_of(key, {"prefixItems", "items", "contains"}))
      drop_with_note(schema, "unevaluatedItems");
  }

  void keep_only_type(const Json& schema) {
    bool has_more = false;
    for (const Keyword& keyword : all_keywords()) {
      const auto value = schema.is_object() && keyword.name != "type" ? schema.find(keyword.name) : std::nullopt;
      if (!value) continue;
      has_more |= !(value->is_bool() && value->as_bool() && keyword.name == "additionalProperties");
      dropped_.insert(value->identity());
    }
    const bool ignores_type = has_more && document_.ignores_beside_ref() && schema.contains("$ref");
    (has_more && !ignores_type ? opened_ : emptied_).insert(schema.identity());
  }

  void weaken_negations(const Json& widened) {
    std::unordered_set<const void*> seen = {widened.identity()};
    for (std::vector<const void*> open = {widened.identity()}; !open.empty();) {
      const std::vector<Use>& uses = uses_.at(open.back());
      open.pop_back();
      for (const auto& [user, keyword] : uses) {
        if (keyword == "not" || keyword == "if") drop_with_note(user, keyword);
        if (keyword == "contains") drop_with_note(user, "maxContains");
        if (keyword == "oneOf") allow_overlap(user);
        if (seen.insert(user.identity()).second) open.push_back(user.identity());
      }
    }
  }

  void allow_overlap(const Json& schema) {
    if (schema.contains("anyOf") && schema.contains("allOf")) {
      drop_with_note(schema, "oneOf");
    } else if (overlapping_.insert(schema.at("oneOf").identity()).second) {
      note(schema.at("oneOf"), "this is read as anyOf");
    }
  }

  void write(base::JsonWriter& out, const Json& value) const {
    if (emptied_.contains(value.identity())) {
      out.raw(any_schema);
    } else if (value.is_object()) {
      write_object(out, value);
    } else if (value.is_array()) {
      out.begin_array();
      for (const Json& item : value.items()) write(out, item);
      out.end_array();
    } else {
      out.raw(value.dump());
    }
  }

  void write_object(base::JsonWriter& out, const Json& object) const {
    // Tidying would else close an object to the keys that only a lost part names.
    bool needs_opening = opened_.contains(object.identity());
    out.begin_object();
    for (const auto& [key, value] : object.members()) {
      if (dropped_.contains(value.identity())) continue;
      needs_opening &= key != "additionalProperties";
      if (!overlapping_.contains(value.identity())) {
        write(out.key(key), value);
      } else if (!object.contains("anyOf")) {
        write(out.key("anyOf"), value);
      } else {
        write(out.key("allOf").begin_array().begin_object().key("anyOf"), value);
        out.end_object().end_array();
      }
    }
    if (needs_opening) out.field("additionalProperties", true);
    out.end_object();
  }

  Budget budget_{compile_steps};
  SchemaDocument document_;
  std::vector<std::string>& notes_;
  // All by the identity of a value.
  std::unordered_map<const void*, std::vector<Use>> uses_;  ///< Of each schema that the root leads to.
  std::unordered_set<const void*> dropped_;                 ///< Members.
  std::unordered_set<const void*> emptied_;                 ///< Schemas that are to allow any value.
  std::unordered_set<const void*> opened_;                  ///< Schemas whose objects may have other keys.
  std::unordered_set<const void*> overlapping_;             ///< Lists of a `oneOf` that becomes an `anyOf`.
};

bool has_any_keyword(const Json& schema) {
  return schema.is_bool() || (schema.is_object() && std::ranges::any_of(all_keywords(), [&](const Keyword& keyword) {
                                return schema.contains(keyword.name);
                              }));
}

}  // namespace

EnforceableSchema enforceable_part(std::string_view schema, const SchemaCompiler& compile) {
  EnforceableSchema result = {std::string(schema)};
  std::unordered_set<std::string> noted;
  std::size_t costly_rounds = 0;
  std::size_t compiled_bytes = 0;
  for (std::size_t round = 1;; ++round) {
    try {
      compile(result.schema);
      return result;
    } catch (const Error& error) {
      const std::string_view message = error.what();
      std::vector<std::string> notes = {std::string(message)};
      Widener widener(result.schema, notes);
      std::vector<Step> way = way_to_fault(widener.root(), message);
      const bool is_unsatisfiable =
          way.size() == 1 && error.kind() == ErrorKind::invalid_argument && has_any_keyword(widener.root());
      if (is_unsatisfiable) throw;
      compiled_bytes += result.schema.size();
      costly_rounds += message.find("complex to enforce") != std::string_view::npos ? 1 : 0;
      const bool gives_up =
          round >= max_rounds || costly_rounds > max_costly_rounds || compiled_bytes > max_compiled_bytes;
      if (gives_up) {
        way.resize(1);
        notes.push_back(
            fmt::format("{}so much is left out that only the type of the whole is enforced", document_name));
      }
      widener.leave_out(way);
      std::string widened = widener.text();
      if (widened == result.schema) throw;
      result.schema = std::move(widened);
      for (std::string& note : notes) {
        if (noted.insert(note).second) result.left_out.push_back(std::move(note));
      }
    }
  }
}

}  // namespace dunnock::constraint
