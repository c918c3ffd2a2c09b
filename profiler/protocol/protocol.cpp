#include "profiler/protocol/protocol.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace opscope::profiler {

bool Channel::send(const Json& message) const {
    const std::string line = storage::json_text(message) + '\n';
    for (size_t done = 0; done < line.size();) {
        const ssize_t sent = ::send(descriptor_, &line[done], line.size() - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) {
            return false;
        }
        done += sent < 0 ? 0 : sent;
    }
    return true;
}

std::optional<std::string> Channel::take_line() {
    const size_t end = pending_.find('\n', searched_);
    if (end == std::string::npos) {
        searched_ = pending_.size();
        return std::nullopt;
    }
    std::string line = pending_.substr(0, end);
    pending_.erase(0, end + 1);
    searched_ = 0;
    return line;
}

bool Channel::fill() {
    std::array<char, 16384> block{};
    const ssize_t got = recv(descriptor_, block.data(), block.size(), 0);
    if (got > 0) {
        pending_.append(block.data(), got);
    }
    return got > 0 || (got < 0 && errno == EINTR);
}

}  // namespace opscope::profiler
