// What a profile holds, as plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opscope::storage {

using Properties = std::map<std::string, std::string>;
/// Measurements by name. docs/profile-format.md lists the names.
using Figures = std::map<std::string, double>;

struct TensorInfo {
    std::string name;
    std::string dtype;
    std::vector<int64_t> shape;
    std::string layout = "plain";

    bool operator==(const TensorInfo&) const = default;
};

/// A node of the model's file. Its position among the build's nodes is its id.
struct SourceNode {
    std::string name;
    std::string type;
    std::vector<std::string> tensors;  ///< the names of its outputs and its weights
    std::vector<int64_t> shape;        ///< of its first output
    std::string module;                ///< PyTorch's path of it, where that is known

    bool operator==(const SourceNode&) const = default;
};

/// A step of the graph as it ran. Its position among the build's operators is its id.
struct Operator {
    std::string name;
    std::string type;
    std::string implementation;
    bool conversion = false;  ///< a change of layout or of number format that the runtime added
    std::vector<int> nodes;
    std::vector<TensorInfo> inputs;
    std::vector<TensorInfo> outputs;
    double flops = 0;
    double bytes = 0;
    std::vector<std::string> keys;  ///< the build keys that can affect it
    Figures figures;                ///< from runs that were not timed
    std::string phase;  ///< in a training step: "forward", "loss", "backward" or "update"
    int forward = -1;   ///< for a backward operator, the id of the one that it differentiates

    bool operator==(const Operator&) const = default;
};

/// Runs of one build in a row, without one that only warmed the caches.
struct Burst {
    int round = 0;
    bool profiled = false;
    std::vector<int64_t> latency_ns;
    std::vector<int64_t> operator_ns;  ///< each operator's median, if profiled
    int64_t waited_ns = 0;             ///< how long others kept its threads from a processor

    bool operator==(const Burst&) const = default;
};

/// One build's part in a trial: the life of one instance.
struct Trial {
    int number = 0;
    int64_t load_ns = 0;
    int64_t first_run_ns = 0;
    int64_t peak_bytes = 0;
    std::vector<Burst> bursts;
    /// The time to get a plan ready, by the occasion: "first size", "new size" or "seen size".
    std::map<std::string, int64_t> prepare_ns;
    Figures figures;  ///< what its worker tells of it, such as a GPU's clocks

    bool operator==(const Trial&) const = default;
};

struct Event {
    int op = 0;
    int64_t start_ns = 0;  ///< from the start of its run
    int64_t duration_ns = 0;

    bool operator==(const Event&) const = default;
};

/// A run whose events are in the file.
struct SampledRun {
    int trial = 0;
    int run = 0;  ///< counted through the trial's bursts
    int64_t latency_ns = 0;

    bool operator==(const SampledRun&) const = default;
};

/// How far one output of a build lies from that of a reference.
struct OutputError {
    std::string name;
    std::optional<double> sqnr_db;
    std::optional<double> cosine;
    std::optional<double> max_abs;
    /// Of an output, and not of a tensor within: the SQNR without the few elements that dwarf the
    /// others, where it has such, and how many elements are NaN or infinite on each side.
    std::optional<double> bulk_sqnr_db;
    int64_t not_finite = 0;
    int64_t reference_not_finite = 0;

    bool operator==(const OutputError&) const = default;
};

/// How far the result of one operator lies from the tensor of that name in a reference.
struct TensorError {
    int op = 0;
    OutputError total;
    /// The SQNR of the two parts of the error: what the operator adds to the reference's result on
    /// the same inputs, and what the error of those inputs causes. None where a part is zero.
    std::optional<double> added_db;
    std::optional<double> inherited_db;
    bool operator==(const TensorError&) const = default;
};

/// The reference that is the build itself without quantization. No build can have this name.
inline constexpr const char* kFloatReference = "(f32)";

struct Build {
    std::string name;
    Properties options;
    Properties versions;  ///< of the runtime and its libraries
    std::string model_hash;
    std::string failure;  ///< why it stopped early, if it did
    std::vector<SourceNode> nodes;
    std::vector<Operator> operators;
    std::vector<Trial> trials;
    std::vector<SampledRun> sampled_runs;
    /// By the name of the reference: another build of the case, or `kFloatReference`.
    std::map<std::string, std::vector<OutputError>> errors;
    std::map<std::string, std::vector<TensorError>> tensor_errors;  ///< likewise, in running order
    /// By metric, a score from 0 to 1 for each labelled sample.
    std::map<std::string, std::vector<double>> scores;
    Figures figures;

    bool operator==(const Build&) const = default;
};

/// What the machine was doing during a trial.
struct Conditions {
    double load = 0;
    double steal = 0;  ///< the share of processor time that the hypervisor gave to others

    bool operator==(const Conditions&) const = default;
};

/// One model at one set of input shapes.
struct Case {
    int id = 0;
    std::string model;
    std::vector<TensorInfo> inputs;
    std::string inputs_hash;
    bool train = false;
    std::vector<Build> builds;
    std::vector<Conditions> conditions;  ///< by trial
    std::string label;       ///< what tells it from the others, where its model and inputs do not
    Properties training;     ///< the loss, the optimiser and so on
    bool generated = false;  ///< whether any input was seeded, and not read from the user's data
    /// The open axes whose sizes neither the user nor the graph gave, by the name that sets each.
    std::map<std::string, int64_t> guessed_sizes;
    Figures figures;
    Properties machine;  ///< empty unless it was recorded on another than the profile's

    bool operator==(const Case&) const = default;
};

struct Profile {
    bool complete = false;
    double tolerance = 0.01;
    Properties recording;  ///< when it was made, by which version, and with which settings
    Properties machine;
    std::vector<std::string> warnings;
    std::vector<Case> cases;

    bool operator==(const Profile&) const = default;
};

}  // namespace opscope::storage
