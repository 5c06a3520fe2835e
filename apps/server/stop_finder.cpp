#include "stop_finder.h"

#include <algorithm>

namespace dunnock::server {

void StopFinder::push(const Piece& piece) {
  if (stops_.empty()) return;
  last_piece_start_ = bytes_.size();
  for (const Token token : piece.tokens) {
    const bool silent = model_.tokenizer()->is_control(token) || std::ranges::count(model_.end_tokens(), token) > 0;
    if (!silent) bytes_ += model_.tokenizer()->bytes(token);
  }
  bytes_.erase(last_piece_start_, piece.healed_bytes);
}

/// As in decoding, the match that ends first wins, and then the longest.
std::string_view StopFinder::stop() const {
  std::string_view best;
  std::size_t best_end = std::string::npos;
  for (const std::string& stop : stops_) {
    const std::size_t start = bytes_.find(stop, last_piece_start_ - std::min(last_piece_start_, stop.size()));
    if (start == std::string::npos) continue;
    const std::size_t end = start + stop.size();
    if (end > best_end || (end == best_end && stop.size() < best.size())) continue;
    best = stop;
    best_end = end;
  }
  return best;
}

}  // namespace dunnock::server
