// The files that a request reads, as they are sent to another machine.
#pragma once

#include <functional>

#include "profiler/request/request.h"

namespace opscope::profiler {

/// The start of each path that leads to a file which was sent.
inline constexpr std::string_view kSentFolder = "opscope-inputs/";

enum class PathKind : uint8_t { Model, Data, WordOfCommand };

/// Calls `visit` for each text of the request that may name a file.
void for_each_path(RecordRequest& request,
                   const std::function<void(std::string&, PathKind)>& visit);

/// The files that a path of the request stands for. None if it leads nowhere.
std::vector<fs::path> files_at(const std::string& path, PathKind kind);

struct Luggage {
    RecordRequest request;                         ///< with the paths under which the files arrive
    std::map<std::string, std::string> hashes;     ///< by those paths
    std::map<std::string, fs::path> sources;       ///< by hash
    std::map<std::string, std::string> originals;  ///< the request's paths as the user wrote them

    /// A message from the other side, with the user's own paths.
    [[nodiscard]] std::string in_users_terms(std::string message) const;
};

/// An absolute path that leads nowhere here, or that is a word of a command, is the host's own.
Luggage pack_luggage(const RecordRequest& request);

}  // namespace opscope::profiler
