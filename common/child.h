// Running other programs, such as git and ssh. Each word reaches the program as it is.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/files.h"

namespace opscope {

/// Thrown out of a wait for a program when the user has asked to stop.
class Stopped : public std::runtime_error {
public:
    Stopped() : std::runtime_error("stopped") {}
};

struct ChildSetup {
    enum class Place : uint8_t {
        Terminal,  ///< it may ask the user for a password, and Ctrl-C does not reach it
        Group,     ///< it ends together with all that it has started
        Detached,  ///< it outlives this process and its terminal
    };

    std::vector<std::string> command;
    Place place = Place::Group;
    fs::path folder;  ///< empty for the present one
    /// Descriptors for its three standard streams. -1 is /dev/null.
    int input = -1;
    int output = -1;
    int errors = -1;
};

class Child {
public:
    /// Throws `InputError` if there is no such program.
    explicit Child(const ChildSetup& setup);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    /// Ends it, unless it is detached.
    ~Child();

    /// Its exit status, or 128 and the number of the signal that ended it. None while it runs.
    [[nodiscard]] std::optional<int> status() const;
    /// Throws `Stopped` once `cancel` is set.
    [[nodiscard]] int wait(const std::atomic<bool>& cancel) const;

private:
    pid_t id_ = -1;
    ChildSetup::Place place_;
};

/// Takes what a child prints.
class Capture {
public:
    Capture();
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture();

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] std::string text() const;

private:
    int descriptor_;
};

struct Finished {
    int status = 0;
    std::string output;
    std::string errors;
};

/// Waits for the program, and takes what it prints in place of the setup's two streams.
Finished run_to_end(ChildSetup setup, const std::atomic<bool>& cancel);

/// The end of what a program printed, as one line for a message.
std::string last_lines(std::string_view printed);

}  // namespace opscope
