#pragma once

namespace dunnock::base {

/// The processor's family if it is AMD's, and otherwise 0.
unsigned amd_family();

}  // namespace dunnock::base
