#include <gtest/gtest.h>

#include <fstream>
#include <string>

#include "base/json.h"
#include "sampling/rows.h"

namespace dunnock::test {
namespace {

TEST(Filter, TopPAgreesWithAnIndependentImplementation) {
  std::ifstream cases("../shared/data/top_p_cases.jsonl");
  if (!cases) GTEST_SKIP() << "../shared/data/top_p_cases.jsonl is absent";
  int count = 0;
  for (std::string line; std::getline(cases, line);) {
    const base::Json row = base::Json::parse(line);
    Floats logits;
    for (const base::Json& logit : row.at("logits").items())
      logits.push_back(logit.is_null() ? banned : logit.as<float>());
    Ids expected;
    for (const base::Json& id : row.at("kept").items()) expected.push_back(id.as<Token>());
    ++count;
    EXPECT_EQ(kept(logits, {.top_p = row.at("top_p").as_double()}), expected) << "line " << count;
  }
  EXPECT_EQ(count, 139);
}

}  // namespace
}  // namespace dunnock::test
