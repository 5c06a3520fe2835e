#pragma once

#include <cstddef>
#include <vector>

#include "tasks/fixtures.h"

namespace dunnock::test {

struct Driving {
  const Scripted* draft = nullptr;
  double check_cost = 0;  ///< What a drafted token adds to the time of a step.
};

struct Driven : Streamed {
  std::vector<Tokens> endings = {};      ///< Each candidate's context at the end.
  std::vector<std::size_t> drafts = {};  ///< How many tokens each step drafted.
};

/// Drives a decode step by step, as a scheduler does. It reports made-up times, so the drafts are the same in every
/// run. Expects that each ending has computed its own tokens but the last, and nothing of a rejected draft.
Driven drive(const Scripted& model, const Tokens& prompt, const DecodeOptions& options, const Driving& driving = {});

}  // namespace dunnock::test
