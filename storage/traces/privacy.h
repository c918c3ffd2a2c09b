// Takes what identifies a person or a machine out of the names in a trace.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opscope::storage {

class Scrubber {
public:
    /// Knows this account, this host and this home folder, since most traces are imported where
    /// they were made.
    Scrubber();

    /// The host that a trace says it comes from.
    void add_host(std::string_view host);

    /// For operators and kernels, whose names may look like paths and must stay matchable: valid
    /// UTF-8, with `~` for any home folder.
    [[nodiscard]] std::string name(std::string_view text) const;
    /// For all else: also a file's base name for its absolute path, and no account or host.
    [[nodiscard]] std::string free_text(std::string_view text) const;

private:
    std::string home_;
    std::vector<std::pair<std::string, std::string_view>> words_;  ///< with their replacements
};

}  // namespace opscope::storage
