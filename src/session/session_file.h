#pragma once

#include <filesystem>

#include "dunnock/model.h"
#include "tasks/context.h"
#include "tasks/runtime.h"

// The file of a saved session. docs/files.md gives its layout.
namespace dunnock::session {

void write_session(const std::filesystem::path& path, const ModelParts& model, const tasks::Runtime& runtime,
                   const tasks::Context& context);

/// `runtime` is that of the session to fill.
tasks::Context read_session(const std::filesystem::path& path, const ModelParts& model, const tasks::Runtime& runtime);

}  // namespace dunnock::session
