#include "engine/formats/mxnet/input_shapes.h"

#include <algorithm>
#include <set>

namespace opscope::engine::mxnet {
namespace {

// The sides of the images that well-known networks take, from the most usual one on.
constexpr std::array kUsualSides{224, 227, 299, 112, 128, 96, 64, 48, 32, 28, 24, 12};

using Chain = std::vector<const FileNode*>;

bool is_convolution(const FileNode& node) {
    return node.op == "Convolution" || node.op == "_sg_mkldnn_conv" ||
           node.op == "_contrib_quantized_conv";
}

bool is_pooling(const FileNode& node) {
    return node.op == "Pooling" || node.op == "_contrib_quantized_pooling";
}

bool keeps_shape(const FileNode& node) {
    static const std::set<std::string> ops{
        "Activation",   "BatchNorm",     "Cast",          "Dropout",
        "LRN",          "LeakyReLU",     "_copy",         "_plus",
        "_npi_add",     "broadcast_div", "broadcast_mul", "clip",
        "elemwise_add", "relu",          "broadcast_sub", "_contrib_quantize_v2"};
    return ops.contains(node.op) || node.op.ends_with("_scalar");
}

// Empty where neither the weights nor an annotation tell. A size of 0 is unknown.
Shape weight_shape(const SymbolFile& file, const Weights& weights, const FileNode& node) {
    if (node.inputs.size() < 2 || !file.nodes[node.inputs[1].node].is_variable()) {
        return {};
    }
    const FileNode& variable = file.nodes[node.inputs[1].node];
    const auto found = weights.find(variable.name);
    return found != weights.end() ? found->second.shape() : variable.settings().tuple("__shape__");
}

// The height after a convolution or a pooling, or 0 if the window does not fit.
int64_t side_after(const FileNode& node, int64_t side) {
    const Settings settings = node.settings();
    if (settings.flag("global_pool")) {
        return 1;
    }
    const auto first = [&](const char* name, int64_t least) {
        const Shape values = settings.tuple(name);
        return values.empty() ? least : std::clamp<int64_t>(values[0], least, 1 << 16);
    };
    const int64_t room = side + 2 * first("pad", 0) - (first("kernel", 1) - 1) * first("dilate", 1);
    const int64_t stride = first("stride", 1);
    const bool full = node.attributes.text("pooling_convention", "") == "full";
    return room < 1 ? 0 : (room - 1 + (full ? stride - 1 : 0)) / stride + 1;
}

// Whether images of this side pass every window, and fill the weights of the dense layers.
bool fits(const SymbolFile& file, const Weights& weights, size_t input, int64_t side) {
    struct Image {
        int64_t side = 0;  // both are 0 where they are not known
        int64_t channels = 0;
    };
    std::vector<Image> images(file.nodes.size());
    images[input].side = side;
    for (size_t i = input + 1; i < images.size(); ++i) {
        const FileNode& node = file.nodes[i];
        const Image in = node.inputs.empty() ? Image{} : images[node.inputs[0].node];
        if (in.side == 0) {
            continue;
        }
        if (is_convolution(node) || is_pooling(node)) {
            images[i] = {std::min<int64_t>(side_after(node, in.side), 1 << 15),
                         node.settings().integer("num_filter", in.channels)};
            if (images[i].side == 0) {
                return false;
            }
        } else if (node.op == "FullyConnected" && in.channels != 0) {
            const Shape matrix = weight_shape(file, weights, node);
            if (matrix.size() == 2 && matrix[1] > 0 &&
                matrix[1] != in.channels * in.side * in.side) {
                return false;
            }
        } else if (keeps_shape(node) || node.op == "Flatten") {
            images[i] = in;
        } else if (node.op == "Concat") {
            images[i].side = in.side;
        }
    }
    return true;
}

// `chain` leads from the input to an output.
std::optional<Dimensions> image_shape(const SymbolFile& file, const Weights& weights, size_t input,
                                      const Chain& chain) {
    const auto first =
        std::ranges::find_if(chain, [](const FileNode* node) { return !keeps_shape(*node); });
    if (first == chain.end() || !is_convolution(**first) ||
        (*first)->settings().tuple("kernel").size() != 2 ||
        (*first)->attributes.text("layout", "NCHW") != "NCHW") {
        return std::nullopt;
    }
    Dimensions shape{{.name = "batch"}, {.name = "channels", .usual = 3}, {}, {}};
    const Shape filters = weight_shape(file, weights, **first);
    if (filters.size() == 4 && filters[1] > 0 && std::in_range<int32_t>(filters[1])) {
        shape[1].usual = filters[1] * (*first)->settings().positive("num_group", 1);
    }
    const auto* side = std::ranges::find_if(
        kUsualSides, [&](int candidate) { return fits(file, weights, input, candidate); });
    if (side == kUsualSides.end()) {
        return std::nullopt;
    }
    // Where no dense layer ties the side down, a larger one fits too.
    shape[2] = shape[3] = {.usual = *side, .guessed = fits(file, weights, input, 2 * *side)};
    return shape;
}

void add_side_inputs(const SymbolFile& file, const FileNode& node,
                     std::map<size_t, Dimensions>& shapes) {
    const Settings settings = node.settings();
    for (size_t i = 2; i < node.inputs.size(); ++i) {
        if (!file.nodes[node.inputs[i].node].is_variable()) {
            continue;
        }
        if (node.op == "RNN") {
            const int64_t directions = settings.flag("bidirectional") ? 2 : 1;
            shapes[node.inputs[i].node] = {{settings.positive("num_layers") * directions},
                                           {.name = "batch", .usual = 1},
                                           {settings.positive("state_size")}};
        } else if (node.op == "_contrib_Proposal") {
            shapes[node.inputs[i].node] = {{.name = "batch"}, {3}};
        }
    }
}

// MXNet takes an input of any shape, whatever its annotation says.
std::optional<Dimensions> annotated_shape(const FileNode& variable) {
    const Shape sizes = variable.settings().tuple("__shape__");
    if (sizes.empty() ||
        std::any_of(sizes.begin() + 1, sizes.end(), [](int64_t size) { return size <= 0; })) {
        return std::nullopt;
    }
    Dimensions shape;
    for (const int64_t size : sizes) {
        shape.push_back({.usual = std::max<int64_t>(size, 1)});
    }
    return shape;
}

}  // namespace

std::map<size_t, Dimensions> input_shapes(const SymbolFile& file, const Weights& weights) {
    std::map<size_t, Dimensions> shapes;
    Chain chain;
    size_t source = file.heads[0].node;
    for (; !file.nodes[source].inputs.empty(); source = file.nodes[source].inputs[0].node) {
        chain.push_back(&file.nodes[source]);
    }
    std::ranges::reverse(chain);
    try {
        if (const auto shape = image_shape(file, weights, source, chain)) {
            shapes[source] = *shape;
        }
    } catch (const InputError&) {
        shapes.clear();  // no guess: the node's own operator says what is wrong with it
    }
    for (size_t i = 0; i < file.nodes.size(); ++i) {
        const FileNode& node = file.nodes[i];
        try {
            if (!node.is_variable()) {
                add_side_inputs(file, node, shapes);
            } else if (const auto shape = annotated_shape(node)) {
                shapes[i] = *shape;
            }
        } catch (const InputError& error) {
            reject("{}: {}", node.label(), error.what());
        }
    }
    return shapes;
}

}  // namespace opscope::engine::mxnet
