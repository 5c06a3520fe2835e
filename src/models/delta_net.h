#pragma once

#include "models/layer_reader.h"

namespace dunnock::models {

/// A gated DeltaNet as Qwen stores it, among the tensors of the layer `at`.
DeltaNet read_delta_net(Reader& reader, const LayerReader& layers, const Name& at);

}  // namespace dunnock::models
