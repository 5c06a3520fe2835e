#pragma once

#include <cstddef>
#include <memory>

#include "backends/cpu/kernels.h"
#include "backends/shared/options.h"
#include "backends/shared/page_memory.h"
#include "base/memory.h"
#include "models/description.h"

namespace dunnock::cpu {

/// The form in which the model's keys and values are kept.
KvFormat kv_format_of(const models::Description& model, const backends::Options& options);

/// A head's width in a page, and in the rows that attention works on.
constexpr std::size_t padded_head_width(KvFormat format, std::size_t width) {
  return base::round_up(width, format == KvFormat::bytes ? block_columns : group_rows);
}

/// Pages in the layout that the attention kernels read.
std::unique_ptr<backends::PageMemory> make_page_memory(KvFormat format);

}  // namespace dunnock::cpu
