#include "profiler/remote/place.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "profiler/remote/slurm.h"
#include "profiler/remote/ssh.h"

namespace opscope::profiler {
namespace {

// ssh may paste both names into a ProxyCommand, which a shell reads.
bool is_plain_name(std::string_view name, std::string_view marks) {
    return !name.empty() && name[0] != '-' && std::ranges::all_of(name, [&](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
               marks.find(letter) != std::string_view::npos;
    });
}

Place ssh_place(std::string_view address, const std::string& text) {
    Place place{Place::Kind::Ssh};
    address.remove_suffix(address.ends_with('/') ? 1 : 0);
    const size_t at = address.rfind('@');
    const std::string_view user = address.substr(0, at + 1);
    std::string_view host = address.substr(at + 1);
    if (const size_t colon = host.rfind(':'); colon != std::string::npos && !host.ends_with(']')) {
        const int64_t port = parse_integer(host.substr(colon + 1)).value_or(0);
        require(port > 0 && port <= UINT16_MAX && (host[0] == '[' || host.find(':') == colon),
                "--on {} has no valid port; write ssh://HOST:22, and an IPv6 address in brackets",
                text);
        place.options = {"-p", std::to_string(port)};
        host = host.substr(0, colon);
    }
    if (host.starts_with('[') && host.ends_with(']')) {
        host = host.substr(1, host.size() - 2);
    }
    require(is_plain_name(host, "._-:%+") && (user.empty() || is_plain_name(user, "._-@+")),
            "--on {} names no host; write ssh://[USER@]HOST[:PORT]", text);
    place.host = std::string(user) + std::string(host);
    return place;
}

// Either sbatch's own flags between spaces, or KEY=VALUE between commas.
std::vector<std::string> sbatch_options(std::string_view list, const std::string& text) {
    const bool are_flags = list.starts_with('-');
    std::vector<std::string> options;
    for (const std::string& piece : split(list, are_flags ? " " : ",")) {
        const std::string word(trim(piece));
        if (word.empty()) {
            continue;
        }
        if (are_flags || word.find('=') != std::string::npos) {
            options.push_back(are_flags ? word : "--" + word);
        } else if (options.empty() || options.back().find('=') == std::string::npos ||
                   word == "exclusive" || word == "oversubscribe") {
            options.push_back("--" + word);
        } else {
            options.back() += "," + word;  // as in partition=a,b
        }
    }
    for (const std::string& option : options) {
        for (const char* own : {"--array", "-a", "--job-name", "-J", "--wrap", "--chdir", "-D"}) {
            require(!option.starts_with(own), "--on {}: Opscope sets {} itself", text, own);
        }
    }
    return options;
}

}  // namespace

Place parse_place(const std::string& text) {
    const std::string_view bare = trim(text);
    const std::string lower = to_lower(bare);
    constexpr std::string_view kSsh = "ssh://";
    constexpr std::string_view kSlurm = "slurm:";
    if (bare.empty()) {
        return {};
    }
    if (lower.starts_with(kSsh)) {
        return ssh_place(bare.substr(kSsh.size()), text);
    }
    require((lower + ":").starts_with(kSlurm),
            "--on {} is not valid; give ssh://HOST, slurm or slurm:OPTIONS", text);
    return {
        .kind = Place::Kind::Slurm,
        .options = sbatch_options(trim(bare.substr(std::min(bare.size(), kSlurm.size()))), text)};
}

RecordOutcome record_on(const Place& place, const RecordRequest& request,
                        const std::atomic<bool>& cancel,
                        const std::function<void(const Progress&)>& on_progress) {
    require(place.package.empty() || place.kind == Place::Kind::Ssh,
            "--package is for --on ssh://HOST");
    if (place.kind == Place::Kind::Here) {
        return record(request, cancel, on_progress);
    }
    return (place.kind == Place::Kind::Ssh ? record_over_ssh : record_on_slurm)(
        place, request, cancel, on_progress);
}

}  // namespace opscope::profiler
