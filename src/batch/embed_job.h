#pragma once

#include <memory>

#include "batch/job.h"

namespace dunnock::batch {

/// Embeds each row's text, or with `openai` answers lines for /v1/embeddings.
std::unique_ptr<Job> embed_job(const JobSettings& settings, bool openai);

}  // namespace dunnock::batch
