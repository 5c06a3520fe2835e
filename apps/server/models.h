#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "exchange.h"
#include "metrics.h"
#include "request_log.h"
#include "served_model.h"
#include "server.h"

namespace dunnock::server {

struct ModelStatus {
  std::string name = {};
  bool loaded = false;
  std::size_t bytes = 0;  ///< Of its weights in memory.
  ModelFacts facts = {};
};

/// How long a model stays loaded once it is idle. Unset is until its room is needed.
using KeepAlive = std::optional<std::chrono::duration<double>>;

/// The models that a server was given. A thread of its own loads each on first use, and unloads those that are idle,
/// least recently used first, to make room. The model of a server that has only one is loaded at once, and stays.
class Models {
 public:
  /// Runs a request's route again. It must be quick.
  using Resume = std::function<void(Exchange&)>;

  /// What `use` throws for a request that has to wait. Only the caller of the route catches it.
  struct Waiting {};

  Models(std::vector<ModelOffer> offers, const Options& options, Metrics& metrics, RequestLog& log, Resume resume);
  ~Models();

  /// The model of that name, which stays loaded for as long as the exchange exists. If it has to be loaded first, the
  /// route is run again afterwards, so a route calls this before it has any effect.
  const ServedModel& use(Exchange& exchange, std::string_view name, KeepAlive keep_alive = {});

  // These load nothing. An unknown name is a 404, unless there is only one model and no adapter.
  std::vector<ModelStatus> list() const;
  ModelStatus find(std::string_view name) const;
  ModelTotals totals() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    ModelOffer offer = {};
    std::unique_ptr<ServedModel> served = {};
    std::shared_ptr<const void> lease = {};  ///< Each exchange that uses the model holds a copy.
    std::vector<std::weak_ptr<Exchange>> waiting = {};
    Clock::time_point wanted_since = {};
    Clock::time_point last_used = {};
    KeepAlive keep_alive = {};
    bool leaving = false;  ///< It takes no new request, since another model has waited too long for its room.

    bool in_use() const { return lease.use_count() > 1; }
  };

  /// A model, or one of its adapters.
  struct Choice {
    std::string name = {};
    std::string source = {};
    std::size_t slot = 0;
  };

  const Choice& choice_of(std::string_view name) const;
  ModelStatus status(const Choice& choice) const;
  void install(Slot& slot, std::unique_ptr<ServedModel> served);

  // On the loader's thread. Those that take the lock release it meanwhile.
  void run();
  bool work(Lock& lock);
  std::vector<Slot*> wanted();
  std::vector<Slot*> in_the_way_of(const Slot& slot);
  void load(Slot& slot, Lock& lock);
  void unload(Slot& slot, Lock& lock);
  void resume_waiting(Slot& slot);

  const Options& options_;
  Metrics& metrics_;
  RequestLog& log_;
  Resume resume_;
  mutable std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<Slot> slots_;
  std::vector<Choice> choices_;
  std::size_t loads_ = 0;
  std::size_t past_restarts_ = 0;  ///< Of models that have been unloaded.
  bool stopping_ = false;
  std::thread loader_;
};

}  // namespace dunnock::server
