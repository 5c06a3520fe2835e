#include "backends/cpu/pages.h"

#include <new>

#include "base/fail.h"

namespace dunnock::cpu {

void PageBudget::take(std::size_t bytes) {
  std::size_t used = used_;
  do {
    if (limit_ != 0 && used + bytes > limit_) {
      fail(ErrorKind::out_of_memory, "the KV cache holds {} bytes and needs {} more, but its budget is {}", used, bytes,
           limit_);
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
}

Page::Page(PageBudget& budget, std::size_t values) {
  const std::size_t bytes = values * sizeof(Half);
  budget.take(bytes);
  void* memory = operator new(sizeof(Header) + bytes, std::align_val_t{alignof(Header)}, std::nothrow);
  if (memory == nullptr) {
    budget.give_back(bytes);
    fail(ErrorKind::out_of_memory, "the system has no room for {} more bytes of KV cache", bytes);
  }
  header_ = new (memory) Header{1, &budget, bytes};
}

Page::Page(const Page& other) noexcept : header_(other.header_) {
  if (header_ != nullptr) header_->references.fetch_add(1, std::memory_order_relaxed);
}

Page::~Page() {
  if (header_ == nullptr || header_->references.fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  header_->budget->give_back(header_->bytes);
  operator delete(header_, std::align_val_t{alignof(Header)});
}

}  // namespace dunnock::cpu
