// Only these two fixed scripts ever run on the host. They hold hashes and versions, and no text of
// the user's: names and paths travel as JSON on standard input.
#include "profiler/remote/ssh_connection.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <array>

#include "common/environment.h"
#include "common/error.h"
#include "common/text.h"
#include "common/version.h"
#include "profiler/recording/identity.h"
#include "profiler/remote/portable_program.h"

namespace opscope::profiler {
namespace {

constexpr std::string_view kMissing = "opscope-missing ";

// An installed Opscope will do if it is this very one, or if this one could not run there.
constexpr std::string_view kStartScript =
    R"(if [ -x "$d/bin/opscope" ]; then touch "$d"; exec "$d/bin/opscope" agent; fi; )"
    R"(s=$(uname -sm); if {installed} && command -v opscope >/dev/null; then )"
    R"([ "$s" = "{system}" ] || exec opscope agent; )"
    R"(v=$(opscope --version); [ "$v" = "{version}" ] && exec opscope agent; fi; )"
    R"(echo; echo "{missing}$s")";

constexpr std::string_view kInstallScript =
    R"(umask 077; mkdir -p "${d%/*}" && t=$(mktemp -d "$d.XXXXXX") || exit; )"
    R"(cat >"$t/archive" && tar -xof "$t/archive" -C "$t" --strip-components=1 && )"
    R"(rm "$t/archive" && "$t/bin/opscope" --version && { [ -d "$d" ] || mv "$t" "$d"; }; )"
    R"(s=$?; rm -rf "$t"; exit $s)";

std::string own_system() {
    utsname system{};
    uname(&system);
    return fmt::format("{} {}", system.sysname, system.machine);
}

}  // namespace

SshConnection::SshConnection(const Place& place, const fs::path& program,
                             const std::atomic<bool>& cancel,
                             const std::function<void(const Progress&)>& on_progress)
    : place_(&place),
      program_(program),
      program_hash_(content_hash(place.package.empty() ? program : place.package)),
      cancel_(&cancel),
      on_progress_(&on_progress) {
    on_progress({0, "connecting to " + place.host});
    if (const std::optional<std::string> host_system = reach_agent()) {
        send_program(*host_system);
        if (reach_agent()) {
            throw std::runtime_error(place.host + " does not keep the Opscope that was sent to it");
        }
    }
}

std::string SshConnection::complaint() const {
    const std::string words = last_lines(errors_->text());
    return words.empty() ? "" : ": " + words;
}

// The account's shell may be csh or fish, so the script is one line without quotes or backslashes.
std::vector<std::string> SshConnection::command_for(const std::string& script) const {
    const std::string own = environment("OPSCOPE_SSH");
    std::vector<std::string> words{"ssh"};
    if (!trim(own).empty()) {
        words = {"sh", "-c", "exec " + own + R"( "$@")", "ssh"};
    }
    words.insert(words.end(), place_->options.begin(), place_->options.end());
    words.insert(
        words.end(),
        {"-T", "-oRemoteCommand=none", "-oClearAllForwardings=yes", "--", place_->host,
         fmt::format("sh -c 'd=${{XDG_CACHE_HOME:-$HOME/.cache}}/opscope/remote/programs/{}; {}'",
                     program_hash_, script)});
    return words;
}

std::optional<std::string> SshConnection::reach_agent() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw std::runtime_error("cannot start ssh: " + system_error_text());
    }
    socket_ = Descriptor(ends[0]);
    link_.emplace(socket_.get(), socket_.get());
    // A build with changes of its own, or of no known commit, has no equal.
    const bool is_known =
        source_commit().find_first_not_of("0123456789abcdef") == std::string::npos;
    {
        const Descriptor theirs(ends[1]);
        const std::string script = fmt::format(
            kStartScript, fmt::arg("installed", place_->package.empty()),
            fmt::arg("system", own_system()), fmt::arg("version", is_known ? version_line() : "-"),
            fmt::arg("missing", kMissing));
        ssh_.emplace(ChildSetup{command_for(script),
                                ChildSetup::Place::Terminal,
                                {},
                                theirs.get(),
                                theirs.get(),
                                errors_.emplace().descriptor()});
    }
    size_t shown = 0;
    for (int waits = 1; !*cancel_; ++waits) {
        try {
            const std::string line = link_->line_within(250).value_or("");
            if (line == kAgentGreeting) {
                return std::nullopt;
            }
            if (line.starts_with(kMissing)) {
                return line.substr(kMissing.size());
            }
            // A login that takes long may be waiting for the user to do what it says.
            if (const std::string said = errors_->text(); waits > 12 && said.size() > shown) {
                (*on_progress_)({.warning = "ssh: " + last_lines(said.substr(shown))});
                shown = said.size();
            }
        } catch (const LinkLost&) {
            constexpr int kSshFailed = 255;
            throw std::runtime_error(
                ssh_->wait(*cancel_) == kSshFailed
                    ? fmt::format("ssh cannot reach {}{}", place_->host, complaint())
                    : fmt::format("the Opscope on {} does not start{}; --package sends another",
                                  place_->host, complaint()));
        }
    }
    throw Stopped();
}

void SshConnection::send_program(const std::string& host_system) {
    const std::string remedy =
        "install Opscope there, or give --package an archive that was built for that machine";
    require(!place_->package.empty() || host_system == own_system(),
            "{} is {}, and this Opscope is for {}; {}", place_->host, host_system, own_system(),
            remedy);
    const TemporaryFolder scratch;
    const fs::path archive = place_->package.empty()
                                 ? pack_program(program_, scratch.path(), *cancel_)
                                 : place_->package;
    (*on_progress_)({0, fmt::format("sending Opscope to {} ({})", place_->host,
                                    bytes_words(static_cast<double>(fs::file_size(archive))))});
    const Descriptor bytes(open(archive.c_str(), O_RDONLY | O_CLOEXEC));
    const Finished sent = run_to_end(
        {command_for(std::string(kInstallScript)), ChildSetup::Place::Terminal, {}, bytes.get()},
        *cancel_);
    if (sent.status != 0) {
        throw std::runtime_error(fmt::format("cannot put Opscope on {}: {}; {}", place_->host,
                                             last_lines(sent.errors), remedy));
    }
}

}  // namespace opscope::profiler
