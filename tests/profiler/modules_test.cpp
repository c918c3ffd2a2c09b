// PyTorch's modules: found in an export, and used to line up two models.
#include "profiler/analysis/modules.h"

#include <gmock/gmock.h>

#include "profiler/analysis/matching.h"
#include "profiler/analysis/modules_exported.h"

namespace opscope::profiler {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::UnorderedElementsAre;
using OperatorIds = std::vector<int>;

// With an operator for each node.
storage::Build build_of_nodes(std::vector<storage::SourceNode> nodes) {
    add_exported_modules(nodes, "zoo:none");
    storage::Build build{.model_hash = "one file", .nodes = nodes};
    for (int id = 0; id < std::ssize(nodes); ++id) {
        build.operators.push_back({.name = nodes[id].name, .type = nodes[id].type, .nodes = {id}});
    }
    return build;
}

// From names such as "block.fc/linear#2".
storage::Build pytorch_build(const std::vector<std::string>& names) {
    std::vector<storage::SourceNode> nodes;
    for (const std::string& name : names) {
        const size_t slash = name.find('/');
        const std::string type = name.substr(slash + 1);
        nodes.push_back({.name = name,
                         .type = type.substr(0, type.find('#')),
                         .module = slash == std::string::npos ? "." : name.substr(0, slash)});
    }
    return build_of_nodes(nodes);
}

TEST(Modules, WhatReplacesAnOperatorInItsModuleIsOneRow) {
    EXPECT_THAT(
        match_operators(pytorch_build({"a/linear", "b/attention", "c/add", "d/mul"}),
                        pytorch_build({"a/linear", "b/matmul", "b/softmax", "e/add"})),
        UnorderedElementsAre(FieldsAre(OperatorIds{0}, OperatorIds{0}, MatchRule::Name),
                             FieldsAre(OperatorIds{1}, OperatorIds{1, 2}, MatchRule::Module),
                             FieldsAre(OperatorIds{2}, OperatorIds{}, MatchRule::None),
                             FieldsAre(OperatorIds{3}, OperatorIds{}, MatchRule::None),
                             FieldsAre(OperatorIds{}, OperatorIds{3}, MatchRule::None)));
}

TEST(Modules, AnExtraOperatorStaysOne) {
    EXPECT_THAT(match_operators(pytorch_build({"a/linear", "a/relu"}),
                                pytorch_build({"a/linear", "a/mul", "a/relu"})),
                UnorderedElementsAre(FieldsAre(OperatorIds{0}, OperatorIds{0}, MatchRule::Name),
                                     FieldsAre(OperatorIds{1}, OperatorIds{2}, MatchRule::Name),
                                     FieldsAre(OperatorIds{}, OperatorIds{1}, MatchRule::None)));
}

TEST(Modules, AnExportInAWrapperLinesUpWithItsModule) {
    const storage::Build module =
        pytorch_build({"layer.0.conv/conv2d", "layer.0.bn/batch_norm", "layer.0.relu/relu_",
                       "layer.0/add_", "layer.0.relu/relu_#2", "fc/linear"});
    const storage::Build exported = build_of_nodes({{"/model/layer/layer.0/conv/Conv", "Conv"},
                                                    {"/model/layer/layer.0/relu/Relu", "Relu"},
                                                    {"/model/layer/layer.0/Add", "Add"},
                                                    {"/model/layer/layer.0/Cast", "Cast"},
                                                    {"/model/layer/layer.0/relu_1/Relu", "Relu"},
                                                    {"/model/fc/MatMul", "MatMul"},
                                                    {"/model/fc/Add", "Add"}});
    const std::vector<std::array<OperatorIds, 2>> rows{
        {{{0, 1}, {0}}}, {{{2}, {1}}}, {{{3}, {2, 3}}}, {{{4}, {4}}}, {{{5}, {5, 6}}}};
    for (const int side : {0, 1}) {
        const std::vector<Match> matches =
            side == 0 ? match_operators(module, exported) : match_operators(exported, module);
        ASSERT_EQ(matches.size(), rows.size());
        for (size_t i = 0; i < rows.size(); ++i) {
            EXPECT_THAT(matches[i], FieldsAre(rows[i][side], rows[i][1 - side], MatchRule::Module));
        }
    }
}

TEST(Modules, AnOperatorLiesUnderItsModulesPath) {
    EXPECT_THAT(module_paths(pytorch_build({"encoder.layer.3.fc/linear", "add"})),
                ElementsAre(ElementsAre("encoder", "layer.3", "fc"), ElementsAre()));
}

}  // namespace
}  // namespace opscope::profiler
