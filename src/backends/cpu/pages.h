#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "dunnock/token.h"

namespace dunnock::cpu {

/// Counts the bytes of all pages against one limit. Safe from any thread.
class PageBudget {
 public:
  /// A limit of 0 is none.
  explicit PageBudget(std::size_t limit) : limit_(limit) {}

  void take(std::size_t bytes);
  void give_back(std::size_t bytes) { used_ -= bytes; }
  std::size_t used() const { return used_; }

 private:
  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

/// A counted reference to a page of state. Unlike `shared_ptr::use_count`, `shared` is ordered after what other threads
/// did with the page, so a sole owner may write.
class Page {
 public:
  Page() = default;
  /// The values are not initialised. The budget must outlive the page.
  Page(PageBudget& budget, std::size_t values);
  Page(const Page& other) noexcept;
  Page(Page&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Page& operator=(Page other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Page();

  explicit operator bool() const { return header_ != nullptr; }
  bool shared() const { return header_->references.load(std::memory_order_acquire) > 1; }
  Half* values() const { return reinterpret_cast<Half*>(header_ + 1); }

 private:
  struct alignas(64) Header {
    std::atomic<std::size_t> references;
    PageBudget* budget;
    std::size_t bytes;
  };

  Header* header_ = nullptr;
};

}  // namespace dunnock::cpu
