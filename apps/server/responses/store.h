#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/chat.h"

namespace dunnock::server {

/// It holds its whole conversation, so it outlasts the responses that came before it.
struct StoredResponse {
  std::string id = {};
  std::string api_key = {};
  std::string partition = {};        ///< That of its request's CacheScope.
  std::vector<Message> input = {};   ///< Without the instructions, which each request gives anew.
  std::vector<Message> output = {};  ///< One for each item, with its thinking, its text or its call.
  std::string json = {};
};

/// The memory that messages take, apart from that of their pictures and sounds.
std::size_t bytes_of(std::span<const Message> messages);
std::size_t media_bytes_of(std::span<const Message> messages);

/// Finished responses, of which the least recently used are dropped to stay within the limits. Safe from any thread.
class ResponseStore {
 public:
  static constexpr std::size_t most_entries = 4096;
  static constexpr std::size_t most_bytes = 64'000'000;

  /// One that is larger than the whole store is not kept.
  void add(StoredResponse response);

  /// Null if there is none, or if it was made with another key.
  std::shared_ptr<const StoredResponse> find(std::string_view id, std::string_view api_key);

  void erase(std::string_view id);

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    std::size_t bytes;
  };
  using Entries = std::list<Entry>;

  void drop(Entries::iterator entry);

  std::mutex mutex_;
  Entries entries_;                                       ///< The most recently used first.
  std::map<std::string_view, Entries::iterator> places_;  ///< By id.
  std::size_t bytes_ = 0;
};

}  // namespace dunnock::server
