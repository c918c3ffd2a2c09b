// The programs that run a recording's builds, which must stay the same for all of its trials.
#pragma once

#include <string>
#include <vector>

#include "profiler/recording/file_hashes.h"
#include "profiler/request/request.h"

namespace opscope::profiler {

/// Opscope itself, each Python, and each file that a worker's command names, such as its script.
class Programs {
public:
    /// Takes their hashes.
    explicit Programs(const RecordRequest& request);

    /// In an order that only the request decides. Empty for a word that does not count.
    [[nodiscard]] const std::vector<std::string>& hashes() const { return hashes_; }
    /// Takes those of an earlier recording by the same request in place of its own.
    void expect(const std::vector<std::string>& earlier);

    /// In words, those that are no longer as expected.
    std::vector<std::string> changed();
    /// After a rehearsal: an argument that has changed is the worker's to write, as a log is.
    void forget_written_arguments();

private:
    struct File {
        fs::path path;
        std::string words;
        bool is_argument = false;

        bool operator==(const File&) const = default;
    };

    void add(File file);
    bool has_changed(size_t position);

    FileHashes files_now_;
    std::vector<File> files_;
    std::vector<std::string> hashes_;
};

}  // namespace opscope::profiler
