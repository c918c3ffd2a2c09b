// The channel between a recorder and a worker: one JSON object on each line.
// docs/worker-protocol.md describes the messages.
#pragma once

#include <optional>
#include <string>

#include "storage/profile_json.h"

namespace opscope::profiler {

using Json = nlohmann::json;

inline constexpr int kProtocolVersion = 1;

/// The worker's end of the channel. It is not standard output, where libraries print.
inline constexpr int kWorkerDescriptor = 3;

class Channel {
public:
    /// Does not own the descriptor, which is a socket.
    explicit Channel(int descriptor) : descriptor_(descriptor) {}

    /// False if the other side is gone.
    [[nodiscard]] bool send(const Json& message) const;

    /// A whole line, if one has arrived.
    std::optional<std::string> take_line();
    /// Waits for more bytes. False if the other side is gone.
    bool fill();

private:
    int descriptor_;
    std::string pending_;
    size_t searched_ = 0;
};

}  // namespace opscope::profiler
