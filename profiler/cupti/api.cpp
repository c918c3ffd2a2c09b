#include "profiler/cupti/api.h"

#include <dlfcn.h>

#include <stdexcept>

#include "engine/cuda/nvidia_libraries.h"

namespace opscope::gpu {
namespace {

CuptiApi load_cupti() {
    const std::string name = "libcupti.so.13";
    void* library = load_nvidia_library(name);
    if (library == nullptr) {
        throw std::runtime_error(name + " was not found (`pip install nvidia-cuda-cupti` has it)");
    }
    const auto bind = [&]<typename Function>(Function*& pointer, const char* symbol) {
        pointer = reinterpret_cast<Function*>(dlsym(library, symbol));
        if (pointer == nullptr) {
            throw std::runtime_error(name + " lacks " + symbol);
        }
    };
    CuptiApi api{};
    bind(api.subscribe, "cuptiSubscribe");
    bind(api.result_name, "cuptiGetResultString");
    bind(api.call_name, "cuptiGetCallbackName");
    bind(api.timestamp, "cuptiGetTimestamp");
    bind(api.register_buffers, "cuptiActivityRegisterCallbacks");
    bind(api.enable, "cuptiActivityEnable");
    bind(api.disable, "cuptiActivityDisable");
    bind(api.enable_runtime_call, "cuptiActivityEnableRuntimeApi");
    bind(api.enable_driver_call, "cuptiActivityEnableDriverApi");
    bind(api.push_mark, "cuptiActivityPushExternalCorrelationId");
    bind(api.pop_mark, "cuptiActivityPopExternalCorrelationId");
    bind(api.flush, "cuptiActivityFlushAll");
    bind(api.next_record, "cuptiActivityGetNextRecord");
    bind(api.count_dropped, "cuptiActivityGetNumDroppedRecords");
    return api;
}

}  // namespace

const CuptiApi& cupti() {
    static const CuptiApi only = load_cupti();
    return only;
}

}  // namespace opscope::gpu
