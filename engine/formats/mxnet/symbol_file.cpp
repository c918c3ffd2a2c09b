#include "engine/formats/mxnet/symbol_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/text.h"
#include "engine/ops/mxnet/families.h"

namespace opscope::engine::mxnet {
namespace {

using Json = nlohmann::json;
using Missing = std::map<std::string, int>;

constexpr int kMaxDepth = 256;
constexpr size_t kMaxOutputs = 65536;

// The parser's own hook for this takes quadratic time on a long list of objects.
void check_depth(std::string_view text) {
    int64_t depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += text[i] == '\\' ? 1 : 0;
        } else if (text[i] == '[' || text[i] == '{') {
            require(++depth <= kMaxDepth, "is nested more than {} levels deep", kMaxDepth);
        } else if (text[i] == ']' || text[i] == '}') {
            --depth;
        }
    }
}

Json parse(const std::string& text) try {
    require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
            "is in UTF-16; save it as UTF-8");
    check_depth(text);
    return Json::parse(text);
} catch (const Json::exception& error) {
    const std::string_view what = error.what();
    reject("is truncated or is not valid JSON: {:.200}", what.substr(what.find(' ') + 1));
}

const Json& list_in(const Json& object, const char* key) {
    require(object.contains(key) && object[key].is_array(), "has no list '{}'", key);
    return object[key];
}

std::string text_in(const Json& object, const char* key) {
    require(object.contains(key) && object[key].is_string(), "has no text '{}'", key);
    return object[key].get<std::string>();
}

// `positions` says where each node that has been read so far was put.
std::vector<Entry> read_entries(const Json& list, const std::vector<size_t>& positions,
                                const std::vector<FileNode>& nodes) {
    std::vector<Entry> entries;
    for (const Json& item : list) {
        if (!item.is_array() || item.size() < 2 || !item[0].is_number_unsigned() ||
            !item[1].is_number_unsigned()) {
            reject("{:.40} is not a node's number and an output's number", item.dump());
        }
        const auto node = item[0].get<size_t>();
        const auto output = item[1].get<size_t>();
        require(node < positions.size(), "reads node {}, which does not come before it", node);
        const FileNode& source = nodes[positions[node]];
        require(output < (source.is_variable() ? 1 : kMaxOutputs), "'{}' has no output {}",
                source.name, output);
        entries.push_back({positions[node], output});
    }
    return entries;
}

// What steers training, placement or the choice of a library, and never a result.
bool is_annotation(std::string_view key) {
    static const std::set<std::string_view> hints{
        "cudnn_off", "cudnn_tune", "mkldnn_off", "workspace", "num_args", "sparse_grad", "ctx"};
    constexpr std::array kEndings{"ctx_group",       "lr_mult",      "wd_mult",
                                  "force_mirroring", "mirror_stage", "profiler_scope"};
    return (key.starts_with("__") && key.ends_with("__")) || hints.contains(key) ||
           std::ranges::any_of(kEndings, [&](const char* ending) { return key.ends_with(ending); });
}

Attributes read_attributes(const Json& node, bool variable) {
    Attributes attributes;
    for (const char* group : {"param", "attr", "attrs"}) {  // the later ones win
        if (!node.contains(group)) {
            continue;
        }
        require(node[group].is_object(), "'{}' is not an object", group);
        for (const auto& [key, value] : node[group].items()) {
            require(value.is_string(), "attribute '{}' is not text", key);
            // An axis of None may mean another thing than the default axis.
            if (variable || (!is_annotation(key) && (value != "None" || key == "axis"))) {
                attributes.values[key] = value.get<std::string>();
            }
        }
    }
    return attributes;
}

FileNode read_node(const Json& source) {
    FileNode node{.type = text_in(source, "op"), .name = text_in(source, "name")};
    require(!node.type.empty(), "has no operator");
    node.op = node.type == "null" ? "" : row_name(node.type);
    node.attributes = read_attributes(source, node.is_variable());
    return node;
}

// A fused node's subgraph is a chain: the product, then at most a BatchNorm, an activation, a sum
// and another activation. Gives the types in it that are none of those.
std::vector<std::string> absorb_subgraph(FileNode& node, const Json& source) {
    static const std::set<std::string> activations{"Activation", "LeakyReLU", "clip",   "relu",
                                                   "sigmoid",    "tanh",      "square", "sqrt",
                                                   "exp",        "abs"};
    const Json& subgraphs = list_in(source, "subgraphs");
    require(subgraphs.size() == 1, "must have one subgraph");
    AttributeMap& merged = node.attributes.values;
    std::erase_if(merged, [](const auto& entry) { return entry.first.starts_with("with_"); });
    std::vector<std::string> unknown;
    for (const Json& item : list_in(subgraphs[0], "nodes")) {
        FileNode part = read_node(item);
        if (part.op == "Convolution" || part.op == "FullyConnected") {
            merged.merge(part.attributes.values);
        } else if (part.op == "BatchNorm") {
            merged["with_bn"] = "True";
            merged.merge(part.attributes.values);
        } else if (part.op == "elemwise_add" || part.op == "_npi_add") {
            merged["with_sum"] = "True";
        } else if (activations.contains(part.op)) {
            const std::string prefix = merged.contains("with_sum") ? "last_" : "first_";
            require(merged.emplace(prefix + "op", part.op).second, "has two activations in a row");
            for (const char* key : {"act_type", "slope", "a_min", "a_max"}) {
                if (part.attributes.has(key)) {
                    merged[prefix + key] = part.attributes.values[key];
                }
            }
        } else if (!part.is_variable()) {
            unknown.push_back(fmt::format("{} inside {}", part.type, node.type));
        }
    }
    return unknown;
}

int64_t version_of(const Json& root) {
    const Json::json_pointer place("/attrs/mxnet_version/1");
    return root.contains(place) && root[place].is_number_integer() ? root[place].get<int64_t>()
                                                                   : 800;
}

// May add variables to the file, ahead of the node.
void upgrade(FileNode& node, int64_t version, SymbolFile& file) {
    static const std::set<std::string> losses{"SoftmaxOutput", "LinearRegressionOutput",
                                              "LogisticRegressionOutput", "MAERegressionOutput",
                                              "SVMOutput"};
    if (losses.contains(node.op) && node.inputs.size() == 2) {
        node.inputs.pop_back();
    }
    if (node.op == "BatchNorm" && node.inputs.size() == 3) {
        for (const char* suffix : {"_moving_mean", "_moving_var"}) {
            node.inputs.push_back({file.nodes.size(), 0});
            file.nodes.push_back({.type = "null", .name = node.name + suffix});
        }
    }
    if (version < 905 && (node.op == "argmax" || node.op == "argmin") &&
        node.attributes.text("axis", "") == "-1") {
        node.attributes.values.erase("axis");
    }
}

void require_supported(const SymbolFile& file, Missing missing) {
    for (const FileNode& node : file.nodes) {
        if (!node.is_variable() && find_operator(std::string(kPrefix) + node.op) == nullptr) {
            ++missing[node.type];
        }
    }
    std::vector<std::string> entries;
    for (const auto& [op, count] : missing) {
        entries.push_back(fmt::format("{} ({} node{})", op, count, count == 1 ? "" : "s"));
    }
    require(entries.empty(),
            "uses operators that Opscope does not have: {}; `opscope info` lists those it has",
            join(entries, ", "));
}

SymbolFile read_symbol(const Json& root) {
    require(root.is_object() && root.contains("nodes") && root.contains("heads"),
            "is JSON, but not an MXNet symbol, which has 'nodes' and 'heads'");
    const Json& nodes = list_in(root, "nodes");
    require(nodes.size() <= kMaxNodes, "has {} nodes, over the limit of {}", nodes.size(),
            kMaxNodes);
    const int64_t version = version_of(root);
    SymbolFile file;
    std::vector<size_t> positions;
    Missing missing;
    for (const Json& source : nodes) {
        FileNode node;
        try {
            node = read_node(source);
            if (!node.is_variable()) {
                node.inputs = read_entries(list_in(source, "inputs"), positions, file.nodes);
            }
            if (node.op == "_sg_mkldnn_conv" || node.op == "_sg_mkldnn_fully_connected") {
                for (const std::string& type : absorb_subgraph(node, source)) {
                    ++missing[type];
                }
            }
            upgrade(node, version, file);
        } catch (const InputError& error) {
            reject("{}: {}",
                   node.name.empty() ? fmt::format("node #{}", positions.size()) : node.label(),
                   error.what());
        }
        positions.push_back(file.nodes.size());
        file.nodes.push_back(std::move(node));
    }
    try {
        file.heads = read_entries(list_in(root, "heads"), positions, file.nodes);
    } catch (const InputError& error) {
        reject("heads: {}", error.what());
    }
    require(!file.heads.empty(), "has no outputs");
    file.prune();
    require_supported(file, std::move(missing));
    return file;
}

}  // namespace

std::string FileNode::label() const {
    return is_variable() ? fmt::format("variable '{}'", name)
                         : fmt::format("node '{}' ({})", name, type);
}

void SymbolFile::prune() {
    std::vector<bool> needed(nodes.size());
    for (const Entry& head : heads) {
        needed[head.node] = true;
    }
    for (size_t i = nodes.size(); i-- > 0;) {
        for (const Entry& input : nodes[i].inputs) {
            needed[input.node] = needed[input.node] || needed[i];
        }
    }
    std::vector<size_t> positions(nodes.size());
    std::vector<FileNode> kept;
    for (size_t i = 0; i < nodes.size(); ++i) {
        if (needed[i]) {
            for (Entry& input : nodes[i].inputs) {
                input.node = positions[input.node];
            }
            positions[i] = kept.size();
            kept.push_back(std::move(nodes[i]));
        }
    }
    for (Entry& head : heads) {
        head.node = positions[head.node];
    }
    nodes = std::move(kept);
}

SymbolFile read_symbol_file(const fs::path& path) {
    const std::string kind = apparent_kind(path);
    require(kind.empty() || kind == "JSON", "{}: is not an MXNet symbol; it seems to be {}",
            path.string(), kind);
    const std::string text = read_file(path);
    try {
        return read_symbol(parse(text));
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

}  // namespace opscope::engine::mxnet
