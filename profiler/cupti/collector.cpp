// Watches the GPU through CUPTI's activity records, or where that is refused, with CUDA events.
#include <cmath>
#include <mutex>
#include <utility>

#include "common/clock.h"
#include "engine/cuda/library/stream.h"
#include "profiler/cupti/records.h"

namespace opscope::gpu {
namespace {

void check(CUptiResult status, const char* doing) {
    if (status != CUPTI_SUCCESS) {
        const char* name = nullptr;
        const bool named = cuptiGetResultString(status, &name) == CUPTI_SUCCESS && name != nullptr;
        throw std::runtime_error(std::string("CUPTI failed in ") + doing + ": " +
                                 (named ? name : std::to_string(status)));
    }
}

using gpu::check;

// CUPTI's callbacks take no argument of ours, and come from its own threads. They only hand
// buffers over, and used ones are lent again.
class Mailbox {
public:
    static constexpr size_t kBytes = size_t{4} << 20;

    static Mailbox& only() {
        static Mailbox& mailbox = *new Mailbox;  // CUPTI may still call while the process ends
        return mailbox;
    }

    static void lend(uint8_t** buffer, size_t* size, size_t* most_records) {
        Mailbox& box = only();
        const std::scoped_lock lock(box.mutex_);
        if (box.spare_.empty()) {
            *buffer = new (std::nothrow) uint8_t[kBytes];  // without one, records count as dropped
        } else {
            *buffer = box.spare_.back();
            box.spare_.pop_back();
        }
        *size = *buffer == nullptr ? 0 : kBytes;
        *most_records = 0;
    }

    static void take_back(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer,
                          size_t /*size*/, size_t valid) {
        Mailbox& box = only();
        const std::scoped_lock lock(box.mutex_);
        if (buffer != nullptr) {
            box.filled_.emplace_back(buffer, valid);
        }
    }

    Collected decode() {
        Records records;
        std::unique_lock lock(mutex_);
        for (const std::span<uint8_t> buffer : std::exchange(filled_, {})) {
            lock.unlock();
            records.add(buffer);
            lock.lock();
            spare_.push_back(buffer.data());
        }
        return std::move(records).joined();
    }

private:
    std::mutex mutex_;
    std::vector<uint8_t*> spare_;
    std::vector<std::span<uint8_t>> filled_;
};

// Marks come only beside the records of calls. The plain kind of kernel would serialise them.
constexpr std::array kKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                            CUPTI_ACTIVITY_KIND_MEMCPY,
                            CUPTI_ACTIVITY_KIND_MEMSET,
                            CUPTI_ACTIVITY_KIND_RUNTIME,
                            CUPTI_ACTIVITY_KIND_DRIVER,
                            CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION};

class CuptiCollector final : public Collector {
public:
    // Subscribing shows whether another profiler has the process. The clock must be set before any
    // kind of record is enabled. Trying those shows the remaining refusals.
    CuptiCollector() {
        CUpti_SubscriberHandle subscriber = nullptr;
        const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
        check(cuptiSubscribe(&subscriber, ignore, nullptr), "subscribing");
        check(
            cuptiActivityRegisterTimestampCallback([] { return static_cast<uint64_t>(now_ns()); }),
            "setting its clock");
        check(cuptiActivityRegisterCallbacks(Mailbox::lend, Mailbox::take_back), "taking buffers");
        start(0);
        stop();
    }

    [[nodiscard]] std::string refusal() const override { return {}; }

    void start(size_t /*marks*/) override {
        for (size_t i = 0; i < kKinds.size(); ++i) {
            const CUptiResult status = cuptiActivityEnable(kKinds[i]);
            if (status != CUPTI_SUCCESS) {
                disable(i);
            }
            check(status, "enabling records");
        }
    }

    void mark(uint64_t id) override {
        if (std::exchange(marked_, id != 0)) {
            check(cuptiActivityPopExternalCorrelationId(kMarkKind, nullptr), "ending a mark");
        }
        if (marked_) {
            check(cuptiActivityPushExternalCorrelationId(kMarkKind, id), "setting a mark");
        }
    }

    // Flushing does not wait for the device, and unless forced, withholds unfinished buffers.
    Collected stop() override {
        mark(0);
        check(cudaStreamSynchronize(device_stream().handle), "the queued work");
        disable(kKinds.size());
        check(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "flushing");
        Collected collected = Mailbox::only().decode();
        size_t dropped = 0;
        check(cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped), "counting lost records");
        collected.dropped += static_cast<int64_t>(dropped);
        return collected;
    }

private:
    static void disable(size_t count) {
        for (const CUpti_ActivityKind kind : std::span(kKinds).first(count)) {
            check(cuptiActivityDisable(kind), "disabling records");
        }
    }

    bool marked_ = false;
};

class EventCollector final : public Collector {
public:
    explicit EventCollector(std::string refusal) : refusal_(std::move(refusal)) {}

    [[nodiscard]] std::string refusal() const override { return refusal_; }

    // The first event ties the device's clock to the host's.
    void start(size_t marks) override {
        while (events_.size() <= marks) {
            cudaEvent_t event = nullptr;
            check(cudaEventCreate(&event), "making an event");
            events_.emplace_back(event, cudaEventDestroy);
        }
        marks_.clear();
        marks_.reserve(marks + 1);
        mark(0);
        check(cudaStreamSynchronize(stream_), "the queued work");
        origin_ns_ = now_ns();
    }

    void mark(uint64_t id) override {
        check(cudaEventRecord(events_.at(marks_.size()).get(), stream_), "recording an event");
        marks_.push_back(id);
    }

    Collected stop() override {
        check(cudaStreamSynchronize(stream_), "the queued work");
        Collected collected{{{Label::Kind::Kernel, "between two CUDA events", 0}}};
        for (size_t i = 1; i + 1 < marks_.size(); ++i) {
            if (marks_[i] != 0) {
                const int64_t start = origin_ns_ + between(0, i);
                collected.activities.push_back({0, marks_[i], start, start + between(i, i + 1)});
            }
        }
        return collected;
    }

private:
    [[nodiscard]] int64_t between(size_t first, size_t second) const {
        float ms = 0;
        check(cudaEventElapsedTime(&ms, events_[first].get(), events_[second].get()),
              "reading an event");
        return std::llround(1e6 * ms);
    }

    std::string refusal_;
    cudaStream_t stream_ = device_stream().handle;
    std::vector<std::shared_ptr<CUevent_st>> events_;
    std::vector<uint64_t> marks_;
    int64_t origin_ns_ = 0;
};

Collector* best_collector() {
    device_stream();  // a missing device is no refusal
    try {
        return new CuptiCollector;
    } catch (const std::runtime_error& error) {
        return new EventCollector(error.what());
    }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Collector* opscope_cuda_collector() {
    static Collector& only = *best_collector();
    return &only;
}

/// For checking one against the other.
extern "C" [[gnu::visibility("default")]] Collector* opscope_cuda_event_collector() {
    static Collector& only = *new EventCollector("CUDA events were asked for");
    return &only;
}

}  // namespace opscope::gpu
