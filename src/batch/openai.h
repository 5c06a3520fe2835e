#pragma once

#include <memory>

#include "base/json.h"
#include "batch/job.h"

// The lines of OpenAI's Batch API: `{"custom_id": ..., "method": "POST", "url": ..., "body": REQUEST}`.
namespace dunnock::batch {

bool is_openai_line(const base::Json& row);

/// Its results are the bodies of responses, but for their ids. They have no cells.
std::unique_ptr<Job> openai_job(const JobSettings& settings);

}  // namespace dunnock::batch
