#include "engine/cpu/choice.h"

#include <algorithm>

#include "engine/cpu/checks/verdicts.h"
#include "engine/cpu/convolutions/depthwise.h"
#include "engine/cpu/convolutions/depthwise_lines.h"
#include "engine/cpu/convolutions/winograd.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/products/dot_tiles.h"
#include "engine/cpu/products/integer_tiles.h"

namespace opscope::engine::own {
namespace {

using Methods = std::vector<Method>;

// What the choice knows of oneDNN on this processor.
struct LibraryTraits {
    bool saturates = false;  // as it does on x86 without VNNI
    bool has_amx = false;
    bool exists = false;
};

const LibraryTraits& onednn_traits() {
#ifdef OPSCOPE_WITH_ONEDNN
    static const LibraryTraits traits{integer_product_saturates(BackendKind::OneDnn, DType::U8),
                                      onednn::uses_amx(), true};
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

bool suits_winograd(const Convolution& problem) {
    const auto is_plain = [](const WindowAxis& axis) {
        return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const auto is_whole = [&](int64_t channels) {
        return channels / problem.groups >= 16 &&
               channels / problem.groups % simd::tile_shape().lanes == 0;
    };
    return problem.window.rank == 2 && is_plain(problem.window.axes[1]) &&
           is_plain(problem.window.axes[2]) && is_whole(problem.in_channels) &&
           is_whole(problem.out_channels);
}

// Those that the estimate puts near the best. Times are in multiplications, for each pair of
// channels.
Methods winograd_or_direct(const Convolution& problem) {
    constexpr int64_t kFetchingAWeight = 14;
    constexpr double kTransformingAValue = 8;
    constexpr double kNear = 1.35;
    const auto groups = static_cast<double>(problem.groups);
    const double overhead =
        1 + kTransformingAValue * groups / static_cast<double>(problem.in_channels) +
        kTransformingAValue * groups / static_cast<double>(problem.out_channels);
    const auto by_tiles = [&](int64_t side) {
        const int64_t tiles = std::max(winograd_tiles(problem, side), kFetchingAWeight);
        return overhead * static_cast<double>((side + 2) * (side + 2) * tiles);
    };
    const int64_t pixels = problem.batch * problem.window.output_pixels();
    // A small gain is not worth Winograd's memory and rounding.
    std::array times{std::pair{0.8 * 9 * static_cast<double>(std::max(pixels, kFetchingAWeight)),
                               Method::Direct},
                     std::pair{by_tiles(2), Method::Winograd2},
                     std::pair{by_tiles(4), Method::Winograd4}};
    std::ranges::sort(times);
    Methods near;
    for (const auto& [time, method] : times) {
        if (time <= kNear * times[0].first &&
            (method != Method::Direct || Patches::pads_little(problem.window))) {
            near.push_back(method);
        }
    }
    return near;
}

// The library is no candidate where an own kernel runs near the processor's peak, or in bands.
Methods f32_candidates(const Convolution& problem) {
    if (problem.is_depthwise() && Depthwise::covers(problem)) {
        return {Method::Depthwise};
    }
    if (DepthwiseLines::covers(problem)) {
        return {Method::Lines, Method::Library};
    }
    Methods methods;
    if (suits_winograd(problem)) {
        methods = winograd_or_direct(problem);
    } else if (fills_vectors(problem.out_channels / problem.groups) &&
               Patches::pads_little(problem.window)) {
        methods = {Method::Direct};
    }
    if (problem.groups > 1 || (methods == Methods{Method::Direct} && problem.window.taps() > 1)) {
        methods.push_back(Method::Library);
    }
    return methods;
}

Methods dots_or_library(const Convolution& problem, bool library_is_close) {
    if (suits_amx(problem)) {
        return {Method::Library, Method::Dots};
    }
    return library_is_close || onednn_traits().has_amx ? Methods{Method::Dots, Method::Library}
                                                       : Methods{Method::Dots};
}

Methods bf16_candidates(const Convolution& problem) {
    if (DepthwiseLines::covers(problem)) {
        return {Method::Lines, Method::Library};
    }
    const bool fits = fills_vectors(problem.out_channels / problem.groups) &&
                      DotTiles::covers(problem, DType::BF16);
    return fits ? dots_or_library(problem, problem.window.rank > 0) : Methods{};
}

Methods integer_candidates(const Convolution& problem, BackendKind backend, bool may_saturate) {
    if (!Patches::pads_little(problem.window)) {
        return {};
    }
    if (problem.is_depthwise()) {
        return DepthwiseLines::covers(problem) ? Methods{Method::Lines} : Methods{};
    }
    // The library would be called once for each group, on gathered patches.
    const bool narrow_groups = problem.groups > 1 && problem.out_channels / problem.groups <= 32;
    if (backend != BackendKind::OneDnn || narrow_groups) {
        return {Method::Dots};
    }
    if (!onednn_traits().saturates) {
        return simd::dot_shape().native_int8 ? dots_or_library(problem, false) : Methods{};
    }
    if (problem.groups == 1 && IntegerTiles::is_exact_for(problem.weights)) {
        return {Method::Pairs};
    }
    return may_saturate ? Methods{} : Methods{Method::Dots};
}

bool has_work(const Convolution& problem) {
    return problem.weights.exists() && problem.batch > 0 && problem.in_channels > 0 &&
           element_count(problem.window.list(&WindowAxis::input)) > 0;
}

// Without `with_library`, the library runs only if there is no other candidate.
Method choose(const Convolution& problem, DType operands, Methods candidates, bool with_library) {
    // The time of less work says little, and matters less.
    constexpr double kLeastProducts = 5e5;
    if (candidates.empty()) {
        return Method::Library;
    }
    if (candidates.size() > 1 && !(with_library && onednn_traits().exists)) {
        std::erase(candidates, Method::Library);
    }
    const auto outputs = problem.batch * problem.window.output_pixels() * problem.out_channels;
    const auto depth = problem.in_channels / problem.groups * problem.window.taps();
    if (candidates.size() == 1 ||
        static_cast<double>(outputs) * static_cast<double>(depth) < kLeastProducts) {
        return candidates[0];
    }
    const std::array<int64_t, 6> sizes{problem.batch,  problem.in_channels, problem.out_channels,
                                       problem.groups, code_of(operands),   thread_count()};
    const std::string key = fmt::format("{:x}", problem_hash(sizes, problem_hash(problem.window)));
    KernelChoices& choices = kernel_choices();
    if (const auto chosen = choices.chosen.find(key); chosen != choices.chosen.end()) {
        const auto found = std::ranges::find_if(
            candidates, [&](Method method) { return method_name(method) == chosen->second; });
        return found == candidates.end() ? candidates[0] : *found;
    }
    if (!choices.preparing.empty()) {
        OpenChoice& open = choices.open[key];
        open.candidates = std::ranges::max(open.candidates, candidates, {}, &Methods::size);
        open.sources.insert(choices.preparing.begin(), choices.preparing.end());
    }
    return candidates[0];
}

Method choose(const Convolution& problem, bool with_library) {
    if (!has_work(problem) || (problem.operands != DType::F32 && problem.operands != DType::BF16)) {
        return Method::Library;
    }
    return choose(
        problem, problem.operands,
        problem.operands == DType::F32 ? f32_candidates(problem) : bf16_candidates(problem),
        with_library);
}

bool is_layer(const Product& problem) {
    return !problem.a_transposed && element_count(problem.b_batch) == 1;
}

}  // namespace

std::string_view method_name(Method method) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"library", "direct", "winograd_2x2", "winograd_4x4",
                                         "depthwise", "lines", "dots", "pairs"});
    return kNames[static_cast<size_t>(method)];
}

KernelChoices& kernel_choices() {
    static KernelChoices choices;
    return choices;
}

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
    return is_layer(problem) ? method_for(as_convolution(problem)) : Method::Library;
}

Method method_for(const Convolution& problem) {
    return choose(problem, /*with_library=*/false);
}

Method method_for(const Product& problem, const Options& options) {
    return is_layer(problem) ? method_for(as_convolution(problem), options) : Method::Library;
}

Method method_for(const Convolution& problem, const Options& options) {
    return uses_own_kernels(options) ? choose(problem, options.kernels == Kernels::Auto)
                                     : Method::Library;
}

Method integer_method_for(const Convolution& problem, const Options& options, bool may_saturate) {
    if (!has_work(problem) || !uses_own_kernels(options)) {
        return Method::Library;
    }
    return choose(problem, DType::I8, integer_candidates(problem, options.backend, may_saturate),
                  options.kernels == Kernels::Auto);
}

bool fuses_attention(DType operands, BackendKind backend) {
    return operands == DType::F32 ||
           (operands == DType::BF16 && simd::dot_shape().has_bf16 &&
            backend_of(backend).has_type(operands) && !onednn_traits().has_amx);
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
