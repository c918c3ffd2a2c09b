// What the categories and the names of each profiler's events mean.
#pragma once

#include <string>
#include <string_view>

#include "storage/traces/json_fields.h"
#include "storage/traces/trace.h"

namespace opscope::storage {

/// Who wrote an event of this category, such as "pytorch"; empty if it does not tell.
std::string_view producer_of(std::string_view category);

/// Whether events of this category lie on a device's track.
bool is_device_category(std::string_view category);

/// Whether PyTorch's event is a frame of the call stack, other than a module's.
bool is_python_frame(const Fields& event);

/// The fields, besides the category and the name, whose values a label may hold.
inline constexpr std::array kLabelFields{
    Field::NodeType,    Field::Provider,     Field::ParentName, Field::TensorFlowType,
    Field::Operator,    Field::OperatorType, Field::InputDims,  Field::InputTypes,
    Field::InputShapes, Field::OutputShapes, Field::HloOp,      Field::HloModule};

Label chrome_label(const Fields& event);
/// For an event of one of our own exports, which says what it is.
Label exported_label(const Fields& event);
/// The category under which an event is exported. PyTorch's, which other tools know.
std::string_view exported_category(EventKind kind, bool on_device);
/// The implementation of a node of ONNX Runtime that does its work in its call.
inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";
inline constexpr std::string_view kRunCategory = "opscope_run";

/// Without the serial numbers that PyTorch appends to an operator's NVTX range.
std::string_view annotation_name(std::string_view text);
/// For a range that may be an operator, or a user's annotation: only its name tells.
Label annotation_label(std::string_view name);

}  // namespace opscope::storage
