#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "dunnock/executor.h"

namespace dunnock {

/// A LoRA adapter to load.
struct Lora {
  std::string source = {};  ///< A PEFT folder, a `.gguf` adapter, or `owner/name` on the Hub.
  float scale = 1;          ///< Multiplies the adapter's own strength.
};

/// One or more LoRA adapters, loaded for one executor. `Model::with_lora` makes one. Safe from any thread.
class Adapter {
 public:
  virtual ~Adapter() = default;

  /// For people to read.
  virtual const std::string& name() const = 0;

  /// Equal for two adapters only if they have the same weights and scales.
  virtual const std::string& id() const = 0;

  /// As `Executor::new_sequence`. The executor applies the adapter to this sequence and its forks, in any batch.
  virtual std::unique_ptr<Sequence> new_sequence() const = 0;

  virtual bool belongs_to(const Executor& executor) const = 0;
};

using AdapterLoader = std::function<std::shared_ptr<const Adapter>(std::span<const Lora>)>;

}  // namespace dunnock
