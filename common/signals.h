// What a signal does to a command: it stops a recording in good order, and it leaves no litter.
#pragma once

#include <atomic>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

namespace opscope {

/// The files and folders that go if a signal, or `exit`, ends the process. While this lives such an
/// end waits, so that a path can be made or renamed and be listed in one step. A thread may hold
/// only one. The first sets the handlers, for the signals that nothing else handles or ignores.
class Litter {
public:
    Litter();
    Litter(const Litter&) = delete;
    Litter& operator=(const Litter&) = delete;
    ~Litter();

    void add(const std::filesystem::path& path);
    void drop(const std::filesystem::path& path);

private:
    sigset_t earlier_mask_{};
    std::vector<std::string>* paths_;
};

/// While this lives, Ctrl-C, SIGTERM, a closed terminal and a closed pipe only set a flag. A second
/// Ctrl-C or SIGTERM ends the process.
class InterruptGuard {
public:
    InterruptGuard();
    InterruptGuard(const InterruptGuard&) = delete;
    InterruptGuard& operator=(const InterruptGuard&) = delete;
    ~InterruptGuard();

    [[nodiscard]] static const std::atomic<bool>& flag();

private:
    struct sigaction earlier_action_{};
};

}  // namespace opscope
