#include "engine/zoo/zoo.h"

#include <array>

#include "common/text.h"
#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

using Block = ResNet::Block;

constexpr auto kEntries = std::to_array<ZooEntry>({
    {"resnet18", "ResNet-18, 224 x 224 pixels",
     [](Builder& net) { return resnet(net, {{2, 2, 2, 2}, Block::Basic}); }},
    {"resnet34", "ResNet-34",
     [](Builder& net) { return resnet(net, {{3, 4, 6, 3}, Block::Basic}); }},
    {"resnet50", "ResNet-50", [](Builder& net) { return resnet(net, {{3, 4, 6, 3}}); }},
    {"resnet101", "ResNet-101", [](Builder& net) { return resnet(net, {{3, 4, 23, 3}}); }},
    {"resnet152", "ResNet-152", [](Builder& net) { return resnet(net, {{3, 8, 36, 3}}); }},
    {"resnet50_v2", "ResNet-50 with pre-activation",
     [](Builder& net) { return resnet_v2(net, {3, 4, 6, 3}); }},
    {"resnext50", "ResNeXt-50, 32 groups of 4",
     [](Builder& net) { return resnet(net, {{3, 4, 6, 3}, Block::Bottleneck, 32}); }},
    {"resnext101", "ResNeXt-101, 32 groups of 4",
     [](Builder& net) { return resnet(net, {{3, 4, 23, 3}, Block::Bottleneck, 32}); }},
    {"resnext101_64x4d", "ResNeXt-101, 64 groups of 4",
     [](Builder& net) { return resnet(net, {{3, 4, 23, 3}, Block::Bottleneck, 64}); }},
    {"se_resnet152", "ResNet-152 with squeeze and excitation",
     [](Builder& net) { return resnet(net, {{3, 8, 36, 3}, Block::SqueezeExcite}); }},
    {"vgg16", "VGG-16", [](Builder& net) { return vgg(net, 3); }},
    {"vgg19", "VGG-19", [](Builder& net) { return vgg(net, 4); }},
    {"nin", "Network in Network", network_in_network},
    {"caffenet", "Caffe's AlexNet, 227 x 227 pixels", caffenet},
    {"squeezenet1_0", "SqueezeNet 1.0", [](Builder& net) { return squeezenet(net, 0); }},
    {"squeezenet1_1", "SqueezeNet 1.1", [](Builder& net) { return squeezenet(net, 1); }},
    {"inception", "GoogLeNet with batch normalisation", googlenet},
    {"inception_v3", "Inception v3, 299 x 299 pixels", inception_v3},
    {"xception", "Xception, 299 x 299 pixels", xception},
    {"mobilenet0_25", "MobileNet at width 0.25, 32 x 32 pixels", small_mobilenet},
    {"mobilenet_v2", "MobileNetV2", [](Builder& net) { return mobilenet_v2(net, 1); }},
    {"mobilenet_v2_0_75", "MobileNetV2 at width 0.75",
     [](Builder& net) { return mobilenet_v2(net, 0.75); }},
    {"superres", "Super-resolution, 224 to 672 pixels", super_resolution},
    {"a3c", "Actor and critic, 4 frames of 84 x 84 pixels", a3c},
    {"ssd", "SSD on VGG-16, 300 x 300 pixels", ssd},
    {"yolov3", "YOLOv3 on Darknet-53, 416 x 416 pixels", yolo_v3},
    {"fasterrcnn", "Faster R-CNN on ResNet-50 FPN, 800 x 800 pixels",
     [](Builder& net) { return rcnn(net, /*masks=*/false); }},
    {"maskrcnn", "Mask R-CNN on ResNet-50 FPN, 800 x 800 pixels",
     [](Builder& net) { return rcnn(net, /*masks=*/true); }},
    {"bert", "BERT-base: 12 layers of width 768, 128 tokens",
     [](Builder& net) { return bert(net, 12, 768); }},
    {"bert_large", "BERT-large: 24 layers of width 1024, 128 tokens",
     [](Builder& net) { return bert(net, 24, 1024); }},
    {"bert_small", "BERT-small: 4 layers of width 512, 128 tokens",
     [](Builder& net) { return bert(net, 4, 512); }},
    {"bert_tiny", "BERT-tiny: 2 layers of width 128, 128 tokens",
     [](Builder& net) { return bert(net, 2, 128); }},
    {"decoder", "Llama-like decoder: 8 layers of width 512, for --generate",
     [](Builder& net) { return decoder(net, 8, 512, 8192); }},
    {"decoder_tiny", "Llama-like decoder: 2 layers of width 128, for --generate",
     [](Builder& net) { return decoder(net, 2, 128, 512); }},
    {"rnn", "Language model: 2 LSTMs of width 200, 35 words",
     [](Builder& net) { return language_model(net, 200, 0); }},
    {"word_language_model", "Language model: 2 LSTMs of width 650, 35 words",
     [](Builder& net) { return language_model(net, 650, 0.5F); }},
    {"gnmt", "GNMT: 8 and 8 LSTMs of width 1024, 25 tokens", gnmt},
    {"drmm", "Relevance of 500 words to a query of 5", drmm},
    {"wavernn", "WaveRNN of width 896, generating 240 samples", wavernn},
    {"box_head", "A dense layer on the boxes that score well", box_head},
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
            Builder net;
            return entry.build(net);
        }
        names.emplace_back(entry.name);
    }
    reject("zoo:{} does not exist; did you mean zoo:{}? `opscope zoo` lists them", name,
           nearest(name, names));
}

}  // namespace opscope::engine
