// The models of text that are not transformers: language models, GNMT and DRMM.
#include <cmath>
#include <numeric>

#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

ValueId tokens(Builder& net, const std::string& name, const std::string& axis, int64_t usual) {
    return net.input(name, DType::I64, {{{}, "batch"}, {{}, axis, usual}});
}

// From (batch, steps, width) to (steps, batch, width), which an LSTM takes, or back.
Features swapped(Builder& net, const std::string& name, Features x) {
    return activated(net, "Transpose", name, x, {{"perm", Shape{1, 0, 2}}});
}

// With the steps first.
Features embedded(Builder& net, const std::string& name, ValueId ids, int64_t words,
                  int64_t width) {
    const ValueId table = net.weight(name + ".weight", {words, width}, 0, 1);
    return swapped(net, name, {net.add("Gather", name, {table, ids}), width});
}

// A dense layer along the last axis.
Features projected(Builder& net, const std::string& name, Features x, int64_t out,
                   bool bias = true) {
    const float deviation = 1 / std::sqrt(static_cast<float>(x.width));
    const ValueId y =
        net.add("MatMul", bias ? name + ".product" : name,
                {x.value, net.weight(name + ".weight", {x.width, out}, 0, deviation)});
    return {bias ? net.add("Add", name, {y, net.weight(name + ".bias", {out}, 0, 0.1F)}) : y, out};
}

Features lstm(Builder& net, const std::string& name, Features x, int64_t width,
              int64_t directions = 1) {
    const auto matrix = [&](const char* role, int64_t in, float gain) {
        return net.weight(fmt::format("{}.{}.weight", name, role), {directions, 4 * width, in}, 0,
                          gain / std::sqrt(static_cast<float>(in)));
    };
    // The gates shrink what passes them, which a gain on the input makes up for.
    ValueId y = net.add(
        "LSTM", name,
        {x.value, matrix("input", x.width, 2), matrix("hidden", width, 1),
         net.weight(name + ".bias", {directions, 8 * width}, 0, 0.1F)},
        {{{"hidden_size", width}, {"direction", directions == 1 ? "forward" : "bidirectional"}}});
    Formula f(net, name);
    y = directions == 1 ? f("Squeeze", {y, net.list({1})})
                        : f.reshape(f.transpose(y, {0, 2, 1, 3}), {0, 0, -1});
    return {y, directions * width};
}

// Bahdanau's attention: a hidden layer scores each pair of a query and a key.
Features attended(Builder& net, Features queries, Features memory) {
    Formula f(net, "attention");
    queries = swapped(net, "attention.queries", queries);
    memory = swapped(net, "attention.memory", memory);
    const ValueId query = projected(net, "attention.query", queries, memory.width).value;
    const ValueId key = projected(net, "attention.key", memory, memory.width, /*bias=*/false).value;
    const ValueId hidden = f("Tanh", {f("Add", {f.unsqueeze(query, 2), f.unsqueeze(key, 1)})});
    const ValueId scores =
        projected(net, "attention.score", {hidden, memory.width}, 1, /*bias=*/false).value;
    const ValueId shares = f("Softmax", {f("Squeeze", {scores, net.list({3})})});
    return swapped(net, "attention.context", {f("MatMul", {shares, memory.value}), memory.width});
}

}  // namespace

Graph language_model(Builder& net, int64_t width, float dropped) {
    constexpr int64_t kWords = 10'000;
    const auto thinned = [&](const std::string& name, Features x) {
        return dropped > 0 ? dropout(net, name, x, dropped) : x;
    };
    const ValueId ids = tokens(net, "input_ids", "sequence", 35);
    Features x = thinned("embedding", embedded(net, "embedding", ids, kWords, width));
    for (const char* name : {"lstm1", "lstm2"}) {
        x = thinned(name, lstm(net, name, x, width));
    }
    return net.finish({projected(net, "logits", swapped(net, "hidden", x), kWords).value});
}

Graph gnmt(Builder& net) {
    constexpr int64_t kPieces = 32'000;
    constexpr int64_t kWidth = 1024;
    constexpr int kLayers = 8;
    constexpr int kFirstResidual = 3;
    const ValueId source = tokens(net, "source_ids", "source", 25);
    const ValueId target = tokens(net, "target_ids", "target", 25);

    Features x = embedded(net, "encoder.embedding", source, kPieces, kWidth);
    for (int layer = 1; layer <= kLayers; ++layer) {
        const std::string name = fmt::format("encoder.lstm{}", layer);
        const Features y = lstm(net, name, x, kWidth, layer == 1 ? 2 : 1);
        x = layer >= kFirstResidual ? residual(net, name, y, x) : y;
    }
    const Features memory = x;

    // Only the lowest layer asks for attention, so that every layer can run over all steps at once.
    x = lstm(net, "decoder.lstm1", embedded(net, "decoder.embedding", target, kPieces, kWidth),
             kWidth);
    const Features context = attended(net, x, memory);
    for (int layer = 2; layer <= kLayers; ++layer) {
        const std::string name = fmt::format("decoder.lstm{}", layer);
        const ValueId both =
            net.add("Concat", name + ".concat", {x.value, context.value}, {{{"axis", int64_t{2}}}});
        const Features y = lstm(net, name, {both, 2 * kWidth}, kWidth);
        x = layer >= kFirstResidual ? residual(net, name, y, x) : y;
    }
    return net.finish({projected(net, "logits", swapped(net, "hidden", x), kPieces).value});
}

Graph drmm(Builder& net) {
    constexpr int64_t kWords = 30'000;
    constexpr int64_t kWidth = 300;
    constexpr int64_t kBins = 30;
    const ValueId query_ids = tokens(net, "query_ids", "query", 5);
    const ValueId document_ids = tokens(net, "document_ids", "document", 500);
    const ValueId table = net.weight("embedding.weight", {kWords, kWidth}, 0, 1);
    const ValueId query = net.add("Gather", "embedding.query", {table, query_ids});
    const ValueId document = net.add("Gather", "embedding.document", {table, document_ids});

    // For each term of the query, a histogram of its cosines. The last bin is for exact matches.
    Formula f(net, "histogram");
    const ValueId cosines =
        f("MatMul", {f.normalized(query, 2), f.transpose(f.normalized(document, 2), {0, 2, 1})});
    const ValueId half = net.number((kBins - 1) / 2.0F);
    ValueId bins = f("Floor", {f("Add", {f("Mul", {cosines, half}), half})});
    bins = f("Clip", {bins, net.number(0), net.number(kBins - 2)});
    const ValueId exact = f("Equal", {f.unsqueeze(query_ids, 2), f.unsqueeze(document_ids, 1)});
    bins = f("Where", {exact, net.number(kBins - 1), bins});
    std::vector<float> numbers(kBins);
    std::iota(numbers.begin(), numbers.end(), 0.0F);
    const ValueId hits =
        f("Equal", {f.unsqueeze(bins, 3), net.constant(Tensor::floats({kBins}, numbers))});
    const ValueId counts = f.sum(f.cast(hits, DType::F32), 2, /*keep=*/false);
    Features x{f("Log", {f("Add", {counts, net.number(1)})}), kBins};

    x = activated(net, "Tanh", "match1", projected(net, "match1", x, 5));
    x = activated(net, "Tanh", "match2", projected(net, "match2", x, 1));
    const Features gates = activated(net, "Softmax", "gate",
                                     projected(net, "gate", {query, kWidth}, 1, /*bias=*/false),
                                     {{"axis", int64_t{1}}});
    const ValueId weighted = net.add("Mul", "weighted", {x.value, gates.value});
    return net.finish(
        {net.add("ReduceSum", "score", {weighted, net.list({1})}, {{{"keepdims", int64_t{0}}}})});
}

}  // namespace opscope::engine
