// Fourier transforms, and the windows and filter banks that go with them.
#include <algorithm>
#include <numbers>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/cpu/signal/fourier.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// The kernel takes f64 rows (..., samples, 1 or 2), and pads or cuts them to `length`.
struct Transform {
    int64_t length = 0;
    bool inverse = false;
    bool one_sided = false;
    int64_t samples = 0;
    int64_t parts = 0;

    [[nodiscard]] bool is_real() const { return one_sided && inverse; }
    [[nodiscard]] int64_t results() const {
        return one_sided && !inverse ? length / 2 + 1 : length;
    }

    void apply(const Fourier& fourier, const double* in, double* out,
               Fourier::Complex* values) const {
        const double sign = inverse ? -1 : 1;
        for (int64_t i = 0; i < length; ++i) {
            const bool mirrored = is_real() && i > length / 2;
            const int64_t from = mirrored ? length - i : i;
            const double imaginary = parts == 2 && from < samples ? in[2 * from + 1] * sign : 0;
            values[i] = {from < samples ? in[parts * from] : 0, mirrored ? -imaginary : imaginary};
        }
        fourier.forward(values);
        if (parts == 1) {  // These bins are real, and rounding must not flip their phase by 2 pi.
            values[0].imag(0);
            values[length % 2 == 0 ? length / 2 : 0].imag(0);
        }
        const double scale = inverse ? 1 / static_cast<double>(length) : 1;
        for (int64_t i = 0; i < results(); ++i) {
            *out++ = values[i].real() * scale;
            if (!is_real()) {
                *out++ = values[i].imag() * scale * sign;
            }
        }
    }
};

Transform transform_of(const Context& context) {
    const Shape& shape = context.in(0).shape;
    const Transform transform{
        context.attributes().get<int64_t>("length"), context.attributes().flag("inverse"),
        context.attributes().flag("onesided"), shape[shape.size() - 2], shape.back()};
    require(transform.length >= 1 && transform.length <= 1 << 26, "a length of {} is out of range",
            transform.length);
    require(transform.parts == 1 || transform.parts == 2, "the last axis must have size 1 or 2");
    return transform;
}

Types infer_transform(const Context& context) {
    const Transform transform = transform_of(context);
    Shape shape = context.in(0).shape;
    shape[shape.size() - 2] = transform.results();
    shape.back() = transform.is_real() ? 1 : 2;
    return {{DType::F64, shape}};
}

Kernel prepare_transform(const Context& context) {
    const Transform transform = transform_of(context);
    const Fourier fourier(transform.length);
    const int64_t rows = context.out().count(0, context.out().rank() - 2);
    const auto make = [&]<typename Index>(Index) {
        return [=, in_size = static_cast<Index>(context.in(0).count() / rows),
                out_size = static_cast<Index>(context.out().count() / rows)](const Buffers& io) {
            parallel_for(rows, 16 * fourier.room(), [&](Share share) {
                auto* values =
                    reinterpret_cast<Fourier::Complex*>(io.scratch) + share.slot * fourier.room();
                for (auto row = static_cast<Index>(share.begin); row < share.end; ++row) {
                    transform.apply(fourier, io.in<double>(0) + row * in_size,
                                    io.out<double>() + row * out_size, values);
                }
            });
        };
    };
    return indexed_kernel(context, "loop:fourier", make,
                          fourier.room() * sizeof(Fourier::Complex) * thread_count());
}

Cost transform_cost(const Context& context) {
    const auto length = static_cast<double>(transform_of(context).length);
    const auto rows = static_cast<double>(context.out().count(0, context.out().rank() - 2));
    return {5 * rows * length * std::log2(length), touched_bytes(context)};
}

Symbols expand_dft(const Expansion& node) {
    const Symbol& x = node.in(0);
    const int axis =
        node.has(2) ? x.axis(node.in(2).integer()) : node.axis(node.opset() < 20 ? 1 : -2);
    require(axis < x.rank() - 1,
            "the last axis holds the real and imaginary parts, and cannot be transformed");
    AttributeMap attributes = node.some("inverse onesided");
    const bool to_real = node.attributes().flag("inverse") && node.attributes().flag("onesided");
    const int64_t usual = to_real ? 2 * (x.size(axis) - 1) : x.size(axis);
    attributes["length"] = node.has(1) ? node.in(1).integer() : usual;
    return {x.move_axis(axis, -2)
                .cast(DType::F64)
                .map("Fourier", attributes)
                .cast(x.dtype())
                .move_axis(-2, axis)};
}

Symbols expand_stft(const Expansion& node) {
    const Symbol x = node.in(0).rank() == 2 ? node.in(0).unsqueeze(2) : node.in(0);
    x.expect_rank(3);
    const int64_t step = node.in(1).integer();
    const int64_t whole = node.has(2) ? node.in(2).count() : x.size(1);
    const int64_t length = node.has(3) ? node.in(3).integer() : whole;
    require(step >= 1 && length >= 1 && length <= x.size(1),
            "frames of {}, {} apart, do not fit a signal of {}", length, step, x.size(1));
    const Symbol starts =
        node.list(counting(0, (x.size(1) - length) / step + 1)) * node.integer(step);
    Symbol frames = x.gather(1, starts.unsqueeze(1) + node.list(counting(0, length)));
    if (node.has(2)) {
        frames = frames * node.in(2).unsqueeze(1);
    }
    return {frames.map("DFT", {{"onesided", node.attributes().integer("onesided", 1)}})};
}

Symbols cosine_window(const Expansion& node, double constant, double first, double second) {
    const int64_t size = node.in(0).integer();
    const auto period =
        static_cast<double>(node.attributes().flag("periodic", true) ? size : size - 1);
    std::vector<double> values;
    for (const int64_t i : counting(0, size)) {
        const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
        values.push_back(constant - first * std::cos(angle) + second * std::cos(2 * angle));
    }
    return {node.constant(Tensor::doubles({size}, values))
                .cast(node.dtype("output_datatype", DType::F32))};
}

// Triangles whose corners are the bins of frequencies that are evenly spaced in mels.
Symbols expand_mel(const Expansion& node) {
    const int64_t bands = node.in(0).integer();
    const int64_t length = node.in(1).integer();
    const auto mels = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
    const double low = mels(node.in(3).number());
    const double high = mels(node.in(4).number());
    require(length >= 0 && bands >= 0, "the sizes must not be negative");
    const Tensor weights({DType::F64, {length / 2 + 1, bands}});
    std::ranges::fill(weights.span<double>(), 0);
    Shape corners = counting(0, bands + 2);
    for (int64_t& corner : corners) {
        const double mel =
            low + (high - low) * static_cast<double>(corner) / static_cast<double>(bands + 2);
        const double hertz = 700 * (std::pow(10, mel / 2595) - 1);
        corner = convert<int64_t>(
            std::floor((static_cast<double>(length) + 1) * hertz / node.in(2).number()));
        require(corner >= 0 && corner <= length / 2,
                "the edges must lie between 0 and half the sample rate");
    }
    for (int64_t band = 0; band < bands; ++band) {
        const int64_t peak = corners[band + 1];
        for (int64_t bin = corners[band]; bin <= corners[band + 2]; ++bin) {
            const int64_t foot = corners[bin < peak ? band : band + 2];
            weights.data<double>()[bin * bands + band] =
                bin == peak ? 1
                            : static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
        }
    }
    return {node.constant(weights).cast(node.dtype("output_datatype", DType::F32))};
}

constexpr auto kSignalOperators = std::to_array<Operator>({
    composite("BlackmanWindow", 1, 1, "output_datatype periodic",
              [](const Expansion& node) { return cosine_window(node, 0.42, 0.5, 0.08); }),
    composite("DFT", 1, 3, "axis inverse onesided", expand_dft),
    Operator{"Fourier", 1, 1, "", infer_transform, prepare_transform, transform_cost}.hidden(),
    composite("HammingWindow", 1, 1, "alpha beta output_datatype periodic",
              [](const Expansion& node) {
                  return node.opset() < 29
                             ? cosine_window(node, 25.0 / 46, 21.0 / 46, 0)
                             : cosine_window(node, node.attributes().get("alpha", 0.54F),
                                             node.attributes().get("beta", 0.46F), 0);
              }),
    composite("HannWindow", 1, 1, "output_datatype periodic",
              [](const Expansion& node) { return cosine_window(node, 0.5, 0.5, 0); }),
    composite("MelWeightMatrix", 5, 5, "output_datatype", expand_mel),
    composite("STFT", 2, 4, "onesided", expand_stft, Takes::WideTypes),
});

}  // namespace

std::span<const Operator> signal_operators() {
    return kSignalOperators;
}

}  // namespace opscope::engine
