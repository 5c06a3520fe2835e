// Times the compiling of JSON Schemas, and their masks. compare/masks.py runs it beside llguidance.
//
//     constraint_benchmark TOKENIZER_FOLDER < cases > times
//
// A line of input is {"schema": TEXT, "texts": [[ID...]...]}. Its answer, in microseconds, is
// {"compile": TIME, "masks": [[TIME...]...]}, or {} for a schema that is refused.
//
// Uses: dunnock_constraint dunnock_text

#include <algorithm>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/json_writer.h"
#include "dunnock/constraints.h"
#include "text/load.h"

namespace dunnock {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// Each time covers a mask and the step past the token. They end with the first token that is not allowed.
std::vector<double> time_masks(ConstraintState& state, const base::Json& tokens, std::vector<std::uint32_t>& mask) {
  std::vector<double> times;
  for (const base::Json& item : tokens.items()) {
    const auto token = item.as<Token>();
    const auto start = Clock::now();
    std::fill(mask.begin(), mask.end(), 0);
    state.allow(mask);
    state.complete();
    const bool allowed = (mask.at(token / 32) >> (token % 32) & 1) != 0;
    if (allowed) state.advance(token);
    times.push_back(microseconds_since(start));
    if (!allowed) break;
  }
  return times;
}

std::string time_case(const std::shared_ptr<const Tokenizer>& tokenizer, const base::Json& request) {
  base::JsonWriter out;
  std::unique_ptr<ConstraintState> first;
  const auto start = Clock::now();
  try {
    // The instances are valid ones, not all of them tidy.
    first = json_schema_constraint(request.at("schema").as_string(), {.tidy = false})->start(tokenizer);
  } catch (const Error&) {
    return "{}";
  }
  out.begin_object().field("compile", microseconds_since(start)).key("masks").begin_array();
  std::vector<std::uint32_t> mask((tokenizer->size() + 31) / 32);
  for (const base::Json& tokens : request.at("texts").items()) out.array(time_masks(*first->clone(), tokens, mask));
  return out.end_array().end_object().text();
}

}  // namespace
}  // namespace dunnock

int main(int argc, char** argv) {
  using namespace dunnock;
  try {
    const auto tokenizer = argc == 2 ? text::load_tokenizer(argv[1]) : nullptr;
    if (!tokenizer) throw std::runtime_error("usage: constraint_benchmark TOKENIZER_FOLDER < cases");
    const auto start = Clock::now();
    choice_constraint({"a"})->start(tokenizer);
    std::cerr << "dunnock arranged the vocabulary in " << static_cast<int>(microseconds_since(start) / 1000) << " ms\n";
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << time_case(tokenizer, base::Json::parse(line)) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
