// Copies of a profile for other people and other tools. docs/sharing.md describes them.
// Without an anonymizer, they keep all names.
#pragma once

#include "common/files.h"
#include "storage/sharing/anonymizer.h"

namespace opscope::storage {

/// A profile with all of the statistics, and the events of each build's fastest, median and slowest
/// sampled run. `output` is an empty file, or none.
void write_excerpt(const fs::path& profile, const fs::path& output, Anonymizer* anonymizer);

/// Every event in Chrome's trace format, which `import_traces` reads back.
void write_chrome_trace(const fs::path& profile, const fs::path& output, bool gzip,
                        Anonymizer* anonymizer);

}  // namespace opscope::storage
