#pragma once

#include <future>
#include <memory>
#include <string>

#include "dunnock/convert.h"
#include "dunnock/model.h"
#include "models/describe.h"

// The steps that loading, summarizing and converting a model share.
namespace dunnock::loading {

/// A model that is found, downloaded if need be, and checked. Its weights are not yet read.
struct ModelSource {
  ModelSource(const std::string& source, const DownloadProgress& download, std::size_t context = 0);
  /// An asset.
  ModelSource(formats::Gguf file, std::size_t context);
  ModelSource(const ModelSource&) = delete;
  ModelSource& operator=(const ModelSource&) = delete;

  models::Checkpoint checkpoint;
  models::Reading reading;
  std::string name;
  bool has_folder = true;
  /// Built by the first thread that waits for it.
  std::shared_future<std::shared_ptr<const Tokenizer>> tokenizer =
      std::async(std::launch::deferred, [this] { return load_tokenizer(); });

 private:
  /// Null if the checkpoint has none.
  std::shared_ptr<const Tokenizer> load_tokenizer() const;
};

ModelSummary summarize(const ModelSource& source);

GenerationDefaults read_generation_defaults(const models::Checkpoint& checkpoint, std::size_t vocabulary);
ChatSources read_chat_sources(const models::Checkpoint& checkpoint);

/// The text of a `session::Fingerprint`. It reads only samples of the large tensors.
std::string fingerprint(const ModelSource& source);

/// Changes whenever the weights' files do, and with the form of the rotation: where the fingerprint may not.
std::string revision(const models::Reading& reading);

}  // namespace dunnock::loading
