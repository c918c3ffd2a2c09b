// One reader for each kind of trace. Their errors leave it to the caller to name the file.
#pragma once

#include <deque>

#include "storage/traces/byte_source.h"
#include "storage/traces/json_fields.h"
#include "storage/traces/trace.h"

namespace opscope::storage {

/// Chrome's format in any dialect, or trtexec's. Only an export of ours gives more than one trace.
std::deque<Trace> read_json_trace(ByteSource& source);

Trace read_nsight(const fs::path& path, const ImportProgress& progress);

/// Takes the records of `trtexec --exportProfile`, and lays its layers end to end.
class TrtexecReader {
public:
    static bool recognizes(const Fields& record) {
        return !record.has(Field::Phase) &&
               (record.has(Field::Count) || record.has(Field::TotalMs));
    }

    void add(const Fields& record);
    Trace finish();

private:
    Trace trace_;
    double runs_ = 1;
    int64_t now_ns_ = 0;
};

}  // namespace opscope::storage
