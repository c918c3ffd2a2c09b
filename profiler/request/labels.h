// The right answers for a data set, and the scoring of a model's outputs against them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "engine/core/tensor.h"

namespace opscope::profiler {

/// By metric, a score from 0 to 1 for each sample so far.
using Scores = std::map<std::string, std::vector<double>>;

class Labels {
public:
    /// `metric` is "top1" or "span", or empty to go by the file. docs/accuracy.md has the forms.
    Labels(const fs::path& path, const std::string& metric);

    [[nodiscard]] int64_t count() const { return std::ssize(samples_); }

    /// Forgets `count` samples from the `first` on, which are not to be scored.
    void leave_out(int64_t first, int64_t count) {
        samples_.erase(samples_.begin() + first, samples_.begin() + first + count);
    }

    /// Those of `count` samples from the `first` on.
    [[nodiscard]] Labels part(int64_t first, int64_t count) const {
        return {std::vector(samples_.begin() + first, samples_.begin() + first + count), spans_};
    }

    /// Adds the scores of a batch of `samples`, which follow those that `scores` holds.
    void score(const std::vector<engine::Tensor>& outputs, int64_t samples, Scores& scores) const;

    struct Span {
        int64_t first = 0;
        int64_t last = 0;
    };

    struct Sample {
        /// A class, or an answer's first and last token.
        std::vector<int64_t> numbers;
        /// Or else the passage, the answers as text, and the characters of each token in the
        /// passage.
        std::u32string text;
        std::vector<std::u32string> answers;
        std::vector<std::optional<Span>> offsets;  ///< `last` is one past the end
    };

private:
    Labels(std::vector<Sample> samples, bool spans) : samples_(std::move(samples)), spans_(spans) {}

    std::vector<Sample> samples_;
    bool spans_ = false;
};

}  // namespace opscope::profiler
