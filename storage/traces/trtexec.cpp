#include <re2/re2.h>

#include <cmath>

#include "common/text.h"
#include "storage/traces/readers.h"

namespace opscope::storage {
namespace {

// "Conv_12" and "/layer1/conv/Conv_1" are of the type Conv. A weight has none.
std::string type_of(const std::string& node) {
    static const RE2 pattern(R"(.*/([A-Z][A-Za-z0-9]*)(?:_\d+)?|([A-Z][A-Za-z0-9]*)_\d+)");
    std::string after_path;
    std::string before_number;
    RE2::FullMatch(node, pattern, &after_path, &before_number);
    return after_path + before_number;
}

// TensorRT joins the nodes of a fused layer with " + " or " || ", and nests pointwise ones in
// PWN().
std::vector<SourceNode> nodes_of(std::string layer) {
    static const RE2 separator(R"( \+ | \|\| |PWN\(|\)+(?:, | \+ |$)|, )");
    RE2::GlobalReplace(&layer, separator, "\n");
    std::vector<SourceNode> nodes;
    for (const std::string& name : split(layer, "\n")) {
        if (!name.empty()) {
            nodes.push_back({name, type_of(name)});
        }
    }
    return nodes;
}

Label layer_label(const std::string& name) {
    static const RE2 reformat(R"(Reformatting CopyNode for \w+ Tensor \d+ to (.+))");
    auto layer = std::make_shared<OperatorLabel>(OperatorLabel{{.name = name}, true});
    std::string served = name;
    layer->op.conversion = RE2::FullMatch(name, reformat, &served);
    layer->op.name = served;
    layer->nodes = nodes_of(served);
    std::vector<std::string> types;
    for (const SourceNode& node : layer->nodes) {
        if (!node.type.empty()) {
            types.push_back(node.type);
        }
    }
    layer->op.type = types.empty() ? "layer" : join(types, "+");
    if (layer->op.conversion) {
        layer->op.type = "Reformat";
    }
    return {name, EventKind::Op, RangeRole::None, layer};
}

}  // namespace

void TrtexecReader::add(const Fields& record) {
    if (record.has(Field::Count)) {
        runs_ = std::max(parse_number(record[Field::Count]).value_or(runs_), 1.0);
        return;
    }
    const double ms = parse_number(record[Field::AverageMs])
                          .value_or(parse_number(record[Field::TotalMs]).value_or(-1) / runs_);
    if (ms < 0 || ms * 1e6 >= static_cast<double>(kLatestNs - now_ns_)) {
        trace_.count_loss("layers left out for having no valid time");
        return;
    }
    const std::string name(record[Field::Name]);
    const int64_t duration_ns = std::llround(ms * 1e6);
    trace_.add({.start_ns = now_ns_, .duration_ns = duration_ns, .label = trace_.label(name, [&] {
                    return layer_label(name);
                })});
    now_ns_ += duration_ns;
}

Trace TrtexecReader::finish() {
    trace_.format = "trtexec";
    trace_.add_track({"GPU", "average of each layer", true});
    return std::move(trace_);
}

}  // namespace opscope::storage
