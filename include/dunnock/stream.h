#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace dunnock {

/// Work in progress, from which the caller pulls items. It has no thread, and moves on only while it is being read.
///
///     dunnock::DecodeStream stream = session.stream({.max_tokens = 32});
///     while (auto piece = stream.next()) std::cout << piece->text;
///     dunnock::Generation generation = stream.finish();
///
/// One thread uses a stream at a time, apart from `cancel`. A stream that throws, or is destroyed before its end,
/// undoes its work. Once it has thrown, every call throws the same error.
template <class Item, class Result>
class Stream {
 public:
  /// The work behind a stream.
  class Source {
   public:
    virtual ~Source() = default;
    virtual std::optional<Item> poll() = 0;
    virtual void step() = 0;
    virtual bool done() const = 0;
    virtual Result result() = 0;

   protected:
    bool cancelled() const { return *cancelled_; }

   private:
    friend Stream;
    std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);
  };

  explicit Stream(std::unique_ptr<Source> source) : source_(std::move(source)), cancelled_(source_->cancelled_) {}

  /// Runs the model until there is an item. Returns nothing at the end.
  std::optional<Item> next() {
    for (;;) {
      std::optional<Item> item = poll();
      if (item || done()) return item;
      step();
    }
  }

  /// Runs to the end, passes the remaining items to `on_item`, and hands over the result. Call it once.
  Result finish(const std::function<void(const Item&)>& on_item = {}) {
    return guarded([&] {
      while (const std::optional<Item> item = next()) {
        if (on_item) on_item(*item);
      }
      return source_->result();
    });
  }

  /// Ends the work within one step. Go on reading to get what it has so far. Safe from any thread or signal handler.
  void cancel() noexcept { *cancelled_ = true; }

  // The parts of `next`, for a caller that has other things to do between steps, such as an event loop.

  /// Returns an item that needs no further step of the model. The caller's samplers and constraints run in here.
  std::optional<Item> poll() {
    return guarded([&] { return source_->poll(); });
  }

  /// Whether a `poll` that returned nothing has reached the end.
  bool done() const { return !source_ || source_->done(); }

  /// Runs one step of the model, after a `poll` that returned nothing.
  void step() {
    guarded([&] { source_->step(); });
  }

 private:
  template <class Call>
  auto guarded(const Call& call) {
    if (error_) std::rethrow_exception(error_);
    try {
      return call();
    } catch (...) {
      error_ = std::current_exception();
      source_.reset();
      throw;
    }
  }

  std::unique_ptr<Source> source_;
  std::shared_ptr<std::atomic<bool>> cancelled_;
  std::exception_ptr error_;
};

}  // namespace dunnock
