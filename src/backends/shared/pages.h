#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/shared/page_memory.h"
#include "dunnock/token.h"

namespace dunnock::backends {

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

/// Pages of one size, cut from large blocks. Safe from any thread.
class PagePool {
 public:
  /// The memory and the budget must outlive the pool.
  PagePool(const PageMemory& memory, PageBudget& budget, std::size_t page_bytes);

  std::size_t page_bytes() const { return page_bytes_; }

 private:
  friend class Page;
  struct Block;

  struct Header {
    std::atomic<std::size_t> references = 0;
    PagePool* pool = nullptr;
    Block* block = nullptr;
    std::byte* data = nullptr;
  };

  struct Block {
    std::shared_ptr<std::byte> memory;
    std::vector<Header> pages;
    std::vector<Header*> free;
  };

  Block& add_block();
  Header* take();
  void give_back(Header* page) noexcept;

  const PageMemory& memory_;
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
  /// The values are not initialised. The pool must outlive the page.
  explicit Page(PagePool& pool) : header_(pool.take()) {}
  Page(const Page& other) noexcept;
  Page(Page&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Page& operator=(Page other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Page();

  bool shared() const { return header_->references.load(std::memory_order_acquire) > 1; }
  float* floats() const { return reinterpret_cast<float*>(header_->data); }
  Half* values() const { return reinterpret_cast<Half*>(header_->data); }

 private:
  PagePool::Header* header_ = nullptr;
};

/// A sequence's pages of one pool. It keeps nothing for those that a window has released, so its size and the cost of a
/// copy do not grow with the sequence.
struct PageTable {
  std::size_t first = 0;  ///< The index in the sequence of `pages[0]`.
  std::vector<Page> pages = {};

  std::size_t end() const { return first + pages.size(); }

  /// Null if the table lacks that page.
  Half* values(std::size_t index) const {
    return index >= first && index < end() ? pages[index - first].values() : nullptr;
  }
};

}  // namespace dunnock::backends
