// Marks a profile as being recorded, so that no other command takes it over or replaces it.
#pragma once

#include "common/files.h"

namespace opscope {

/// Holds the mark for as long as it lives. A file system without locks gets none.
class RecorderLock {
public:
    explicit RecorderLock(const fs::path& path);
    RecorderLock(const RecorderLock&) = delete;
    RecorderLock& operator=(const RecorderLock&) = delete;
    ~RecorderLock();

private:
    int descriptor_;
};

void require_no_recorder(const fs::path& path);

}  // namespace opscope
