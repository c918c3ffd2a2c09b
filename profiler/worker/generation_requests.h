// The built-in worker's answers for a language model, whose runs are whole generations.
#pragma once

#include <memory>

#include "profiler/protocol/protocol.h"

namespace opscope::engine {
class Generator;
}

namespace opscope::profiler {

class GenerationServer {
public:
    /// Nothing for a request that is not its own: one that neither names a `generation` nor needs
    /// the model that such a one has loaded.
    std::optional<Json> answer(const Json& request);

    /// Of the tokens in this instance's whole runs.
    [[nodiscard]] storage::Figures token_figures() const;

private:
    Json load(const Json& request);
    Json run(const Json& request);
    [[nodiscard]] Json describe() const;
    [[nodiscard]] Json figures() const;
    [[nodiscard]] Json outputs(const Json& request) const;

    std::shared_ptr<engine::Generator> generator_;
    bool at_once_ = false;
    bool has_run_ = false;
    std::vector<std::vector<int64_t>> token_ns_;  // by run
};

}  // namespace opscope::profiler
