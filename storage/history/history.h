// What a history holds, as plain values. docs/history.md describes the file.
#pragma once

#include "storage/profile.h"

namespace opscope::storage {

/// One quantity of a commit's build, and of the build that it was recorded with, if there was one.
struct Reading {
    std::string kind;  ///< "time", "memory", "operator", "score", "sqnr" or "outputs"
    std::string name;  ///< of the operator or the metric
    std::string type;  ///< of the operator
    std::optional<double> baseline;
    double candidate = 0;
    /// The standard error of the difference between the two, or of the candidate on its own.
    double error = 0;

    bool operator==(const Reading&) const = default;
};

/// A build, as far as it takes to know it again in another profile.
struct MeasuredBuild {
    std::string name;
    std::string content;  ///< a hash of its model and its worker
    std::string keys;     ///< the others that the user gave it

    [[nodiscard]] std::string identity() const { return content + " " + keys; }
    bool operator==(const MeasuredBuild&) const = default;
};

/// A build of one case, or a pair of them.
struct Measurement {
    int case_id = 0;
    std::string model;
    std::string inputs;      ///< in words, with the case's label and training
    std::string variant;     ///< what tells it from the other builds of its case, and of other jobs
    MeasuredBuild baseline;  ///< without a name if the times are unpaired
    MeasuredBuild candidate;
    std::string machine;  ///< in words
    int trials = 0;
    std::vector<Reading> readings;

    [[nodiscard]] bool is_paired() const { return !baseline.name.empty(); }
    bool operator==(const Measurement&) const = default;
};

/// One profile that was added.
struct HistoryEntry {
    int64_t id = 0;  ///< in the order of adding
    std::string commit;
    std::string parent;     ///< may be empty, as may the next three
    std::string reference;  ///< the name of the pinned build that the baseline is
    std::string series;     ///< the user's name for it
    std::string label;
    std::string added;  ///< when, in UTC
    std::string profile_hash;
    bool has_profile = false;
    std::vector<Measurement> measurements;

    bool operator==(const HistoryEntry&) const = default;
};

}  // namespace opscope::storage
