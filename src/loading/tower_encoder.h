#pragma once

#include <memory>

#include "backends/shared/options.h"
#include "dunnock/media_encoder.h"
#include "loading/towers.h"

namespace dunnock::loading {

/// Each tower's weights are read when it is first used. It runs on the threads of `executor`, which is the CPU's.
std::shared_ptr<MediaEncoder> make_encoder(const Towers& towers, const backends::Options& options,
                                           std::shared_ptr<Executor> executor);

}  // namespace dunnock::loading
