#include "server/admission/admission.h"

#include "server/diagnostics/errors.h"

namespace cameo::server {
namespace {

// What a request holds beyond its tensors' elements, which count themselves.
size_t overhead_of(const Inference& inference) {
  constexpr size_t kCallBytes = 16 << 10;  // about what the transport keeps for an open call
  size_t bytes = kCallBytes + inference.id.size();
  for (const NamedTensor& input : inference.inputs) {
    if (input.tensor.dtype() != DType::kString) continue;
    for (const std::string& text : input.tensor.values<std::string>()) bytes += text.size();
  }
  return bytes;
}

}  // namespace

void Admission::admit(Inference& inference) {
  inference.overhead = MemoryReservation(overhead_of(inference));
  {
    const std::lock_guard lock(mutex_);
    if (!open_) fail(ErrorCode::kUnavailable, "the server is stopping");
    ++tickets_;
  }
  inference.ticket = std::shared_ptr<void>(nullptr, [this](void*) {
    const std::lock_guard lock(mutex_);
    if (--tickets_ == 0) emptied_.notify_all();
  });
}

void Admission::close() {
  const std::lock_guard lock(mutex_);
  open_ = false;
}

bool Admission::wait_until_empty(Time deadline) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, deadline, [this] { return tickets_ == 0; });
}

}  // namespace cameo::server
