#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backends/shared/options.h"
#include "dunnock/media_encoder.h"
#include "loading/model_source.h"
#include "models/towers/setup.h"

namespace dunnock::loading {

/// A model's towers, of which only the settings are read. A fault in them leaves the model to take text, unless the
/// user has named their file.
struct Towers {
  /// Without `mmproj`, it looks in the model's folder, or beside its GGUF.
  explicit Towers(const ModelSource& source, std::optional<models::Checkpoint> mmproj = {});

  /// Sets the `media_encoder` and `why_no_media` of `parts`, which has its executor and tokenizer.
  void add_to(ModelParts& parts, const backends::Options& options);
  void add_to(ModelSummary& summary) const;

  models::TextModel text;
  std::optional<models::Checkpoint> files;
  std::map<MediaKind, models::TowerSetup> setups;

 private:
  template <class Work>
  bool attempt(const Work& work);

  bool named_;
  std::string fault_;
};

/// Each tower's weights are read when it is first used. It runs on the threads of `executor`, which is the CPU's.
std::shared_ptr<MediaEncoder> make_encoder(const Towers& towers, const backends::Options& options,
                                           std::shared_ptr<Executor> executor);

}  // namespace dunnock::loading
