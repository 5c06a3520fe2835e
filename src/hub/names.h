#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::hub {

/// `owner/name[@revision][:tag]`
struct ModelName {
  std::string repository = {};
  std::string revision = "main";
  std::string tag = {};  ///< Picks a GGUF file.
  bool adapter = false;  ///< It stands for the repository's LoRA adapter, also where a whole model lies beside that.
};

/// Nothing if `text` cannot name a model on the Hub.
std::optional<ModelName> parse_model_name(std::string_view text);

bool is_hex(std::string_view text, std::size_t digits);
inline bool is_commit(std::string_view text) { return is_hex(text, 40); }
/// Whether it can name a blob, and is no other file's unfinished part.
bool is_etag(std::string_view text);
/// Whether a file of this name stays in its folder, and its path can be printed.
bool is_file_name(std::string_view text);

/// The GGUF models among `files`, each by its only or its first file. Projectors, drafters and calibration data go with
/// a model, and are none.
std::vector<std::string> gguf_models(const std::vector<std::string>& files);

/// The mmproj files among `files` that go with the GGUF `model`, the best first: those named after it. If it is the
/// only model there, in one type or several, a name may also be shorter or longer, such as mmproj-F16.gguf.
std::vector<std::string> mmproj_files(const std::vector<std::string>& files, const std::string& model);

/// A name such as x-F16-MTP.gguf is a drafter's where it stands beside plain names. Where all names are like it, they
/// are those of whole models that include their drafter.
std::vector<std::string> without_likely_drafters(const std::vector<std::string>& models);

/// The models that `tag` picks: a type such as Q4_K_M in any letter case, or a file's name.
/// An empty tag picks the only model, or else the usual type.
std::vector<std::string> pick_gguf(const std::vector<std::string>& models, std::string_view tag);

/// The shortest usual tag that picks `model` alone.
std::string tag_of(const std::string& model, const std::vector<std::string>& models);

}  // namespace dunnock::hub
