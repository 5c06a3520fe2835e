#include "handles.h"

namespace dunnock::c {

Watch::Watch(const dunnock_monitor* monitor)
    : monitor_(monitor != nullptr ? monitor->shared : std::make_shared<SharedMonitor>()) {
  report(0, 0);
}

Progress Watch::progress() const {
  return [watch = *this](std::size_t done, std::size_t total) { watch.report(done, total); };
}

DownloadProgress Watch::download() const {
  return [watch = *this](std::string_view /*file*/, std::uint64_t done, std::uint64_t total) {
    watch.report(done, total);
    watch.throw_if_cancelled();
  };
}

void Watch::throw_if_cancelled() const {
  if (monitor_->cancelled) fail(ErrorKind::cancelled, "the call was cancelled");
}

void Watch::report(std::uint64_t done, std::uint64_t total) const {
  const std::lock_guard lock(monitor_->mutex);
  monitor_->done = done;
  monitor_->total = total;
}

}  // namespace dunnock::c

using namespace dunnock::c;

dunnock_error* dunnock_monitor_new(dunnock_monitor** monitor) {
  return guarded([&] {
    auto& out = output(monitor, "monitor");
    out = new dunnock_monitor();
  });
}

void dunnock_monitor_free(dunnock_monitor* monitor) { delete monitor; }

void dunnock_monitor_cancel(dunnock_monitor* monitor) {
  if (monitor != nullptr) monitor->shared->cancelled = true;
}

dunnock_error* dunnock_monitor_progress(const dunnock_monitor* monitor, uint64_t* done, uint64_t* total) {
  return guarded([&] {
    clear(total);
    output(done, "done");
    output(total, "total");
    SharedMonitor& shared = *required(monitor, "monitor").shared;
    const std::lock_guard lock(shared.mutex);
    *done = shared.done;
    *total = shared.total;
  });
}
