#include "common/signals.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "common/descriptor.h"

namespace opscope {
namespace {

// Those that are sent to end a program. After a crash, the list of paths could not be trusted.
constexpr std::array kEndingSignals{SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGTERM,
                                    SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};

struct SignalState {
    std::atomic<bool> guarded{false};
    std::atomic<bool> interrupted{false};
    std::atomic<pid_t> owner{0};  // and not a child, which has the handlers until it executes
    std::atomic_flag busy;        // a handler can wait for this, and not for a mutex
    std::vector<std::string>* litter = nullptr;
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a handler has no other way
constinit SignalState signal_state;

sigset_t ending_signals() {
    sigset_t signals{};
    sigemptyset(&signals);
    for (const int number : kEndingSignals) {
        sigaddset(&signals, number);
    }
    return signals;
}

void take_litter() {
    while (signal_state.busy.test_and_set()) {
        sched_yield();
    }
}

// By system calls alone: a handler may have interrupted the allocator, which fs::remove_all needs.
// NOLINTNEXTLINE(misc-no-recursion): as deep as Opscope's own folders
void remove_tree(int parent, const char* name) {
    if (unlinkat(parent, name, 0) == 0) {
        return;
    }
    // A worker may still be adding files.
    for (int tries = 0; tries < 100 && unlinkat(parent, name, AT_REMOVEDIR) != 0; ++tries) {
        const Descriptor folder(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
        if (folder.get() < 0) {
            return;
        }
        alignas(dirent64) std::array<char, 2048> block{};
        for (ssize_t size = 0; (size = getdents64(folder.get(), block.data(), block.size())) > 0;) {
            for (ssize_t at = 0; at < size;) {
                const auto* entry = reinterpret_cast<const dirent64*>(&block[at]);
                if (const std::string_view child = &entry->d_name[0];
                    child != "." && child != "..") {
                    remove_tree(folder.get(), &entry->d_name[0]);
                }
                at += entry->d_reclen;
            }
        }
    }
}

void remove_litter() {
    for (const std::string& path : *signal_state.litter) {
        remove_tree(AT_FDCWD, path.c_str());
    }
}

bool only_interrupts(int number) {
    // One closed terminal or pipe may send its signal many times.
    const bool repeats = number == SIGHUP || number == SIGPIPE;
    return signal_state.guarded && (repeats || number == SIGINT || number == SIGTERM) &&
           (!signal_state.interrupted.exchange(true) || repeats);
}

void on_ending_signal(int number) {
    if (only_interrupts(number)) {
        return;
    }
    if (signal_state.owner == getpid()) {
        take_litter();  // for good, so that no other thread makes more
        remove_litter();
    }
    struct sigaction usual{};
    sigaction(number, &usual, nullptr);
    sigset_t own{};
    sigemptyset(&own);
    sigaddset(&own, number);
    pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
    static_cast<void>(raise(number));
    _exit(128 + number);  // a container's first process survives its own signal
}

void handle(int number) {
    struct sigaction action{};
    action.sa_handler = on_ending_signal;
    action.sa_mask = ending_signals();
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
}

// Gives the list of litter, which the first call makes.
std::vector<std::string>* set_handlers() {
    static std::once_flag once;
    std::call_once(once, [] {
        // Never deleted, since a signal may come after the destructors.
        signal_state.litter = new std::vector<std::string>;
        signal_state.owner = getpid();
        for (const int number : kEndingSignals) {
            struct sigaction present{};
            if (sigaction(number, nullptr, &present) == 0 && present.sa_handler == SIG_DFL) {
                handle(number);
            }
        }
        // Qt exits when it loses its display, and OpenMP when it cannot start a thread.
        static_cast<void>(std::atexit([] {
            if (signal_state.owner == getpid()) {
                const Litter litter;
                remove_litter();
            }
        }));
    });
    return signal_state.litter;
}

}  // namespace

Litter::Litter() : paths_(set_handlers()) {
    const sigset_t signals = ending_signals();
    pthread_sigmask(SIG_BLOCK, &signals, &earlier_mask_);
    take_litter();
}

Litter::~Litter() {
    signal_state.busy.clear();
    pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

void Litter::add(const std::filesystem::path& path) {
    paths_->push_back(path.string());
}

void Litter::drop(const std::filesystem::path& path) {
    std::erase(*paths_, path.string());
}

// A shell ignores Ctrl-C for a job in the background, whose script may still send it.
InterruptGuard::InterruptGuard() {
    set_handlers();
    signal_state.interrupted = false;
    signal_state.guarded = true;
    sigaction(SIGINT, nullptr, &earlier_action_);
    handle(SIGINT);
}

InterruptGuard::~InterruptGuard() {
    sigaction(SIGINT, &earlier_action_, nullptr);
    signal_state.guarded = false;
}

const std::atomic<bool>& InterruptGuard::flag() {
    return signal_state.interrupted;
}

}  // namespace opscope
