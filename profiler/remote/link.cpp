#include "profiler/remote/link.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/error.h"

namespace opscope::profiler {
namespace {

constexpr size_t kLinkBlock = 65536;

bool becomes_ready(int descriptor, int16_t event, int milliseconds) {
    pollfd waiting{descriptor, event, 0};
    int ready = 0;
    while ((ready = poll(&waiting, 1, milliseconds)) < 0 && errno == EINTR) {
    }
    return ready > 0;
}

}  // namespace

void Link::write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
        if (!becomes_ready(output_, POLLOUT, kPatienceMs)) {
            throw LinkLost();
        }
        ssize_t sent = ::send(output_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno == ENOTSOCK) {  // the agent has a pipe
            sent = write(output_, bytes.data(), bytes.size());
        }
        if (sent < 0 && errno != EINTR && errno != EAGAIN) {
            throw LinkLost();
        }
        bytes.remove_prefix(std::max<ssize_t>(sent, 0));
    }
}

void Link::send_line(std::string_view line) const {
    write_all(std::string(line) + '\n');
}

void Link::send_file(const fs::path& path, const std::function<void(size_t)>& on_sent) const {
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), "{}: cannot be read: {}", path.string(), system_error_text());
    size_t left = fs::file_size(path);
    send({{"bytes", left}});
    std::string block;
    for (; left > 0; left -= block.size()) {
        block.resize(std::min(left, kLinkBlock));
        require(file.read(block.data(), std::ssize(block)).good(), "{}: changed while it was sent",
                path.string());
        write_all(block);
        if (on_sent) {
            on_sent(block.size());
        }
    }
}

bool Link::fill(int milliseconds) {
    if (!becomes_ready(input_, POLLIN, milliseconds)) {
        return false;
    }
    std::array<char, kLinkBlock> block{};
    const ssize_t got = read(input_, block.data(), block.size());
    if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN)) {
        throw LinkLost();
    }
    pending_.append(block.data(), std::max<ssize_t>(got, 0));
    return true;
}

std::optional<std::string> Link::line_within(int milliseconds) {
    size_t end = 0;
    while ((end = pending_.find('\n')) == std::string::npos) {
        if (!fill(milliseconds)) {
            return std::nullopt;
        }
    }
    std::string line = pending_.substr(0, end);
    pending_.erase(0, end + 1);
    return line;
}

std::optional<Json> Link::message_within(int milliseconds) {
    const std::optional<std::string> line = line_within(milliseconds);
    return line ? std::optional(Json::parse(*line)) : std::nullopt;
}

Json Link::receive() {
    if (std::optional<Json> message = message_within(kPatienceMs)) {
        return *std::move(message);
    }
    throw LinkLost();
}

void Link::receive_file(const fs::path& path) {
    std::ofstream file(path, std::ios::binary);
    for (size_t left = receive().at("bytes"); left > 0;) {
        if (pending_.empty() && !fill(kPatienceMs)) {
            throw LinkLost();
        }
        const size_t count = std::min(left, pending_.size());
        file.write(pending_.data(), static_cast<std::streamsize>(count));
        pending_.erase(0, count);
        left -= count;
    }
    file.close();
    if (!file) {
        throw std::runtime_error(
            fmt::format("{}: cannot be written: {}", path.string(), system_error_text()));
    }
}

}  // namespace opscope::profiler
