#include "app/cli/operator_list.h"

#include <map>

#include "engine/ops/operator.h"

namespace opscope::cli {
namespace {

std::string inputs_of(const engine::Operator& row) {
    if (row.max_inputs == engine::kAnyNumber) {
        return fmt::format("{} or more", row.min_inputs);
    }
    return row.min_inputs == row.max_inputs
               ? std::to_string(row.min_inputs)
               : fmt::format("{} to {}", row.min_inputs, row.max_inputs);
}

// A composite has the gradient of its parts, if they all have one.
std::string_view gradient_of(const engine::Operator& row) {
    if (row.gradient != nullptr) {
        return "rule";
    }
    return row.prepare == nullptr ? "by its parts" : "none";
}

}  // namespace

std::string operator_list() {
    std::map<std::string, std::string> tables;  // by domain
    for (const engine::Operator* row : engine::public_operators()) {
        const size_t start = row->name.rfind('.') + 1;
        tables[std::string(start == 0 ? "ai.onnx" : row->name.substr(0, start - 1))] += fmt::format(
            "| `{}` | {} | {} | {} | {} |\n", row->name.substr(start), inputs_of(*row),
            row->prepare == nullptr ? "expands" : "kernel", gradient_of(*row), row->attributes);
    }
    std::string page =
        "# Operators\n\n"
        "`opscope info --operators` prints this page from the operator table. An operator has a\n"
        "kernel of its own, or expands into simpler ones. A node with an attribute that is not\n"
        "listed is refused. [Models](models.md) has the element types and the limits.\n"
        "[Training](training.md) needs a gradient wherever a weight affects a real-valued "
        "result.\n";
    for (const auto& [domain, rows] : tables) {
        page += fmt::format(
            "\n## {}\n\n| Operator | Inputs | Runs as | Gradient | Attributes "
            "|\n|---|---|---|---|---|\n{}",
            domain, rows);
    }
    return page;
}

}  // namespace opscope::cli
