// The double of the CUPTI calls that need a driver. It fills buffers with real records, last first,
// and the real library walks and names them.
#pragma GCC visibility push(default)  // for loader.cpp
#include <cupti.h>
#pragma GCC visibility pop

#include <cstring>
#include <utility>

#include "common/clock.h"
#include "tests/cuda/double/machine.h"

using emulator::Machine;

namespace {

// CUPTI's clock is the calendar's, and not the one that the host measures with.
constexpr uint64_t kEpochNs = uint64_t{1} << 60;

struct Tracing {
    bool subscribed = false;
    bool records_queries = false;
    CUpti_BuffersCallbackRequestFunc request = nullptr;
    CUpti_BuffersCallbackCompleteFunc complete = nullptr;
    std::set<CUpti_ActivityKind> enabled;
    std::vector<uint64_t> marks;
    std::set<std::string> names;
    std::vector<std::string> records;
    uint32_t correlation = 0;
    size_t dropped = 0;

    static Tracing& only() {
        static Tracing& tracing = *new Tracing;
        return tracing;
    }

    template <typename Record>
    void add(Record record, CUpti_ActivityKind kind) {
        record.kind = kind;
        record.correlationId = correlation;
        if (enabled.contains(kind)) {
            records.emplace_back(reinterpret_cast<const char*>(&record), sizeof record);
        }
    }

    void watch(const emulator::Work& work, uint64_t call_ns, uint64_t start_ns) {
        const Machine& machine = Machine::only();
        const auto timed = [&]<typename Record>(Record record) {
            record.start = start_ns + (machine.is("other-clock") ? 0 : kEpochNs) +
                           (machine.is("late") ? 90'000'000 : 0);
            record.end = record.start + emulator::kWorkNs +
                         (machine.is("long") && !marks.empty() ? 150'000 : 0);
            record.streamId = 7;
            return record;
        };
        ++correlation;
        if (records_queries) {
            add(CUpti_ActivityAPI{.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020,
                                  .start = call_ns + kEpochNs,
                                  .end = call_ns + kEpochNs},
                CUPTI_ACTIVITY_KIND_RUNTIME);
        }
        if (!marks.empty() && !machine.is("no-marks") &&
            enabled.contains(CUPTI_ACTIVITY_KIND_RUNTIME) &&
            enabled.contains(CUPTI_ACTIVITY_KIND_DRIVER)) {
            add(CUpti_ActivityExternalCorrelation{.externalKind =
                                                      CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0,
                                                  .externalId = marks.back()},
                CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION);
        }
        add(CUpti_ActivityAPI{.cbid = work.kernel.empty()
                                          ? CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020
                                          : CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_v11060,
                              .start = call_ns + kEpochNs,
                              .end = start_ns + kEpochNs},
            CUPTI_ACTIVITY_KIND_RUNTIME);
        if (work.kernel.empty()) {
            const int kind = work.direction == cudaMemcpyDeviceToDevice
                                 ? int{CUPTI_ACTIVITY_MEMCPY_KIND_DTOD}
                                 : int{work.direction};
            add(timed(CUpti_ActivityMemcpy6{.copyKind = static_cast<uint8_t>(kind),
                                            .bytes = work.bytes,
                                            .runtimeCorrelationId = correlation}),
                CUPTI_ACTIVITY_KIND_MEMCPY);
        } else if (machine.is("drop") && correlation % 8 == 0) {
            dropped += enabled.empty() ? 0 : 1;
        } else {
            add(timed(CUpti_ActivityKernel10{.registersPerThread = 32,
                                             .gridX = static_cast<int32_t>(work.grid),
                                             .gridY = 1,
                                             .gridZ = 1,
                                             .blockX = static_cast<int32_t>(work.block),
                                             .blockY = 1,
                                             .blockZ = 1,
                                             .name = names.insert(work.kernel).first->c_str()}),
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        }
    }

    // A few records to a buffer, so that there are many buffers.
    void deliver() {
        constexpr size_t kMostBytes = 16 << 10;
        while (!records.empty()) {
            uint8_t* buffer = nullptr;
            size_t size = 0;
            size_t most = 0;
            size_t valid = 0;
            request(&buffer, &size, &most);
            for (; !records.empty() && valid + records.back().size() <= std::min(size, kMostBytes);
                 records.pop_back()) {
                std::memcpy(buffer + valid, records.back().data(), records.back().size());
                valid += records.back().size();
            }
            complete(nullptr, 0, buffer, size, valid);
        }
    }
};

// After a refusal, no other call is allowed.
template <typename Work>
CUptiResult call(const Work& work) {
    Tracing& tracing = Tracing::only();
    if (!tracing.subscribed) {
        std::abort();
    }
    if (Machine::only().fails_now()) {
        return CUPTI_ERROR_UNKNOWN;
    }
    return work(tracing) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*) {
    if (Machine::only().is("no-cupti") || std::exchange(Tracing::only().subscribed, true)) {
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    Machine::only().watcher = [](const emulator::Work& work, int64_t call_ns, int64_t start_ns) {
        Tracing::only().watch(work, call_ns, start_ns);
    };
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* now_ns) {
    *now_ns = opscope::now_ns() + kEpochNs;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    return call([&](Tracing& tracing) {
        tracing.request = request;
        tracing.complete = complete;
        return request != nullptr && complete != nullptr;
    });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return call([&](Tracing& tracing) {
        tracing.records_queries = tracing.records_queries || kind == CUPTI_ACTIVITY_KIND_RUNTIME;
        return tracing.enabled.insert(kind).second;
    });
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId which, uint8_t enable) {
    return call([&](Tracing& tracing) {
        if (which == CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020) {
            tracing.records_queries = enable != 0;
        }
        return true;
    });
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId, uint8_t) {
    return CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    return call([&](Tracing& tracing) { return tracing.enabled.erase(kind) == 1; });
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                   uint64_t id) {
    return call([&](Tracing& tracing) {
        tracing.marks.push_back(id);
        return kind == CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0 && tracing.marks.size() == 1;
    });
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind, uint64_t*) {
    return call([](Tracing& tracing) { return !std::exchange(tracing.marks, {}).empty(); });
}

// Unless forced, it keeps everything, as the real one may.
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    return call([&](Tracing& tracing) {
        if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) {
            tracing.deliver();
        }
        return true;
    });
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
    return call([&](Tracing& tracing) {
        *dropped = std::exchange(tracing.dropped, 0);
        return true;
    });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
