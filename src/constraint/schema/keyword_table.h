#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"

namespace dunnock::constraint {

/// A keyword that restricts values, in any of the drafts that are read.
struct Keyword {
  enum Operand : std::uint8_t { anything, types, list, number, text, flag, schema, schema_list, schema_map };

  std::string_view name = {};
  Operand operand = anything;
  std::string_view type = {};  ///< Of the values that it restricts. Empty for all.
};

std::span<const Keyword> all_keywords();
/// Null for an annotation or an unknown name.
const Keyword* find_keyword(std::string_view name);

bool has_any(const base::Json& schema, std::initializer_list<std::string_view> keywords);
bool is_type_name(const base::Json& value);

/// Without the case and punctuation in which people's spellings of a name differ.
std::string folded(std::string_view name);

}  // namespace dunnock::constraint
