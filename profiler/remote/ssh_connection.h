// Reaches the agent on a host, and first sends Opscope there if the host lacks it.
#pragma once

#include "common/child.h"
#include "common/descriptor.h"
#include "profiler/remote/link.h"
#include "profiler/remote/place.h"

namespace opscope::profiler {

class SshConnection {
public:
    /// Returns once the agent has greeted. `program` is this machine's Opscope.
    SshConnection(const Place& place, const fs::path& program, const std::atomic<bool>& cancel,
                  const std::function<void(const Progress&)>& on_progress);

    [[nodiscard]] Link& link() { return *link_; }
    /// What ssh or the host last complained of, after a colon. It may be empty.
    [[nodiscard]] std::string complaint() const;

private:
    [[nodiscard]] std::vector<std::string> command_for(const std::string& script) const;
    /// Gives the host's system and architecture if it has no Opscope that will do.
    std::optional<std::string> reach_agent();
    void send_program(const std::string& host_system);

    const Place* place_;
    fs::path program_;
    std::string program_hash_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    std::optional<Capture> errors_;
    std::optional<Child> ssh_;
    Descriptor socket_;
    std::optional<Link> link_;
};

}  // namespace opscope::profiler
