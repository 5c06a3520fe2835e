#include "backends/shared/pages.h"

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"

namespace dunnock::backends {
namespace {

constexpr std::size_t block_bytes = std::size_t{16} << 20;

}  // namespace

void PageBudget::take(std::size_t bytes) {
  std::size_t used = used_;
  do {
    if (limit_ != 0 && used + bytes > limit_) {
      fail(ErrorKind::out_of_memory, "the KV cache holds {} bytes and needs {} more, but its budget is {}", used, bytes,
           limit_);
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
}

PagePool::PagePool(const PageMemory& memory, PageBudget& budget, std::size_t page_bytes)
    : memory_(memory),
      budget_(budget),
      page_bytes_(page_bytes),
      block_pages_(std::clamp<std::size_t>(block_bytes / page_bytes_, 1, 256)) {}

PagePool::Block& PagePool::add_block() {
  // The gap keeps the same place of different pages from falling on one set of a cache.
  const std::size_t stride = base::round_up(page_bytes_, 128) + 128;
  Block fresh = {memory_.allocate(block_pages_ * stride), std::vector<Header>(block_pages_), {}};
  fresh.free.reserve(block_pages_);
  Block& block = blocks_.emplace_back(std::move(fresh));
  for (std::size_t i = block_pages_; i > 0; --i) {
    Header& page = block.pages[i - 1];
    page.pool = this;
    page.block = &block;
    page.data = block.memory.get() + (i - 1) * stride;
    block.free.push_back(&page);
  }
  return block;
}

PagePool::Header* PagePool::take() {
  budget_.take(page_bytes_);
  try {
    const std::lock_guard lock(mutex_);
    // The oldest blocks fill first, so that the newest can empty and go.
    const auto open = std::ranges::find_if(blocks_, [](const Block& other) { return !other.free.empty(); });
    Block& block = open != blocks_.end() ? *open : add_block();
    Header* page = block.free.back();
    block.free.pop_back();
    page->references = 1;
    return page;
  } catch (...) {
    budget_.give_back(page_bytes_);
    throw;
  }
}

void PagePool::give_back(Header* page) noexcept {
  budget_.give_back(page_bytes_);
  const std::lock_guard lock(mutex_);
  const Block* block = page->block;
  page->block->free.push_back(page);
  if (block->free.size() < block_pages_) return;
  // As many empty blocks stay as are in use, and at least one. Each step of a recurrent model takes a page for each
  // sequence and gives one back, and would otherwise map and clear them all.
  const auto is_empty = [&](const Block& other) { return other.free.size() == block_pages_; };
  auto empty = static_cast<std::size_t>(std::ranges::count_if(blocks_, is_empty));
  for (; empty > std::max<std::size_t>(1, blocks_.size() - empty); --empty)
    blocks_.erase(std::ranges::find_if(blocks_, is_empty));
}

Page::Page(const Page& other) noexcept : header_(other.header_) {
  if (header_ != nullptr) header_->references.fetch_add(1, std::memory_order_relaxed);
}

Page::~Page() {
  if (header_ == nullptr || header_->references.fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  header_->pool->give_back(header_);
}

}  // namespace dunnock::backends
