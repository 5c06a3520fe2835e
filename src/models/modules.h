#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "dunnock/embedding.h"

namespace dunnock::models {

struct DenseModule {
  std::string folder = {};
  std::size_t inputs = 0;
  std::size_t outputs = 0;
  bool bias = true;
  bool tanh = true;
};

/// What a folder's sentence-transformers files say. Without those files, all of it is empty.
struct Modules {
  bool pools = false;
  EmbeddingSettings settings = {};
  std::vector<DenseModule> dense = {};
  std::vector<Token> answers = {};  ///< The tokens whose logits give a score.
};

/// Reads `modules.json` and the files that go with it. Throws for whatever would change a result and is not supported.
Modules read_modules(const std::filesystem::path& folder);

}  // namespace dunnock::models
