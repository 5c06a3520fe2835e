#pragma once

#include "backends/cpu/attention.h"

namespace dunnock::cpu {

/// Writes each slot's attention over its own text to that slot's row of `output`. The slots are whole texts. With
/// `queried_only`, the rows of slots that no query asks about may be left out.
void attend_both_ways(Machine& machine, const AttentionLayer& layer, bool queried_only, Rows<float>& output);

}  // namespace dunnock::cpu
