#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "base/memory.h"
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

/// Pages of one size. They are cut from blocks of huge memory pages, which are quicker to take and to read through.
/// Safe from any thread.
class PagePool {
 public:
  /// The budget must outlive the pool.
  PagePool(PageBudget& budget, std::size_t page_bytes);

  std::size_t page_bytes() const { return page_bytes_; }

 private:
  friend class Page;
  struct Block;

  /// Stands before a page's values.
  struct alignas(64) Header {
    std::atomic<std::size_t> references;
    PagePool* pool;
    Block* block;
  };

  struct Block {
    base::Memory memory;
    std::vector<std::byte*> free;
  };

  Header* take();
  void give_back(Header* page) noexcept;

  PageBudget& budget_;
  std::size_t page_bytes_;
  std::size_t block_pages_;
  std::mutex mutex_;
  std::list<Block> blocks_;
};

/// A counted reference to a page of state. Unlike `shared_ptr::use_count`, `shared` is ordered after what other threads
/// did with the page, so a sole owner may write.
class Page {
 public:
  Page() = default;
  /// The values are not initialised. The pool must outlive the page.
  explicit Page(PagePool& pool) : header_(pool.take()) {}
  Page(const Page& other) noexcept;
  Page(Page&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Page& operator=(Page other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Page();

  explicit operator bool() const { return header_ != nullptr; }
  bool shared() const { return header_->references.load(std::memory_order_acquire) > 1; }
  float* floats() const { return reinterpret_cast<float*>(header_ + 1); }
  Half* values() const { return reinterpret_cast<Half*>(header_ + 1); }

 private:
  PagePool::Header* header_ = nullptr;
};

}  // namespace dunnock::cpu
