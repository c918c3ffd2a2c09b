#include "engine/zoo/zoo.h"

#include <array>

#include "common/text.h"
#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

constexpr auto kEntries = std::to_array<ZooEntry>({
    {"bert", "BERT-base: 12 layers of width 768, 128 tokens", [] { return bert(12, 768); }},
    {"bert_large", "BERT-large: 24 layers of width 1024, 128 tokens",
     [] { return bert(24, 1024); }},
    {"bert_small", "BERT-small: 4 layers of width 512, 128 tokens", [] { return bert(4, 512); }},
    {"resnet50", "ResNet-50 as in torchvision, 224 x 224 pixels",
     [] { return bottleneck_resnet({3, 4, 6, 3}); }},
    {"box_head", "A dense layer on a number of boxes that depends on their scores", box_head},
    {"conv_reshape", "A reshape of a convolution's channels-last result", conv_reshape},
    {"reshape_chain", "A reshape between two transpositions", reshape_chain},
});

}  // namespace

std::span<const ZooEntry> zoo_entries() {
    return kEntries;
}

Graph zoo_model(std::string_view name) {
    std::vector<std::string> names;
    for (const ZooEntry& entry : kEntries) {
        if (entry.name == to_lower(name)) {
            return entry.build();
        }
        names.emplace_back(entry.name);
    }
    reject("zoo:{} does not exist; did you mean zoo:{}? `opscope zoo` lists them", name,
           nearest(name, names));
}

}  // namespace opscope::engine
