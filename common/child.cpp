#include "common/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "common/error.h"
#include "common/text.h"

namespace opscope {
namespace {

constexpr std::chrono::milliseconds kChildPause{5};

void place_child(posix_spawnattr_t& attributes, ChildSetup::Place place) {
    sigset_t blocked{};
    sigemptyset(&blocked);
    int flags = POSIX_SPAWN_SETSIGMASK;
    if (place == ChildSetup::Place::Terminal) {
        sigaddset(&blocked, SIGINT);
    } else {
        flags |= POSIX_SPAWN_SETSID;  // so that it fails, and does not hang, if it wants a terminal
    }
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, static_cast<int16_t>(flags));
}

}  // namespace

Child::Child(const ChildSetup& setup) : place_(setup.place) {
    posix_spawn_file_actions_t actions{};
    posix_spawn_file_actions_init(&actions);
    int stream = 0;
    for (const int given : {setup.input, setup.output, setup.errors}) {
        given < 0 ? posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0)
                  : posix_spawn_file_actions_adddup2(&actions, given, stream);
        ++stream;
    }
    if (!setup.folder.empty()) {
        posix_spawn_file_actions_addchdir_np(&actions, setup.folder.c_str());
    }
    posix_spawnattr_t attributes{};
    posix_spawnattr_init(&attributes);
    place_child(attributes, place_);
    std::vector<std::string> words = setup.command;
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    const int error =
        posix_spawnp(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    require(error == 0, "cannot start '{}': {}; install it, or put it on the PATH", words[0],
            std::generic_category().message(error));
}

Child::~Child() {
    if (place_ == ChildSetup::Place::Detached) {
        return;
    }
    // It first gets the chance to tidy up: ssh restores the terminal, and git drops its locks.
    const pid_t target = place_ == ChildSetup::Place::Group ? -id_ : id_;
    kill(target, SIGTERM);
    for (int waits = 0; waits < 400 && !status(); ++waits) {
        std::this_thread::sleep_for(kChildPause);
    }
    kill(target, SIGKILL);
    waitpid(id_, nullptr, 0);
}

// The child is left unreaped, so that its id cannot pass to another before the destructor.
std::optional<int> Child::status() const {
    siginfo_t info{};
    if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
        return EXIT_FAILURE;
    }
    if (info.si_pid == 0) {
        return std::nullopt;
    }
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

int Child::wait(const std::atomic<bool>& cancel) const {
    for (; !cancel; std::this_thread::sleep_for(kChildPause)) {
        if (const std::optional<int> ended = status()) {
            return *ended;
        }
    }
    throw Stopped();
}

Capture::Capture() : descriptor_(memfd_create("printed", MFD_CLOEXEC)) {
    if (descriptor_ < 0) {
        throw std::runtime_error("cannot take a program's output: " + system_error_text());
    }
}

Capture::~Capture() {
    close(descriptor_);
}

std::string Capture::text() const {
    std::string all;
    std::array<char, 16384> block{};
    for (ssize_t got = 0;
         (got = pread(descriptor_, block.data(), block.size(), std::ssize(all))) > 0;) {
        all.append(block.data(), got);
    }
    return all;
}

Finished run_to_end(ChildSetup setup, const std::atomic<bool>& cancel) {
    const Capture output;
    const Capture errors;
    setup.output = output.descriptor();
    setup.errors = errors.descriptor();
    const int status = Child(setup).wait(cancel);
    return {status, output.text(), errors.text()};
}

std::string last_lines(std::string_view printed) {
    constexpr size_t kMostBytes = 600;
    printed = trim(printed);
    std::vector<std::string> lines =
        split(printed.substr(printed.size() - std::min(printed.size(), kMostBytes)), "\r\n");
    std::erase(lines, "");
    return join(std::span(lines).last(std::min<size_t>(lines.size(), 3)), " / ");
}

}  // namespace opscope
