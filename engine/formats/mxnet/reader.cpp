// Joins a symbol and its weights into a graph, and tells the inputs from the weights.
#include "engine/formats/mxnet/reader.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/formats/model_files.h"
#include "engine/formats/mxnet/input_shapes.h"
#include "engine/formats/mxnet/seeding.h"
#include "engine/ops/mxnet/families.h"

namespace opscope::engine {
namespace mxnet {
namespace {

// The inputs, from the first up to but without the second, whose shapes an operator can infer.
std::pair<size_t, size_t> weight_inputs(const FileNode& node) {
    static const std::set<std::string> layers{"BatchNorm",
                                              "Convolution",
                                              "Deconvolution",
                                              "Embedding",
                                              "FullyConnected",
                                              "GroupNorm",
                                              "InstanceNorm",
                                              "LayerNorm",
                                              "LeakyReLU",
                                              "_contrib_BatchNormWithReLU",
                                              "_contrib_quantized_batch_norm",
                                              "_contrib_quantized_conv",
                                              "_contrib_quantized_fully_connected",
                                              "_sg_mkldnn_conv",
                                              "_sg_mkldnn_fully_connected"};
    const size_t count = node.inputs.size();
    if (node.op == "_sg_mkldnn_conv" && node.attributes.has("with_sum")) {
        return {1, count - 1};
    }
    if (node.op == "RNN" ||
        (node.op == "UpSampling" && node.attributes.text("sample_type", "") == "bilinear")) {
        return {1, 2};
    }
    return {1, layers.contains(node.op) ? count : 1};
}

// Gluon marks its parameters, but may leave sizes of 0 for what it infers later.
bool is_marked_as_weight(const FileNode& variable) {
    return variable.attributes.has("__init__") || variable.attributes.has("__lr_mult__");
}

// Gluon joins an RNN's parameters from pieces of unknown shapes. One seeded vector replaces them.
void replace_rnn_pieces(SymbolFile& file) {
    for (FileNode& node : file.nodes) {
        if (node.type.ends_with("_rnn_param_concat")) {
            node = {.type = "null", .name = node.name};
        }
    }
    file.prune();
}

class Builder {
public:
    Builder(SymbolFile file, Weights weights)
        : file_(std::move(file)),
          weights_(std::move(weights)),
          shapes_(input_shapes(file_, weights_)),
          inferred_(file_.nodes.size()),
          outputs_(file_.nodes.size()) {}

    Graph build(bool has_params) {
        choose_gains(file_);
        for (const FileNode& node : file_.nodes) {
            const auto [first, last] = weight_inputs(node);
            for (size_t i = 0; i < node.inputs.size(); ++i) {
                want(node.inputs[i]);
                if (i >= first && i < last) {
                    inferred_[node.inputs[i].node] = true;
                }
            }
        }
        std::ranges::for_each(file_.heads, [&](const Entry& head) { want(head); });
        for (size_t i = 0; i < file_.nodes.size(); ++i) {
            try {
                file_.nodes[i].is_variable() ? add_variable(i) : add_node(i);
            } catch (const InputError& error) {
                reject("{}: {}", file_.nodes[i].label(), error.what());
            }
        }
        for (const Entry& head : file_.heads) {
            const ValueId id = outputs_[head.node][head.output];
            graph_.outputs.push_back({graph_.values[id].name, id});
        }
        report_seeded(has_params);
        graph_.opset = kNewestOpset;
        return std::move(graph_);
    }

private:
    // Makes room for the output, which `add_node` then gives a value.
    void want(const Entry& entry) {
        constexpr size_t kMaxValues = size_t{8} * kMaxNodes;
        std::vector<ValueId>& outputs = outputs_[entry.node];
        if (entry.output >= outputs.size()) {
            output_count_ += entry.output + 1 - outputs.size();
            require(output_count_ <= kMaxValues, "its nodes have more than {} outputs", kMaxValues);
            outputs.resize(entry.output + 1, kAbsent);
        }
        outputs[entry.output] = outputs[0] = 0;
    }

    void add_variable(size_t position) {
        const FileNode& variable = file_.nodes[position];
        const auto [named, is_new] = variables_.try_emplace(variable.name);
        if (is_new) {
            named->second = define(position);
        }
        outputs_[position] = {named->second};
    }

    ValueId define(size_t position) {
        const FileNode& variable = file_.nodes[position];
        const Settings settings = variable.settings();
        if (const auto found = weights_.find(variable.name); found != weights_.end()) {
            ++loaded_;
            return graph_.add_constant(variable.name, found->second);
        }
        const Shape shape = settings.tuple("__shape__");
        if (!inferred_[position] && is_marked_as_weight(variable) && !shape.empty() &&
            std::ranges::min(shape) > 0) {
            seeded_.push_back(variable.name);
            return graph_.add_constant(variable.name, seeded_variable(variable, shape));
        }
        const ValueId id = graph_.add_value(variable.name);
        if (inferred_[position]) {
            seeded_.push_back(variable.name);
            graph_.values[id].open = true;
            return id;
        }
        const int64_t code = settings.integer("__dtype__", -1);
        GraphInput input{id, code == -1 ? DType::F32 : dtype_from_code(code)};
        if (shapes_.contains(position)) {
            input.shape = shapes_[position];
        }
        graph_.inputs.push_back(std::move(input));
        return id;
    }

    void add_node(size_t position) {
        FileNode& source = file_.nodes[position];
        std::vector<ValueId>& outputs = outputs_[position];
        for (size_t i = 0; i < outputs.size(); ++i) {
            if (outputs[i] != kAbsent) {
                outputs[i] = graph_.add_value(
                    fmt::format("{}_output{}", source.name, i == 0 ? "" : std::to_string(i)));
            }
        }
        Node node{.op = std::string(kPrefix) + source.op,
                  .name = source.name,
                  .outputs = outputs,
                  .attributes = std::move(source.attributes),
                  .sources = {static_cast<int>(graph_.nodes.size())},
                  .shown_as = source.type};
        for (const Entry& input : source.inputs) {
            node.inputs.push_back(outputs_[input.node][input.output]);
        }
        graph_.nodes.push_back(std::move(node));
    }

    void report_seeded(bool has_params) {
        if (seeded_.empty()) {
            return;
        }
        if (!has_params) {
            graph_.warn(
                "there is no .params file beside the symbol, so the weights are seeded; times "
                "hold, but the outputs mean nothing");
            return;
        }
        require(loaded_ > 0,
                "the .params file has none of its weights, such as '{}'; save both files with "
                "export() or save_checkpoint()",
                seeded_[0]);
        graph_.warn(fmt::format(
            "the .params file lacks {} of the weights, such as '{}', so those are seeded; times "
            "hold, but the outputs mean nothing",
            seeded_.size(), seeded_[0]));
    }

    SymbolFile file_;
    Weights weights_;
    std::map<size_t, Dimensions> shapes_;
    std::vector<bool> inferred_;                 // whether an operator reads the node as weights
    std::vector<std::vector<ValueId>> outputs_;  // of each node
    std::map<std::string, ValueId> variables_;   // a name may occur more than once
    std::vector<std::string> seeded_;
    size_t loaded_ = 0;
    size_t output_count_ = 0;
    Graph graph_;
};

}  // namespace
}  // namespace mxnet

Graph read_mxnet(const fs::path& symbol) {
    const bool is_params = to_lower(symbol.extension().string()) == ".params";
    const fs::path json = is_params ? mxnet::symbol_beside(symbol) : symbol;
    mxnet::SymbolFile file = mxnet::read_symbol_file(json);
    const fs::path params = is_params ? symbol : mxnet::params_beside(symbol);
    mxnet::Weights weights;
    if (params.empty()) {
        mxnet::replace_rnn_pieces(file);
    } else {
        weights = mxnet::read_params(is_params ? params : weights_file(json, params.filename()));
    }
    try {
        return mxnet::Builder(std::move(file), std::move(weights)).build(!params.empty());
    } catch (const InputError& error) {
        reject("{}: {}", json.string(), error.what());
    }
}

}  // namespace opscope::engine
