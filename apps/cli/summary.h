#pragma once

#include "dunnock/convert.h"

namespace dunnock::cli {

void print_summary(const ModelSummary& summary, bool json);

}  // namespace dunnock::cli
