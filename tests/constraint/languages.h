#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "constraint/walker.h"

namespace dunnock::test {

using Texts = std::vector<std::string>;

inline void expect_language(const std::shared_ptr<const Constraint>& constraint, const Texts& valid,
                            const Texts& invalid) {
  for (const std::string& text : valid) EXPECT_TRUE(accepts(constraint, text)) << text.substr(0, 200);
  for (const std::string& text : invalid) EXPECT_FALSE(accepts(constraint, text)) << text.substr(0, 200);
}

/// In the tidy language and in the full one.
inline void expect_schema(const std::string& schema, const Texts& valid, const Texts& invalid) {
  SCOPED_TRACE(schema);
  for (const bool tidy : {true, false}) expect_language(json_schema_constraint(schema, {.tidy = tidy}), valid, invalid);
}

/// All the texts are in the full language, and only those that are `kept` are in the tidy one.
inline void expect_tidied(const std::string& schema, const Texts& kept, const Texts& dropped) {
  expect_schema(schema, kept, {});
  SCOPED_TRACE(schema);
  expect_language(json_schema_constraint(schema), {}, dropped);
  expect_language(json_schema_constraint(schema, {.tidy = false}), dropped, {});
}

}  // namespace dunnock::test
