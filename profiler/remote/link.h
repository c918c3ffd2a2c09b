// Messages and files over an SSH connection: a JSON object on a line, and a file's bytes after it.
#pragma once

#include <functional>
#include <stdexcept>

#include "common/files.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

/// The agent's first line. A login script may print anything before it.
inline constexpr std::string_view kAgentGreeting = "opscope-agent 1";

class LinkLost : public std::runtime_error {
public:
    LinkLost() : std::runtime_error("the connection was lost") {}
};

/// Each call throws `LinkLost` if the other side is gone, or stalls for longer than its patience.
class Link {
public:
    /// It owns neither descriptor.
    Link(int input, int output) : input_(input), output_(output) {}

    void send_line(std::string_view line) const;
    void send(const Json& message) const { send_line(storage::json_text(message)); }
    /// `on_sent` is told each number of bytes, and may throw.
    void send_file(const fs::path& path, const std::function<void(size_t)>& on_sent = {}) const;

    /// None if no whole line comes in that time.
    std::optional<std::string> line_within(int milliseconds);
    std::optional<Json> message_within(int milliseconds);
    Json receive();
    void receive_file(const fs::path& path);

    /// How long the other side may be silent.
    static constexpr int kPatienceMs = 120'000;

private:
    void write_all(std::string_view bytes) const;
    bool fill(int milliseconds);

    int input_;
    int output_;
    std::string pending_;
};

}  // namespace opscope::profiler
