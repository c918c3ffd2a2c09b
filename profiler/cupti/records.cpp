#include "profiler/cupti/records.h"

#include <cxxabi.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>

namespace opscope::gpu {
namespace {

// Older versions of these are still declared, and a cast to one would compile.
using KernelRecord = CUpti_ActivityKernel10;
using CopyRecord = CUpti_ActivityMemcpy6;
using FillRecord = CUpti_ActivityMemset4;

std::string demangled(const char* name) {
    if (name == nullptr) {
        return "(unnamed kernel)";
    }
    const std::unique_ptr<char, void (*)(void*)> plain(
        std::string_view(name).starts_with("_Z")
            ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr)
            : nullptr,
        std::free);
    return plain ? plain.get() : name;
}

std::string sizes_text(int x, int y, int z) {
    return std::to_string(x) + "x" + std::to_string(y) + "x" + std::to_string(z);
}

Label label_of(const KernelRecord& kernel) {
    return {Label::Kind::Kernel,
            demangled(kernel.name),
            kernel.streamId,
            {{"grid", sizes_text(kernel.gridX, kernel.gridY, kernel.gridZ)},
             {"block", sizes_text(kernel.blockX, kernel.blockY, kernel.blockZ)},
             {"registers per thread", std::to_string(kernel.registersPerThread)},
             {"shared memory",
              std::to_string(kernel.staticSharedMemory + kernel.dynamicSharedMemory)}}};
}

Label label_of(const CopyRecord& copy) {
    static const std::map<int, std::string> directions{{CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, " HtoD"},
                                                       {CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, " DtoH"},
                                                       {CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, " DtoD"}};
    const auto found = directions.find(copy.copyKind);
    return {Label::Kind::Memcpy,
            "Memcpy" + (found == directions.end() ? "" : found->second),
            copy.streamId,
            {{"bytes", std::to_string(copy.bytes)}}};
}

// CUPTI's name ends in the version that brought the call, as in cudaMemcpyAsync_v3020.
Label label_of(const CUpti_ActivityAPI& call) {
    const char* known = nullptr;
    const auto domain = call.kind == CUPTI_ACTIVITY_KIND_RUNTIME ? CUPTI_CB_DOMAIN_RUNTIME_API
                                                                 : CUPTI_CB_DOMAIN_DRIVER_API;
    if (cupti().call_name(domain, call.cbid, &known) != CUPTI_SUCCESS || known == nullptr) {
        return {Label::Kind::Api, "call " + std::to_string(call.cbid)};
    }
    const std::string name = known;
    return {Label::Kind::Api, name.substr(0, name.rfind("_v"))};
}

template <typename Map>
auto either(const Map& map, uint32_t first, uint32_t second, typename Map::mapped_type otherwise) {
    for (const uint32_t key : {first, second}) {
        if (const auto found = map.find(key); key != 0 && found != map.end()) {
            return found->second;
        }
    }
    return otherwise;
}

}  // namespace

// Under WSL the two clocks run at rates that differ by up to 0.05%.
std::optional<int64_t> ClockLink::on_host(uint64_t cupti_ns) const {
    constexpr int64_t kMarginNs = 100'000'000;
    const auto since = static_cast<int64_t>(cupti_ns - first.cupti_ns);
    const auto span = static_cast<int64_t>(last.cupti_ns - first.cupti_ns);
    const int64_t drift = last.host_ns - first.host_ns - span;
    if (std::abs(drift) > 100'000 + span / 1000 || since < -kMarginNs || since > span + kMarginNs) {
        return std::nullopt;
    }
    const double share =
        static_cast<double>(since) / static_cast<double>(std::max<int64_t>(span, 1));
    return first.host_ns + since +
           std::llround(std::clamp(share, 0.0, 1.0) * static_cast<double>(drift));
}

template <typename Record, typename Make>
void Records::add_timed(const Record& record, const Key& key, const Make& make_label,
                        uint32_t runtime_correlation) {
    const std::optional<int64_t> start_ns = clocks_.on_host(record.start);
    if (record.start == 0 || record.end < record.start || !start_ns ||
        !clocks_.on_host(record.end)) {
        ++collected_.untimed;
        return;
    }
    const auto [entry, is_new] = labels_.try_emplace(key, static_cast<int>(labels_.size()));
    if (is_new) {
        collected_.labels.push_back(make_label());
    }
    timed_.push_back(
        {{entry->second, 0, *start_ns, *start_ns + static_cast<int64_t>(record.end - record.start)},
         record.correlationId,
         runtime_correlation});
}

void Records::decode(const CUpti_Activity& record) {
    const int64_t kind = record.kind;
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        // The records of one kernel share the memory of its name.
        const auto& kernel = reinterpret_cast<const KernelRecord&>(record);
        add_timed(kernel,
                  {kind, kernel.streamId, reinterpret_cast<int64_t>(kernel.name), kernel.gridX,
                   kernel.gridY, kernel.gridZ, kernel.blockX, kernel.blockY, kernel.blockZ,
                   kernel.dynamicSharedMemory},
                  [&] { return label_of(kernel); });
    } else if (kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        const auto& copy = reinterpret_cast<const CopyRecord&>(record);
        add_timed(
            copy, {kind, copy.streamId, copy.copyKind, static_cast<int64_t>(copy.bytes)},
            [&] { return label_of(copy); }, copy.runtimeCorrelationId);
    } else if (kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        const auto& fill = reinterpret_cast<const FillRecord&>(record);
        add_timed(fill, {kind, fill.streamId, static_cast<int64_t>(fill.bytes)}, [&] {
            return Label{Label::Kind::Memset,
                         "Memset",
                         fill.streamId,
                         {{"bytes", std::to_string(fill.bytes)}}};
        });
    } else if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
        const auto& call = reinterpret_cast<const CUpti_ActivityAPI&>(record);
        add_timed(call, {kind, call.cbid}, [&] { return label_of(call); });
    } else if (kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) {
        const auto& link = reinterpret_cast<const CUpti_ActivityExternalCorrelation&>(record);
        if (link.externalKind == kMarkKind) {
            marks_[uint32_t{link.correlationId}] = link.externalId;
        }
    }
}

void Records::add(std::span<uint8_t> buffer) {
    CUpti_Activity* record = nullptr;
    while (!buffer.empty()) {
        const CUptiResult status = cupti().next_record(buffer.data(), buffer.size(), &record);
        if (status != CUPTI_SUCCESS) {
            collected_.dropped += status == CUPTI_ERROR_MAX_LIMIT_REACHED ? 0 : 1;
            return;
        }
        decode(*record);
    }
}

Collected Records::joined() && {
    std::ranges::sort(timed_, {}, [](const Timed& timed) {
        return std::pair(timed.activity.start_ns, -timed.activity.end_ns);
    });
    const auto is_call = [&](const Timed& timed) {
        return collected_.labels[timed.activity.label].kind == Label::Kind::Api;
    };
    std::unordered_map<uint32_t, int> calls;  // the outermost of each correlation id
    for (int position = 0; position < std::ssize(timed_); ++position) {
        if (is_call(timed_[position])) {
            calls.try_emplace(timed_[position].correlation, position);
        }
    }
    for (const Timed& timed : timed_) {
        Activity& activity = collected_.activities.emplace_back(timed.activity);
        activity.mark = either(marks_, timed.runtime_correlation, timed.correlation, 0);
        if (!is_call(timed)) {
            activity.launcher = either(calls, timed.runtime_correlation, timed.correlation, -1);
        }
    }
    return std::move(collected_);
}

}  // namespace opscope::gpu
