#include "common/recorder_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "common/error.h"

namespace opscope {
namespace {

// SQLite does not lock this one.
constexpr struct flock kFirstByte{
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};

[[noreturn]] void reject_as_taken(const fs::path& path) {
    reject("{}: another command is still recording it; wait for that, or stop it", path.string());
}

}  // namespace

RecorderLock::RecorderLock(const fs::path& path)
    : descriptor_(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK)) {
    require(descriptor_ >= 0, "{}: cannot be written: {}", path.string(), system_error_text());
    struct flock wanted = kFirstByte;
    if (fcntl(descriptor_, F_OFD_SETLK, &wanted) != 0 && (errno == EAGAIN || errno == EACCES)) {
        close(descriptor_);
        reject_as_taken(path);
    }
}

RecorderLock::~RecorderLock() {
    close(descriptor_);
}

void require_no_recorder(const fs::path& path) {
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return;
    }
    struct flock held = kFirstByte;
    const bool taken = fcntl(descriptor, F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK;
    close(descriptor);
    if (taken) {
        reject_as_taken(path);
    }
}

}  // namespace opscope
