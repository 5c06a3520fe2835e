#pragma once

// The flags that several commands share.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/options.h"
#include "syntax.h"

namespace dunnock::cli {

struct ModelFlags {
  std::string source = {};
  LoadOptions load = {};
};

struct GenerationFlags {
  DecodeOptions decode = {};  ///< All but the constraint and the draft model, which the fields below name.
  std::optional<std::string> json_schema_file = {};
  std::optional<std::string> regex = {};
  std::optional<std::string> grammar_file = {};
  std::vector<std::string> choices = {};
  std::optional<std::string> draft = {};
};

struct TemplateFlags {
  std::optional<std::string> system = {};
  std::optional<std::string> template_file = {};  ///< Jinja source to use in place of the model's own.
  std::optional<std::string> tools_file = {};
  std::optional<std::string> tool_choice = {};  ///< "auto", "none", "required", or a tool's name.
  std::optional<bool> thinking = {};
  std::optional<std::size_t> thinking_budget = {};

  bool any() const { return system || template_file || tools_file || tool_choice || thinking || thinking_budget; }
};

/// Text that is given as an argument or in a file.
struct TextFlags {
  std::optional<std::string> text = {};
  std::optional<std::string> file = {};
  bool no_stdin = false;  ///< Text that is piped in is left for another program.
};

FlagGroup loading_flags(LoadOptions& load);
FlagGroup generating_flags(GenerationFlags& flags);
FlagGroup sampling_flags(DecodeOptions& decode);
FlagGroup constraining_flags(GenerationFlags& flags);
FlagGroup template_flags(TemplateFlags& flags);

}  // namespace dunnock::cli
