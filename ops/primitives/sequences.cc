#include "ops/primitives/sequences.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "ops/resources/stop.h"

namespace cameo {
namespace {

using Elements = std::span<const Tensor>;

// Counts the neighbouring elements that differ in dtype or rank. Unlike a flag, a count stays exact when an element is
// erased.
struct Differences {
  int64_t in_dtype = 0;
  int64_t in_rank = 0;

  Differences plus(const Tensor& a, const Tensor& b, int64_t times = 1) const {
    return {in_dtype + times * (a.dtype() != b.dtype()), in_rank + times * (a.rank() != b.rank())};
  }
};

Differences differences_in(Elements elements) {
  Differences differences;
  for (size_t i = 1; i < elements.size(); ++i) differences = differences.plus(elements[i - 1], elements[i]);
  return differences;
}

// Holds a row of slots, of which each sequence sees a range. A slot that no sequence sees is empty and may be written.
struct Storage {
  explicit Storage(int64_t capacity) : slots(DType::kSequence, {capacity}) {}

  Tensor slots;
  std::mutex mutex;  // It guards the two sets and the slots outside all ranges.
  std::multiset<int64_t> begins;
  std::multiset<int64_t> ends;
};

// Describes the slots of one sequence. It is also the deleter of the sequence's owner, so it can be found again from
// the tensor.
struct Range {
  std::shared_ptr<Storage> storage;
  int64_t begin = 0;
  int64_t end = 0;
  Differences differences;

  // Releases the elements that only this sequence saw.
  void operator()(const void* /*unused*/) const {
    const std::scoped_lock lock(storage->mutex);
    auto &begins = storage->begins, &ends = storage->ends;
    const int64_t low = *begins.begin(), high = *ends.rbegin();
    begins.erase(begins.find(begin));
    ends.erase(ends.find(end));
    if (begins.empty()) return;
    Tensor* slots = storage->slots.values<Tensor>().data();
    std::fill(slots + low, slots + *begins.begin(), Tensor());
    std::fill(slots + *ends.rbegin(), slots + high, Tensor());
  }
};

const Range* range_of(const Tensor& sequence) {
  const Range* range = std::get_deleter<Range>(sequence.owner());
  // A caller may have wrapped a part of a sequence under the same owner.
  return range && range->end - range->begin == sequence.size() ? range : nullptr;
}

// Makes the sequence for a range. `lock` holds the storage's mutex, and is released before anything can be deleted.
Tensor sequence_for(const Range& range, std::unique_lock<std::mutex> lock) {
  Storage& storage = *range.storage;
  std::multiset<int64_t> begin{range.begin}, end{range.end};
  storage.begins.merge(begin);
  storage.ends.merge(end);
  lock.unlock();
  const Tensor* first = storage.slots.values<Tensor>().data() + range.begin;
  return Tensor::wrap(DType::kSequence, {range.end - range.begin}, first, std::shared_ptr<const void>(first, range));
}

// Copies the parts into new storage, with `spare` free slots at each end.
Tensor concatenated(std::initializer_list<Elements> parts, int64_t spare) {
  int64_t length = 0;
  for (const Elements part : parts) length += std::ssize(part);
  checkpoint(50 * length);
  const auto storage = std::make_shared<Storage>(length + 2 * spare);
  const std::span<Tensor> slots = storage->slots.values<Tensor>().subspan(spare, length);
  auto next = slots.begin();
  for (const Elements part : parts) next = std::ranges::copy(part, next).out;
  return sequence_for({storage, spare, spare + length, differences_in(slots)}, std::unique_lock(storage->mutex));
}

// Returns no tensor if the slot beside that end of the sequence is taken or does not exist.
Tensor extended_in_place(Range range, bool at_back, const Tensor& element) {
  Storage& storage = *range.storage;
  const std::span<Tensor> slots = storage.slots.values<Tensor>();
  std::unique_lock lock(storage.mutex);
  const bool is_free = at_back ? range.end == *storage.ends.rbegin() && range.end < std::ssize(slots)
                               : range.begin == *storage.begins.begin() && range.begin > 0;
  if (!is_free) return {};
  if (range.begin < range.end) {
    range.differences = range.differences.plus(slots[at_back ? range.end - 1 : range.begin], element);
  }
  slots[at_back ? range.end++ : --range.begin] = element;
  return sequence_for(range, std::move(lock));
}

}  // namespace

ElementType common_element_type(const Tensor& container) {
  const Elements elements = container.values<Tensor>();
  if (elements.empty()) return {};
  const Range* range = range_of(container);
  const Differences differences = range ? range->differences : differences_in(elements);
  return {differences.in_dtype == 0 ? elements[0].dtype() : DType::kUndefined,
          differences.in_rank == 0 ? elements[0].rank() : -1};
}

Tensor shareable(const Tensor& sequence) {
  return range_of(sequence) ? sequence : concatenated({sequence.values<Tensor>()}, 0);
}

Tensor with_inserted(const Tensor& sequence, int64_t index, const Tensor& element) {
  const Elements elements = sequence.values<Tensor>();
  const bool at_back = index == sequence.size(), at_an_end = at_back || index == 0;
  if (const Range* range = at_an_end ? range_of(sequence) : nullptr) {
    if (Tensor longer = extended_in_place(*range, at_back, element)) return longer;
  }
  // Spare slots in proportion to the length make the amortized cost of an insertion constant.
  return concatenated({elements.first(index), Elements(&element, 1), elements.subspan(index)},
                      at_an_end ? sequence.size() / 2 + 1 : 0);
}

Tensor with_erased(const Tensor& sequence, int64_t index) {
  const Elements elements = sequence.values<Tensor>();
  const bool at_back = index + 1 == sequence.size();
  const Range* range = at_back || index == 0 ? range_of(sequence) : nullptr;
  if (!range) return concatenated({elements.first(index), elements.subspan(index + 1)}, 0);

  Range shorter = *range;
  if (elements.size() > 1) {
    shorter.differences = shorter.differences.plus(elements[index], elements[at_back ? index - 1 : 1], -1);
  }
  at_back ? --shorter.end : ++shorter.begin;
  return sequence_for(shorter, std::unique_lock(shorter.storage->mutex));
}

}  // namespace cameo
