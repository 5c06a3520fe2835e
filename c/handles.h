#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "boundary.h"
#include "dunnock/asset.h"
#include "dunnock/c.h"
#include "dunnock/conversation.h"
#include "dunnock/model.h"

// What lies behind the opaque handles. A stream's is in stream.cpp.
namespace dunnock::c {

/// The use of a session or a stream by one caller.
class Lease {
 public:
  /// Null while the handle is free, and otherwise the message for a second caller.
  using Holder = std::atomic<const char*>;

  Lease(Holder& holder, const char* refusal) : holder_(&holder) {
    const char* other = nullptr;
    if (!holder.compare_exchange_strong(other, refusal)) throw Busy(other);
  }
  Lease(Lease&& other) noexcept : holder_(std::exchange(other.holder_, nullptr)) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease() { release(); }

  void release() {
    if (holder_ != nullptr) *std::exchange(holder_, nullptr) = nullptr;
  }

 private:
  Holder* holder_;
};

/// A stream shares this with its session's handle.
struct SharedSession {
  explicit SharedSession(Session made) : session(std::move(made)) {}

  Session session;
  std::optional<Model> draft;
  Lease::Holder holder = nullptr;
  std::atomic<std::uint32_t> cancel_count = 0;
};

/// A call or a stream shares this with its monitor's handle.
struct SharedMonitor {
  std::atomic<bool> cancelled = false;
  std::mutex mutex;
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

/// A monitor, or the lack of one, as the options of a call take it. It must outlive the call.
class Watch {
 public:
  explicit Watch(const dunnock_monitor* monitor);

  template <class Options>
  Options added_to(Options options) const {
    options.progress = progress();
    options.cancel = cancel();
    return options;
  }

  CancelFlag cancel() const { return &monitor_->cancelled; }
  Progress progress() const;
  /// It also throws to end the download.
  DownloadProgress download() const;
  void throw_if_cancelled() const;

 private:
  void report(std::uint64_t done, std::uint64_t total) const;

  std::shared_ptr<SharedMonitor> monitor_;
};

}  // namespace dunnock::c

// NOLINTBEGIN(readability-identifier-naming): the C header names them.

struct dunnock_error {
  dunnock_error_kind kind;
  std::string message;
};

struct dunnock_monitor {
  std::shared_ptr<dunnock::c::SharedMonitor> shared = std::make_shared<dunnock::c::SharedMonitor>();
};

struct dunnock_asset {
  dunnock::Asset asset;
};

struct dunnock_model {
  explicit dunnock_model(dunnock::Model loaded);

  dunnock::Model model;
  dunnock_model_info info;
};

struct dunnock_media {
  dunnock::Media media;
};

struct dunnock_messages {
  std::vector<dunnock::Message> copy() const {
    const std::lock_guard lock(mutex);
    return list;
  }

  mutable std::mutex mutex;
  std::vector<dunnock::Message> list;
};

struct dunnock_session {
  explicit dunnock_session(dunnock::Session session)
      : shared(std::make_shared<dunnock::c::SharedSession>(std::move(session))) {}

  std::shared_ptr<dunnock::c::SharedSession> shared;
};

// NOLINTEND(readability-identifier-naming)
