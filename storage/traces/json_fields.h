// The fields of a JSON trace's records that are read. Whatever is not listed here, such as a call
// stack or a dump of the environment, cannot reach a profile.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace opscope::storage {

enum class Field : uint8_t {
    // clang-format off
    Phase, Name, Category, Process, Thread, Start, Duration, Id, ScopedId,
    Count, TotalMs, AverageMs,
    // The rest are inside "args".
    ArgName, Labels, Correlation, CorrelationId, XlaCorrelation, HloOp, HloModule, StepNumber,
    InputDims, InputTypes, InputShapes, OutputShapes, NodeType, Provider, ParentName, TensorFlowType,
    Build, OwnProcess, OwnDevice, Operator, OperatorType, Details, Run, Latency,
    // The rest are kept as an event's details.
    Grid, Block, Registers, SharedMemory, Occupancy, Bytes,
    // clang-format on
};

inline constexpr auto kFieldNames = std::to_array<std::string_view>({
    // clang-format off
    "ph", "name", "cat", "pid", "tid", "ts", "dur", "id", "id2",
    "count", "timeMs", "averageMs",
    "name", "labels", "correlation", "correlationId", "correlation_id", "hlo_op", "hlo_module",
    "step_num",
    "Input Dims", "Input type", "input_type_shape", "output_type_shape", "op_name", "provider",
    "parent_name", "op",
    "opscope_build", "opscope_process", "opscope_device", "operator", "operator_type", "details",
    "opscope_run", "latency_ns",
    "grid", "block", "registers per thread", "shared memory", "est. achieved occupancy %", "bytes",
    // clang-format on
});

/// A string's content, or the text of any other value. It points into the reader's window.
class Fields {
public:
    [[nodiscard]] bool has(Field field) const { return (present_ >> index(field) & 1U) != 0; }
    [[nodiscard]] bool empty() const { return present_ == 0; }
    /// Whether it has this field, or any that is listed after it.
    [[nodiscard]] bool has_from(Field field) const { return present_ >> index(field) != 0; }
    /// Empty if it is missing.
    std::string_view operator[](Field field) const {
        return has(field) ? values_[index(field)] : std::string_view();
    }

    void clear() { present_ = 0; }
    void set(Field field, std::string_view value) {
        present_ |= uint64_t{1} << index(field);
        values_[index(field)] = value;
    }

private:
    static size_t index(Field field) { return static_cast<size_t>(field); }

    uint64_t present_ = 0;
    std::array<std::string_view, kFieldNames.size()> values_;
};

static_assert(static_cast<size_t>(Field::Bytes) + 1 == kFieldNames.size());

}  // namespace opscope::storage
