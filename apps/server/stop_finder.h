#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/results.h"

namespace dunnock::server {

/// Finds the stop string that ended a candidate, which its text leaves out.
class StopFinder {
 public:
  StopFinder(const Model& model, std::vector<std::string> stops) : model_(model), stops_(std::move(stops)) {}

  void push(const Piece& piece);

  /// After the last piece. Empty if something else ended it.
  std::string_view stop() const;

 private:
  const Model& model_;
  std::vector<std::string> stops_;
  std::string bytes_;
  std::size_t last_piece_start_ = 0;
};

}  // namespace dunnock::server
