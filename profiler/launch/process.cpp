#include "profiler/launch/process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {
namespace {

void check(bool succeeded) {
    if (!succeeded) {
        throw std::runtime_error("cannot start a worker: " + system_error_text());
    }
}

// Above the descriptors that the child is given, so that handing them over cannot overwrite it.
Descriptor out_of_the_way(int descriptor) {
    check(descriptor >= 0);
    const Descriptor original(descriptor);
    Descriptor moved(fcntl(descriptor, F_DUPFD_CLOEXEC, kWorkerDescriptor + 1));
    check(moved.get() >= 0);
    return moved;
}

std::pair<Descriptor, Descriptor> socket_pair() {
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    return {out_of_the_way(ends[0]), out_of_the_way(ends[1])};
}

siginfo_t wait_for(pid_t id, int options) {
    siginfo_t info{};
    while (waitid(P_PID, id, &info, options) != 0 && errno == EINTR) {
    }
    return info;
}

}  // namespace

Process::Process(const std::vector<std::string>& command, const std::vector<int>& cpus)
    : output_(out_of_the_way(memfd_create("worker-output", MFD_CLOEXEC))) {
    auto [ours, theirs] = socket_pair();
    auto [report, reporter] = socket_pair();  // carries errno if exec fails
    socket_ = std::move(ours);
    const Descriptor nothing = out_of_the_way(open("/dev/null", O_RDONLY | O_CLOEXEC));
    std::vector<std::string> words = command;
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (const int cpu : cpus) {
        CPU_SET(cpu, &allowed);
    }

    const pid_t parent = getpid();
    id_ = fork();
    check(id_ >= 0);
    if (id_ == 0) {  // other threads may hold locks, so only system calls follow
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent) {
            _exit(1);
        }
        if (!cpus.empty()) {
            sched_setaffinity(0, sizeof allowed, &allowed);
        }
        dup2(nothing.get(), STDIN_FILENO);
        dup2(output_.get(), STDOUT_FILENO);
        dup2(output_.get(), STDERR_FILENO);
        dup2(theirs.get(), kWorkerDescriptor);
        execvp(arguments[0], arguments.data());
        const int error = errno;
        send(reporter.get(), &error, sizeof error, MSG_NOSIGNAL);
        _exit(1);
    }

    reporter = Descriptor();
    int error = 0;
    while (recv(report.get(), &error, sizeof error, 0) < 0 && errno == EINTR) {
    }
    if (error != 0) {
        wait_for(id_, WEXITED);
        reject("cannot start the worker '{}': {}", command[0],
               std::generic_category().message(error));
    }
}

Process::~Process() {
    kill();
    wait_for(id_, WEXITED);
}

void Process::kill() const {
    ::kill(-id_, SIGKILL);
    ::kill(id_, SIGKILL);  // in case it has left its group
}

// The worker stops before its children do: within vfork it cannot stop until its child goes on.
void Process::pause() const {
    ::kill(id_, SIGSTOP);
    wait_for(id_, WSTOPPED | WEXITED | WNOWAIT);
    ::kill(-id_, SIGSTOP);
}

void Process::resume() const {
    ::kill(-id_, SIGCONT);
    ::kill(id_, SIGCONT);
}

// The process is left unreaped, so that its id cannot pass to another before the destructor.
std::optional<std::string> Process::ending() const {
    const siginfo_t info = wait_for(id_, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == 0) {
        return std::nullopt;
    }
    if (info.si_code == CLD_EXITED) {
        return fmt::format("exited with status {}", info.si_status);
    }
    return fmt::format(
        "was killed by signal {} ({}){}", info.si_status,
        sigdescr_np(info.si_status) == nullptr ? "unknown" : sigdescr_np(info.si_status),
        info.si_status == SIGKILL ? ", perhaps for lack of memory" : "");
}

std::string Process::last_words() const {
    constexpr off_t kMost = 400;
    std::string tail(kMost, '\0');
    const off_t size = lseek(output_.get(), 0, SEEK_END);
    const ssize_t got = pread(output_.get(), tail.data(), kMost, std::max<off_t>(0, size - kMost));
    tail.resize(std::max<ssize_t>(got, 0));
    const std::vector<std::string> lines = split(trim(tail), "\n");
    return join(std::span(lines).last(std::min<size_t>(lines.size(), 2)), " / ");
}

}  // namespace opscope::profiler
