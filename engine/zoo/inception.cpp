// GoogLeNet and Inception v3, without the classifiers that only help in training.
#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

using Filters = std::vector<Filter>;

Filter across(int64_t out, int64_t size) {
    return {.out = out, .columns = size};
}

Filter down(int64_t out, int64_t size) {
    return {.out = out, .size = size, .columns = 1};
}

Filter halving(int64_t out) {
    return {out, 3, 2, 0};
}

// One filter after another, as NAME.0, NAME.1 and so on.
Features chain(Builder& net, const std::string& name, Features x, const Filters& filters) {
    for (size_t i = 0; i < filters.size(); ++i) {
        Filter filter = filters[i];
        filter.epsilon = 0.001F;
        x = conv_norm_relu(net, fmt::format("{}.{}", name, i), x, filter);
    }
    return x;
}

// Branches that all read the same image, and are joined in the end.
class Module {
public:
    Module(Builder& net, std::string name, Features x)
        : net_(&net), name_(std::move(name)), x_(x) {}

    Module& branch(const Filters& filters) { return take(chain(*net_, next_name(), x_, filters)); }

    // A branch that ends in a row filter and a column filter side by side.
    Module& forked(const Filters& filters) {
        const std::string name = next_name();
        const Features y = chain(*net_, name, x_, filters);
        take(chain(*net_, name + ".across", y, {across(y.width, 3)}));
        return take(chain(*net_, name + ".down", y, {down(y.width, 3)}));
    }

    Module& maximum(Pool pool, const Filters& filters = {}) {
        const std::string name = next_name();
        return take(chain(*net_, name, max_pool(*net_, name + ".pool", x_, pool), filters));
    }

    Module& average(int64_t out) {
        const std::string name = next_name();
        const Features y = activated(*net_, "AveragePool", name, x_,
                                     {{"kernel_shape", Shape(2, 3)},
                                      {"pads", Shape(4, 1)},
                                      {"count_include_pad", int64_t{1}}});
        return take(chain(*net_, name, y, {Filter{out}}));
    }

    Features join() { return joined(*net_, name_, parts_); }

private:
    [[nodiscard]] std::string next_name() const {
        return fmt::format("{}.branch{}", name_, parts_.size() + 1);
    }

    Module& take(Features part) {
        parts_.push_back(part);
        return *this;
    }

    Builder* net_;
    std::string name_;
    Features x_;
    std::vector<Features> parts_;
};

}  // namespace

Graph googlenet(Builder& net) {
    constexpr Pool kPool{.ceil = true};
    Features x = chain(net, "conv1", images(net, 224), {{64, 7, 2}});
    x = chain(net, "conv2", max_pool(net, "pool1", x, kPool), {Filter{64}, {192, 3}});
    const auto add_module = [&](const std::string& name, std::array<int64_t, 6> widths) {
        // A maximum of nine is larger than its inputs, which the small gain makes up for.
        x = Module(net, "inception" + name, x)
                .branch({Filter{widths[0]}})
                .branch({{widths[1]}, {widths[2], 3}})
                .branch({{widths[3]}, {widths[4], 3}})
                .maximum({3, 1, 1}, {{.out = widths[5], .gain = kLinearGain}})
                .join();
    };
    x = max_pool(net, "pool2", x, kPool);
    add_module("3a", {64, 96, 128, 16, 32, 32});
    add_module("3b", {128, 128, 192, 32, 96, 64});
    x = max_pool(net, "pool3", x, kPool);
    add_module("4a", {192, 96, 208, 16, 48, 64});
    add_module("4b", {160, 112, 224, 24, 64, 64});
    add_module("4c", {128, 128, 256, 24, 64, 64});
    add_module("4d", {112, 144, 288, 32, 64, 64});
    add_module("4e", {256, 160, 320, 32, 128, 128});
    x = max_pool(net, "pool4", x, {2});
    add_module("5a", {256, 160, 320, 32, 128, 128});
    add_module("5b", {384, 192, 384, 48, 128, 128});
    return classify(net, x, kImageNetClasses, 0.2F);
}

Graph inception_v3(Builder& net) {
    Features x = chain(net, "conv1", images(net, 299), {halving(32), {32, 3, 1, 0}, {64, 3}});
    x = chain(net, "conv2", max_pool(net, "pool1", x, {}), {{80}, {192, 3, 1, 0}});
    x = max_pool(net, "pool2", x, {});
    for (const auto& [name, pooled] :
         {std::pair{"mixed5b", 32}, {"mixed5c", 64}, {"mixed5d", 64}}) {
        x = Module(net, name, x)
                .branch({Filter{64}})
                .branch({{48}, {64, 5}})
                .branch({{64}, {96, 3}, {96, 3}})
                .average(pooled)
                .join();
    }
    x = Module(net, "mixed6a", x)
            .branch({halving(384)})
            .branch({{64}, {96, 3}, halving(96)})
            .maximum({})
            .join();
    for (const auto& [name, inner] :
         {std::pair{"mixed6b", 128}, {"mixed6c", 160}, {"mixed6d", 160}, {"mixed6e", 192}}) {
        x = Module(net, name, x)
                .branch({Filter{192}})
                .branch({{inner}, across(inner, 7), down(192, 7)})
                .branch({{inner}, down(inner, 7), across(inner, 7), down(inner, 7), across(192, 7)})
                .average(192)
                .join();
    }
    x = Module(net, "mixed7a", x)
            .branch({{192}, halving(320)})
            .branch({{192}, across(192, 7), down(192, 7), halving(192)})
            .maximum({})
            .join();
    for (const char* name : {"mixed7b", "mixed7c"}) {
        x = Module(net, name, x)
                .branch({Filter{320}})
                .forked({Filter{384}})
                .forked({{448}, {384, 3}})
                .average(192)
                .join();
    }
    return classify(net, x, kImageNetClasses, 0.5F);
}

}  // namespace opscope::engine
