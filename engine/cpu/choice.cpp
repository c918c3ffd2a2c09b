#include "engine/cpu/choice.h"

#include "engine/cpu/convolutions/depthwise.h"
#include "engine/cpu/convolutions/depthwise_lines.h"
#include "engine/cpu/convolutions/winograd.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/products/dot_tiles.h"
#include "engine/cpu/products/integer_tiles.h"

namespace opscope::engine::own {
namespace {

// What the choice knows of oneDNN on this processor.
struct LibraryTraits {
    bool saturates = false;  // as it does on x86 without VNNI
    bool has_amx = false;
};

const LibraryTraits& onednn_traits() {
#ifdef OPSCOPE_WITH_ONEDNN
    static const LibraryTraits traits{integer_product_saturates(BackendKind::OneDnn, DType::U8),
                                      onednn::uses_amx()};
#else
    static const LibraryTraits traits;
#endif
    return traits;
}

// Otherwise most of each vector would be padding.
bool fills_vectors(int64_t columns) {
    return 2 * columns > simd::tile_shape().lanes;
}

// A matrix unit multiplies many times faster, once the sums are long enough to outweigh the rest.
bool suits_amx(const Convolution& problem) {
    constexpr int64_t kLeastDepth = 128;
    return problem.in_channels / problem.groups * problem.window.taps() >= kLeastDepth &&
           problem.out_channels / problem.groups >= 32 && onednn_traits().has_amx;
}

// The first of these that accepts a problem gets it.
struct Candidate {
    Method method;
    bool (*accepts)(const Convolution&);
};

constexpr auto kDepthwiseF32 = std::to_array<Candidate>({
    {Method::Depthwise, Depthwise::covers},
    {Method::Lines, DepthwiseLines::covers},
});

constexpr auto kOtherF32 = std::to_array<Candidate>({
    {Method::Winograd, [](const Convolution& problem) { return winograd_side(problem) != 0; }},
    {Method::Direct,
     [](const Convolution& problem) {
         return fills_vectors(problem.out_channels / problem.groups) &&
                Patches::pads_little(problem.window);
     }},
});

constexpr auto kDepthwiseBf16 = std::to_array<Candidate>({{Method::Lines, DepthwiseLines::covers}});

constexpr auto kOtherBf16 = std::to_array<Candidate>({
    {Method::Library, suits_amx},
    {Method::Dots,
     [](const Convolution& problem) {
         return fills_vectors(problem.out_channels / problem.groups) &&
                DotTiles::covers(problem, DType::BF16);
     }},
});

std::span<const Candidate> candidates_for(const Convolution& problem) {
    using List = std::span<const Candidate>;
    switch (problem.operands) {
        case DType::F32: return problem.is_depthwise() ? List(kDepthwiseF32) : List(kOtherF32);
        case DType::BF16: return problem.is_depthwise() ? List(kDepthwiseBf16) : List(kOtherBf16);
        default: return {};
    }
}

bool has_work(const Convolution& problem) {
    return problem.weights.exists() && problem.batch > 0 && problem.in_channels > 0 &&
           element_count(problem.window.list(&WindowAxis::input)) > 0;
}

}  // namespace

Convolution as_convolution(const Product& problem) {
    return {.batch = element_count(problem.a_batch) * problem.rows,
            .in_channels = problem.depth,
            .out_channels = problem.columns,
            .weights = problem.weights,
            .epilogue = problem.epilogue,
            .operands = problem.operands,
            .derived = problem.derived};
}

Method method_for(const Product& problem) {
    const bool is_layer = !problem.a_transposed && element_count(problem.b_batch) == 1;
    return is_layer ? method_for(as_convolution(problem)) : Method::Library;
}

Method method_for(const Convolution& problem) {
    for (const auto& [method, accepts] : candidates_for(problem)) {
        if (has_work(problem) && accepts(problem)) {
            return method;
        }
    }
    return Method::Library;
}

Method integer_method_for(const Convolution& problem, BackendKind backend, bool may_saturate) {
    if (!has_work(problem) || !Patches::pads_little(problem.window)) {
        return Method::Library;
    }
    if (problem.is_depthwise()) {
        return DepthwiseLines::covers(problem) ? Method::Lines : Method::Library;
    }
    // The library would be called once for each group, on gathered patches.
    const bool narrow_groups = problem.groups > 1 && problem.out_channels / problem.groups <= 32;
    if (backend != BackendKind::OneDnn || narrow_groups) {
        return Method::Dots;
    }
    if (!onednn_traits().saturates) {
        return simd::dot_shape().native_int8 && !suits_amx(problem) ? Method::Dots
                                                                    : Method::Library;
    }
    if (problem.groups == 1 && IntegerTiles::is_exact_for(problem.weights)) {
        return Method::Pairs;
    }
    return may_saturate ? Method::Library : Method::Dots;
}

bool fuses_attention(DType operands, BackendKind backend) {
    return operands == DType::F32 ||
           (operands == DType::BF16 && simd::dot_shape().has_bf16 &&
            backend_of(backend).has_type(operands) && !onednn_traits().has_amx);
}

int64_t winograd_side(const Convolution& problem) {
    const auto is_plain = [](const WindowAxis& axis) {
        return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const int64_t lanes = simd::tile_shape().lanes;
    if (problem.window.rank != 2 || !is_plain(problem.window.axes[1]) ||
        !is_plain(problem.window.axes[2]) || problem.groups != 1 ||
        std::min(problem.in_channels, problem.out_channels) < 16 ||
        problem.in_channels % lanes != 0 || problem.out_channels % lanes != 0) {
        return 0;
    }
    // Times are in multiplications, for each pair of channels.
    constexpr int64_t kFetchingAWeight = 14;
    constexpr double kTransformingAValue = 8;
    const double overhead = 1 + kTransformingAValue / static_cast<double>(problem.in_channels) +
                            kTransformingAValue / static_cast<double>(problem.out_channels);
    const int64_t pixels = problem.batch * problem.window.output_pixels();
    // A small gain is not worth the memory and the rounding.
    double least = 0.8 * 9 * static_cast<double>(std::max(pixels, kFetchingAWeight));
    int64_t best = 0;
    for (const int64_t side : {2, 4}) {
        const int64_t tiles = std::max(winograd_tiles(problem, side), kFetchingAWeight);
        const double time = overhead * static_cast<double>((side + 2) * (side + 2) * tiles);
        if (time < least) {
            least = time;
            best = side;
        }
    }
    return best;
}

bool gains_from_bands(const Chain& chain) {
    // Threads compute a row or two of each other's, so each needs several of its own.
    constexpr int64_t kLeastRowsForAThread = 6;
    const Convolution& middle = chain.middle;
    const auto& [planes, rows, columns] = middle.window.axes;
    const int64_t pixels = chain.head ? rows.input * columns.input : rows.output * columns.output;
    const int64_t between = pixels * middle.in_channels * int64_t{sizeof(float)};
    return (chain.head || chain.tail) && middle.window.rank == 2 && rows.kernel <= 3 &&
           columns.kernel <= 3 && rows.dilation == 1 && columns.dilation == 1 &&
           middle.batch * rows.output >= kLeastRowsForAThread * thread_count() &&
           middle.batch * between > kBandBytes;
}

}  // namespace opscope::engine::own
