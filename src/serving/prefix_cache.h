#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "dunnock/scheduler.h"
#include "tasks/prefill.h"

namespace dunnock::serving {

/// A request's scope with its adapter, since the same tokens have another KV under another adapter.
struct Scope : CacheScope {
  std::shared_ptr<const Adapter> adapter = {};  ///< May be null.

  std::string_view adapter_id() const { return adapter ? adapter->id() : std::string_view(); }
};

/// What earlier requests computed. Entries are forks, so they share pages with each other and with running requests.
/// Safe from any thread.
///
/// Neither what it gives nor what it keeps depends on a match that CacheScope does not allow. So counts of tokens, of
/// entries and of bytes tell a client nothing more. A request that goes on from an entry leaves it as it was, in its
/// place in the order too, so whoever made that entry cannot tell that another's text starts with it.
class PrefixCache {
 public:
  struct Hit {
    tasks::Prompt prompt = {};  ///< With as many tokens computed as an entry could give.
    /// How many it shares with an entry. A window or a recurrent state may have moved on, and given fewer.
    std::size_t shared = 0;
  };

  PrefixCache(Executor& executor, std::size_t most_entries, std::size_t most_bytes)
      : executor_(executor), most_entries_(most_entries), most_bytes_(most_bytes) {}

  /// Nothing of `wanted` is computed yet.
  /// With `top`, only tokens that come with such scores count. A picture or a sound gets the rows that any entry of the
  /// partition has for the same file, whatever the text around it: so the work saved tells nothing of that text.
  Hit find(const tasks::Context& wanted, std::optional<std::size_t> top, const Scope& scope);

  /// Adds what is computed of `prompt`, in place of any entry that it makes needless. `ends` are the positions at which
  /// the request's prompt and its reply end.
  void keep(const tasks::Prompt& prompt, std::span<const std::size_t> ends, const Scope& scope);

  /// Drops the least recently used entry. Returns false if there is none.
  bool drop_oldest();

  std::size_t size() const;

 private:
  struct Entry {
    tasks::Prompt prompt = {};
    std::string partition = {};
    std::string adapter_id = {};
    std::map<std::size_t, std::uint64_t> ends = {};  ///< Each with the group of the request that last ended there.

    std::size_t reusable(const tasks::Context& wanted, std::optional<std::size_t> top, const Scope& scope) const;
    bool covers(const Entry& narrow) const;
    std::size_t bytes_beside_kv() const;
  };

  Executor& executor_;
  std::size_t most_entries_;
  std::size_t most_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  ///< The most recently kept first.
};

}  // namespace dunnock::serving
