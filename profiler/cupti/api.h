// CUPTI's functions. The library is loaded when they are first wanted, so all else works without
// it.
#pragma once

#include <cupti.h>

namespace opscope::gpu {

struct CuptiApi {
    decltype(&cuptiSubscribe) subscribe;
    decltype(&cuptiGetResultString) result_name;
    decltype(&cuptiGetCallbackName) call_name;
    decltype(&cuptiGetTimestamp) timestamp;
    decltype(&cuptiActivityRegisterCallbacks) register_buffers;
    decltype(&cuptiActivityEnable) enable;
    decltype(&cuptiActivityDisable) disable;
    decltype(&cuptiActivityEnableRuntimeApi) enable_runtime_call;
    decltype(&cuptiActivityEnableDriverApi) enable_driver_call;
    decltype(&cuptiActivityPushExternalCorrelationId) push_mark;
    decltype(&cuptiActivityPopExternalCorrelationId) pop_mark;
    decltype(&cuptiActivityFlushAll) flush;
    decltype(&cuptiActivityGetNextRecord) next_record;
    decltype(&cuptiActivityGetNumDroppedRecords) count_dropped;
};

/// Throws if the library is not found.
const CuptiApi& cupti();

}  // namespace opscope::gpu
