// Where a recording runs: here, on a host that SSH reaches, or on a cluster. docs/remote.md has
// more.
#pragma once

#include "profiler/recording/recorder.h"

namespace opscope::profiler {

struct Place {
    enum class Kind : uint8_t { Here, Ssh, Slurm };

    Kind kind = Kind::Here;
    std::string host;                  ///< with its account, if one was given
    std::vector<std::string> options;  ///< of ssh, or of sbatch
    fs::path package;                  ///< an archive of Opscope for the host, or empty
    /// A folder of inputs that ends with this process and is seen by no other machine, or empty.
    fs::path temporary_inputs;
};

/// "ssh://[USER@]HOST[:PORT]", "slurm[:OPTIONS]", or empty for this machine.
Place parse_place(const std::string& text);

/// As `record` does, wherever that is.
RecordOutcome record_on(const Place& place, const RecordRequest& request,
                        const std::atomic<bool>& cancel,
                        const std::function<void(const Progress&)>& on_progress);

}  // namespace opscope::profiler
