#include "storage/traces/spool.h"

#include <unistd.h>

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "common/files.h"

namespace opscope::storage {
namespace {

auto order_of(const RawEvent& event) {
    return std::tuple(event.start_ns + event.device * kDeviceDelayNs, -event.duration_ns,
                      event.rank);
}

void sort_events(std::vector<RawEvent>& events) {
    std::ranges::stable_sort(
        events, [](const RawEvent& a, const RawEvent& b) { return order_of(a) < order_of(b); });
}

void check(bool done) {
    if (!done) {
        fail_in_temporary_folder("sort the trace's events");
    }
}

// Reads one sorted part of the file, a block at a time.
class Part {
public:
    Part(int descriptor, int64_t first, int64_t end)
        : descriptor_(descriptor), next_(first), end_(end) {}

    bool advance() {
        constexpr int64_t kBlockEvents = 2048;
        if (++at_ >= block_.size()) {
            at_ = 0;
            block_.resize(std::min(kBlockEvents, end_ - next_));
            const auto bytes = std::as_writable_bytes(std::span(block_));
            check(pread(descriptor_, bytes.data(), bytes.size(),
                        next_ * static_cast<int64_t>(sizeof(RawEvent))) == std::ssize(bytes));
            next_ += std::ssize(block_);
        }
        return !block_.empty();
    }
    [[nodiscard]] const RawEvent& event() const { return block_[at_]; }
    [[nodiscard]] auto order() const { return std::pair(order_of(event()), end_); }

private:
    int descriptor_;
    int64_t next_;
    int64_t end_;
    std::vector<RawEvent> block_;
    size_t at_ = 0;
};

}  // namespace

void Spool::add(const RawEvent& event) {
    buffer_.push_back(event);
    sorted_ = false;
    if (buffer_.size() == capacity_) {
        spill();
    }
}

void Spool::spill() {
    if (!file_) {  // its name goes with the folder, so nothing is left however the process ends
        const TemporaryFolder folder;
        file_.reset(std::fopen((folder.path() / "events").c_str(), "w+be"));
        check(file_ != nullptr);
    }
    sort_events(buffer_);
    check(std::fwrite(buffer_.data(), sizeof(RawEvent), buffer_.size(), file_.get()) ==
              buffer_.size() &&
          std::fflush(file_.get()) == 0);
    part_ends_.push_back(written_ += std::ssize(buffer_));
    buffer_.clear();
}

void Spool::replay(const std::function<void(const RawEvent&)>& visit) {
    if (!file_) {
        if (!std::exchange(sorted_, true)) {
            sort_events(buffer_);
        }
        std::ranges::for_each(buffer_, visit);
        return;
    }
    if (!buffer_.empty()) {
        spill();
    }
    buffer_.shrink_to_fit();
    std::vector<Part> parts;
    parts.reserve(part_ends_.size());
    std::vector<Part*> heap;
    for (size_t i = 0; i < part_ends_.size(); ++i) {
        heap.push_back(&parts.emplace_back(fileno(file_.get()), i == 0 ? 0 : part_ends_[i - 1],
                                           part_ends_[i]));
        heap.back()->advance();
    }
    const auto later = [](const Part* a, const Part* b) { return a->order() > b->order(); };
    std::ranges::make_heap(heap, later);
    while (!heap.empty()) {
        std::ranges::pop_heap(heap, later);
        Part* first = heap.back();
        bool more = true;
        do {  // parts seldom interleave closely, so most events need no work on the heap
            visit(first->event());
            more = first->advance();
        } while (more && !later(first, heap.front()));
        if (more) {
            std::ranges::push_heap(heap, later);
        } else {
            heap.pop_back();
        }
    }
}

}  // namespace opscope::storage
