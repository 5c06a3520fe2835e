#pragma once

// The flags that several commands share.

#include <optional>
#include <string>

#include "dunnock/model.h"
#include "option_flags.h"
#include "syntax.h"

namespace dunnock::cli {

struct ModelFlags {
  std::string source = {};
  LoadOptions load = {};
};

struct TemplateFlags {
  std::optional<std::string> system = {};
  std::optional<std::string> template_file = {};  ///< Jinja source to use in place of the model's own.
  GivenOptions options = {};

  bool needs_template() const { return system || template_file || options.has(OptionGroup::chat); }
};

/// Its `options` are those of all groups, and not only the template's.
struct GenerationFlags : TemplateFlags {
  std::optional<std::string> draft = {};
};

/// Text that is given as an argument or in a file.
struct TextFlags {
  std::optional<std::string> text = {};
  std::optional<std::string> file = {};
  bool no_stdin = false;  ///< Text that is piped in is left for another program.

  bool given() const { return text || file; }
};

Flag threads_flag(std::size_t& threads);
/// Reads the file into `text`.
Flag importance_flag(std::string& text);

FlagGroup loading_flags(LoadOptions& load);
FlagGroup generating_flags(GenerationFlags& flags);
FlagGroup sampling_flags(GenerationFlags& flags);
FlagGroup constraining_flags(GenerationFlags& flags);
FlagGroup template_flags(TemplateFlags& flags);

}  // namespace dunnock::cli
