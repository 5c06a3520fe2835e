#pragma once

// Turns flags into what they name.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "flags.h"

namespace dunnock::cli {

/// The argument, or the text of the file. Empty if neither was given.
std::string read_text(const TextFlags& flags);

/// The text of a pipe or file on standard input. Empty for a terminal, and where the flags name a file or forbid it.
std::string read_piped_text(const TextFlags& flags);

/// Piped text and then the question, with one blank line between, or either alone.
std::string read_question(const TextFlags& flags);

/// Whether the value of a flag such as --json-schema is the document itself, and not the name of a file.
bool is_inline_document(const std::string& value);

/// That document, or the text of that file.
std::string read_document(const std::string& value);

/// A file of messages in OpenAI's shape.
std::vector<Message> read_messages(const std::string& path);

/// Shows each download: as a bar on a terminal, and elsewhere as one line.
DownloadProgress show_downloads();

/// Says so if the model is too large for the memory, or the processor too old for any vector kernels.
void note_if_slow(const Model& model);

/// Downloads the model if need be, with progress, and loads it.
Model load_model(const ModelFlags& flags);

/// DecodeOptions, with the draft model that they point to.
struct Decoding {
  DecodeOptions options = {};  ///< Ctrl-C cancels them, inside a Cancellable.
  std::shared_ptr<const Model> draft = {};
};

/// Compiles the constraint and loads the draft model. Call it before `load_model`, so that a bad schema fails at once.
Decoding prepare_decoding(const GenerationFlags& flags, const ModelFlags& model);

/// The Jinja source that the flags name, if any.
std::optional<std::string> read_template(const TemplateFlags& flags);

}  // namespace dunnock::cli
