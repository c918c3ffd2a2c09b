// Watches the GPU through CUPTI's activity records, or where those fail, with CUDA events.
#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "common/clock.h"
#include "engine/cuda/library/stream.h"
#include "profiler/cupti/records.h"
#include "profiler/worker/timing_check.h"

namespace opscope::gpu {
namespace {

void check(CUptiResult status, const char* doing) {
    if (status != CUPTI_SUCCESS) {
        const char* name = nullptr;
        const bool named = cupti().result_name(status, &name) == CUPTI_SUCCESS && name != nullptr;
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

    Collected decode(const ClockLink& clocks) {
        Records records(clocks);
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

// The libraries ask these around every launch. Each record of one would slow the host, and none
// queues work.
constexpr std::array kRuntimeQueries{
    CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020,
    CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020,
    CUPTI_RUNTIME_TRACE_CBID_cudaPeekAtLastError_v3020,
    CUPTI_RUNTIME_TRACE_CBID_cudaDeviceGetAttribute_v5000,
    CUPTI_RUNTIME_TRACE_CBID_cudaFuncGetAttributes_v3020,
    CUPTI_RUNTIME_TRACE_CBID_cudaFuncSetAttribute_v9000,
    CUPTI_RUNTIME_TRACE_CBID_cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_v7000,
    CUPTI_RUNTIME_TRACE_CBID_cudaStreamGetCaptureInfo_v2_v11030,
    CUPTI_RUNTIME_TRACE_CBID_cudaStreamGetCaptureInfo_v12030,
    CUPTI_RUNTIME_TRACE_CBID_cudaStreamGetPriority_v5050,
    CUPTI_RUNTIME_TRACE_CBID_cudaStreamIsCapturing_v10000};
constexpr std::array kDriverQueries{CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent,
                                    CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice,
                                    CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2,
                                    CUPTI_DRIVER_TRACE_CBID_cuDeviceGetAttribute,
                                    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState,
                                    CUPTI_DRIVER_TRACE_CBID_cuFuncGetAttribute,
                                    CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute,
                                    CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction,
                                    CUPTI_DRIVER_TRACE_CBID_cuKernelGetName,
                                    CUPTI_DRIVER_TRACE_CBID_cuStreamGetCaptureInfo_v3,
                                    CUPTI_DRIVER_TRACE_CBID_cuStreamGetCtx,
                                    CUPTI_DRIVER_TRACE_CBID_cuStreamIsCapturing};

// Of a few tries, the one that was held up least.
ClockReading read_clocks() {
    ClockReading best;
    int64_t least_ns = INT64_MAX;
    for (int turn = 0; turn < 5; ++turn) {
        uint64_t cupti_ns = 0;
        const int64_t before = now_ns();
        check(cupti().timestamp(&cupti_ns), "reading its clock");
        if (const int64_t took_ns = now_ns() - before; took_ns < least_ns) {
            least_ns = took_ns;
            best = {before + took_ns / 2, cupti_ns};
        }
    }
    return best;
}

class CuptiCollector final : public Collector {
public:
    // Subscribing shows whether another profiler has the process.
    CuptiCollector() {
        CUpti_SubscriberHandle subscriber = nullptr;
        const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
        check(api_->subscribe(&subscriber, ignore, nullptr), "subscribing");
        check(api_->register_buffers(Mailbox::lend, Mailbox::take_back), "taking buffers");
    }
    CuptiCollector(const CuptiCollector&) = delete;
    CuptiCollector& operator=(const CuptiCollector&) = delete;
    // Only one that has failed ever ends, and it may have been recording.
    ~CuptiCollector() override { std::ranges::for_each(kKinds, api_->disable); }

    [[nodiscard]] std::string refusal() const override { return {}; }

    // Enabling a kind enables all its calls again. One that cannot be left out does no other harm.
    void start(size_t /*marks*/) override {
        for (const CUpti_ActivityKind kind : kKinds) {
            check(api_->enable(kind), "enabling records");
        }
        for (const CUpti_CallbackId query : kRuntimeQueries) {
            api_->enable_runtime_call(query, 0);
        }
        for (const CUpti_CallbackId query : kDriverQueries) {
            api_->enable_driver_call(query, 0);
        }
        started_ = read_clocks();
    }

    void mark(uint64_t id) override {
        if (std::exchange(marked_, id != 0)) {
            check(api_->pop_mark(kMarkKind, nullptr), "ending a mark");
        }
        if (marked_) {
            check(api_->push_mark(kMarkKind, id), "setting a mark");
        }
    }

    // Flushing does not wait for the device, and unless forced, withholds unfinished buffers.
    Collected stop() override {
        mark(0);
        check(cudaStreamSynchronize(device_stream().handle), "the queued work");
        const ClockLink clocks{started_, read_clocks()};
        for (const CUpti_ActivityKind kind : kKinds) {
            check(api_->disable(kind), "disabling records");
        }
        check(api_->flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "flushing");
        Collected collected = Mailbox::only().decode(clocks);
        size_t dropped = 0;
        check(api_->count_dropped(nullptr, 0, &dropped), "counting lost records");
        collected.dropped += static_cast<int64_t>(dropped);
        return collected;
    }

private:
    const CuptiApi* api_ = &cupti();
    ClockReading started_;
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

Collector& event_collector() {
    static Collector& only = *new EventCollector("CUDA events were asked for");
    return only;
}

Collector* best_collector() {
    Device& device = opened_device();  // a missing one is no refusal
    try {
        auto collector = std::make_unique<CuptiCollector>();
        const std::string fault = quick_timing_fault(device, *collector, event_collector());
        if (!fault.empty()) {
            throw std::runtime_error("CUPTI failed its check: " + fault);
        }
        return collector.release();
    } catch (const std::runtime_error& error) {
        return new EventCollector(error.what());
    }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Collector* opscope_cuda_collector() {
    static Collector& only = *best_collector();
    return &only;
}

extern "C" [[gnu::visibility("default")]] Collector* opscope_cuda_event_collector() {
    return &event_collector();
}

}  // namespace opscope::gpu
