#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/model.h"

namespace dunnock::cli {

/// The texts, pictures and sounds that wait for the user's next message.
class WaitingFiles {
 public:
  explicit WaitingFiles(Model model) : model_(std::move(model)) {}

  /// Without a `kind`, the file's content tells what it is. Returns a line for the user.
  std::string add(const std::filesystem::path& path, std::optional<MediaKind> kind = {});

  /// Forgets the last one, and says what it was. Nothing if there is none.
  std::optional<std::string_view> take_back();
  void clear() { files_.clear(); }

  /// The pictures and sounds, then each text under its name, and then `text`.
  Message message(std::string_view text) const;

 private:
  struct File {
    std::string text = {};
    std::optional<Media> media = {};
  };

  std::string add_media(Media media);
  std::string add_text(const std::filesystem::path& path, std::string text);

  Model model_;
  std::vector<File> files_;
};

}  // namespace dunnock::cli
