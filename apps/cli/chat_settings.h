#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/model.h"
#include "flags.h"

namespace dunnock::cli {

/// The options of a chat, which start as its flags and which `/set` changes.
class ChatSettings {
 public:
  /// `decode` is what the flags have made.
  ChatSettings(const GivenOptions& flags, DecodeOptions decode);

  /// Takes what a flag of that name would, or "default". If it throws, nothing has changed.
  void set(std::string_view name, std::string_view value);

  /// A line for each setting that is in effect, or for that of this name.
  std::vector<std::string> describe(const Model& model, std::string_view name = {}) const;

  DecodeOptions& decode() { return decode_; }
  const ChatOptions& chat() const { return chat_; }
  /// An answer under a constraint is data, in which a star is a star.
  bool shows_markdown() const { return markdown_ && !decode_.constraint; }

 private:
  std::vector<std::pair<std::string, std::string>> given_;  ///< Names and JSON.
  DecodeOptions decode_;
  ChatOptions chat_;
  bool markdown_ = true;
};

}  // namespace dunnock::cli
