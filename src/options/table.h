#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "dunnock/constraints.h"
#include "dunnock/option_table.h"

namespace dunnock::options {

/// What the rows write to.
struct Values {
  DecodeOptions decode = {};
  ChatOptions chat = {};

  // The sources of a constraint, which is compiled once all options are known.
  std::string json_schema = {};
  JsonSchemaOptions schema_options = {};
  std::string regex = {};
  std::string grammar = {};
  std::vector<std::string> choices = {};

  base::Json tool_choice = {};  ///< It is read once the tools are known.
};

/// Throws an Error for a value that does not fit. Where the option states a range, that replaces the error's message.
using Read = std::function<void(Values&, const base::Json&)>;

struct Table {
  std::vector<OptionInfo> options;
  std::vector<Read> readers;  ///< One for each option.
};

const Table& table();

/// Reads a tool choice into `chat`, whose tools it may narrow. An error's message reads on from the option's name.
/// `tools_label` is what the user calls the tools.
void read_tool_choice(const base::Json& choice, ChatOptions& chat, const std::string& tools_label);

}  // namespace dunnock::options
