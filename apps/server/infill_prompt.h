#pragma once

#include <string>
#include <vector>

#include "request.h"
#include "served_model.h"

namespace dunnock::server {

/// The text around a gap. All of it is ordinary text, whatever tokens it spells.
struct Infill {
  struct File {
    std::string name = {};
    std::string text = {};
  };

  std::string prefix = {};
  std::string suffix = {};
  std::vector<File> other_files = {};
};

/// Gives a request the prompt that fills the gap, and the stops that end it. It follows `decode.token_healing`. Throws
/// if the model has no fill-in-the-middle tokens, or if the prompt does not fit.
void set_infill_prompt(const ServedModel& served, const Infill& infill, Request& request);

}  // namespace dunnock::server
