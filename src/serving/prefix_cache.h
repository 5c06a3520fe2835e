#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "dunnock/scheduler.h"
#include "tasks/context.h"

namespace dunnock::serving {

/// Tokens with their KV, and the scores of a start of them.
struct Prefix {
  tasks::Context context = {};
  std::vector<PromptScore> scores = {};  ///< From the second token on.
  std::size_t top = 0;                   ///< How many of the most probable tokens each score lists.
  /// The most tokens that it had in common with an entry, which may be more than that entry could give.
  std::size_t shared = 0;
};

/// What earlier requests computed. Entries are forks, so they share pages with each other and with running requests.
/// Safe from any thread.
class PrefixCache {
 public:
  PrefixCache(Executor& executor, std::size_t most_entries, std::size_t most_bytes)
      : executor_(executor), most_entries_(most_entries), most_bytes_(most_bytes) {}

  /// `tokens`, with as many computed as an entry has. With `top`, only tokens that come with such scores count.
  Prefix find(std::span<const Token> tokens, std::optional<std::size_t> top);

  /// Adds what is computed of `prefix`, in place of any entry that it makes needless.
  void keep(const Prefix& prefix);

  /// Drops the least recently used entry. Returns false if there is none.
  bool drop_oldest();

  std::size_t size() const;

 private:
  Executor& executor_;
  std::size_t most_entries_;
  std::size_t most_bytes_;
  mutable std::mutex mutex_;
  std::list<Prefix> entries_;  ///< The most recently used first.
};

}  // namespace dunnock::serving
