#include "engine/graph/node_options.h"

#include <re2/re2.h>

#include "common/text.h"

namespace opscope::engine {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs
void list_sources(const Graph& graph, const std::vector<Node>& nodes,
                  std::vector<SourceNode>& sources) {
    for (const Node& node : nodes) {
        SourceNode source{.name = node.name, .type = node.type()};
        for (const ValueId id : node.outputs) {
            if (id != kAbsent) {
                source.tensors.push_back(graph.values[id].name);
            }
        }
        for (const ValueId id : node.inputs) {
            if (graph.is_constant(id)) {
                source.tensors.push_back(graph.values[id].name);
            }
        }
        const size_t number = node.sources.front();
        sources.resize(std::max(sources.size(), number + 1));
        sources[number] = std::move(source);
        for (const auto& [name, attribute] : node.attributes.values) {
            if (const auto* body = std::get_if<BodyPointer>(&attribute)) {
                list_sources(graph, (*body)->nodes, sources);
            }
        }
    }
}

class NodePattern {
public:
    explicit NodePattern(std::string_view text) : text_(text) {
        std::vector<std::string> pieces = split(text, "*");
        if (pieces.size() > 1) {
            for (std::string& piece : pieces) {
                piece = RE2::QuoteMeta(piece);
            }
            // As bytes, since a name need not be UTF-8.
            wild_.emplace("(?s)" + join(pieces, ".*"), RE2::Latin1);
        }
    }

    [[nodiscard]] bool names(std::string_view name, int position) const {
        return text_ == name || (text_.starts_with('#') && text_ == fmt::format("#{}", position)) ||
               (wild_ && RE2::FullMatch(std::string(name), *wild_));
    }

private:
    std::string_view text_;
    std::optional<RE2> wild_;
};

[[noreturn]] void reject_pattern(std::string_view key, const std::string& pattern,
                                 std::span<const SourceNode> sources) {
    std::vector<std::string> names;
    names.reserve(sources.size());
    for (int i = 0; i < std::ssize(sources); ++i) {
        names.push_back(source_name(sources, i));
    }
    reject("{}: no node is named '{}'{}", key, pattern,
           names.empty() ? "" : fmt::format("; did you mean '{}'?", nearest(pattern, names)));
}

}  // namespace

std::vector<SourceNode> source_nodes(const Graph& graph) {
    std::vector<SourceNode> sources;
    list_sources(graph, graph.nodes, sources);
    return sources;
}

std::string source_name(std::span<const SourceNode> sources, int position) {
    const std::string& name = sources[position].name;
    return name.empty() ? fmt::format("#{}", position) : name;
}

bool is_named_by(std::string_view pattern, std::string_view name, int position) {
    return NodePattern(pattern).names(name, position);
}

std::vector<int> nodes_named(std::string_view pattern, std::span<const SourceNode> sources) {
    const NodePattern compiled(pattern);
    std::vector<int> found;
    for (int i = 0; i < std::ssize(sources); ++i) {
        if (compiled.names(sources[i].name, i)) {
            found.push_back(i);
        }
    }
    return found;
}

OptionMap node_values(Options options) {
    const OptionMap described = describe(options);
    options.quant = Quantization::Shifted;  // which has all keys of quantization described
    OptionMap values = describe(options);
    values["quant"] = described.at("quant");
    values.try_emplace("smooth", "off");
    if (options.weight_bits == 0) {
        values["weight-bits"] = "auto";
    }
    return values;
}

void bind_rules(Options& options, std::span<const SourceNode> sources) {
    const size_t written = options.rules.size();
    for (std::string& pattern : std::exchange(options.keep_f32, {})) {
        options.rules.push_back({"quant", std::move(pattern), "none"});
    }
    options.binding = {};
    for (int number = 0; number < std::ssize(options.rules); ++number) {
        const NodeRule& rule = options.rules[number];
        const std::vector<int> found = nodes_named(rule.pattern, sources);
        if (found.empty()) {
            reject_pattern(std::cmp_less(number, written) ? rule.key + "@" : "keep-f32",
                           rule.pattern, sources);
        }
        for (const int source : found) {
            options.binding.rules_of[source].push_back(number);
        }
    }
}

}  // namespace opscope::engine
