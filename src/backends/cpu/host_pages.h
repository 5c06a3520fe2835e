#pragma once

#include <memory>

#include "backends/shared/page_memory.h"

namespace dunnock::cpu {

/// Pages in the layout that the attention kernels read.
std::unique_ptr<backends::PageMemory> host_pages();

}  // namespace dunnock::cpu
