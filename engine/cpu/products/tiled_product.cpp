#include "engine/cpu/products/tiled_product.h"

#include <algorithm>

namespace opscope::engine::own {
namespace {

// A block of data of these sizes stays in the second cache while every panel passes over it.
constexpr int64_t kBlockRows = 22 * simd::kTileRows;
constexpr int64_t kPassDepth = 768;

WeightView filters_of(const Convolution& problem) {
    const int64_t taps = problem.window.taps();
    const int64_t channels = problem.in_channels / problem.groups;
    return {problem.weights.data<float>(), taps, channels, taps, taps * channels};
}

}  // namespace

TiledProduct::TiledProduct(int64_t rows, int64_t groups, int64_t columns, int64_t stride,
                           const WeightView& view, const Tensor& weights, const Epilogue& epilogue,
                           DerivedConstants* derived)
    : shape_(simd::tile_shape()),
      groups_(groups),
      columns_(columns),
      channels_(view.channels),
      panels_(parts_of(columns, shape_.panel)),
      depth_(view.taps * view.channels),
      out_stride_(stride),
      grid_(rows, depth_, groups * panels_, std::min(columns, shape_.panel)),
      epilogue_(epilogue, groups * columns),
      passes_(passes_over(simd::kOneRun, depth_, kPassDepth)),
      packed_(shared_form(
          derived,
          fmt::format("panels {} {} {} {}", shape_.panel, groups, columns, view.column_stride),
          weights, [&] { return pack(view); })) {}

TiledProduct::TiledProduct(const Product& problem)
    : TiledProduct(element_count(problem.a_batch) * problem.rows, 1, problem.columns,
                   problem.columns,
                   {.data = problem.weights.data<float>(),
                    .channels = problem.depth,
                    .channel_stride = problem.b_transposed ? 1 : problem.columns,
                    .column_stride = problem.b_transposed ? problem.depth : 1},
                   problem.weights, problem.epilogue, problem.derived) {}

TiledProduct::TiledProduct(const Convolution& problem, int64_t stride)
    : TiledProduct(problem.batch * problem.window.output_pixels(), problem.groups,
                   problem.out_channels / problem.groups, stride, filters_of(problem),
                   problem.weights, problem.epilogue, problem.derived) {
    if (problem.groups > 1 || !problem.window.is_pointwise()) {
        patches_.emplace(problem, sizeof(float));
        passes_ = passes_over(patches_->runs(), patches_->run_length(), kPassDepth);
    }
}

TiledProduct::Panel TiledProduct::panel(int64_t number) const {
    const int64_t group = number / panels_;
    const int64_t first = number % panels_ * shape_.panel;
    const int64_t count = std::min(shape_.panel, columns_ - first);
    const int64_t column = group * columns_ + first;
    return {group,
            {column, column + count},
            round_up(count, shape_.lanes),
            (group * round_up(columns_, shape_.lanes) + first) * depth_};
}

Tensor TiledProduct::pack(const WeightView& view) const {
    Tensor packed({DType::F32, {groups_, round_up(columns_, shape_.lanes), depth_}});
    parallel_for(groups_ * panels_, depth_ * shape_.panel, [&](Share share) {
        for (int64_t number = share.begin; number < share.end; ++number) {
            const Panel own = panel(number);
            pack_panel(view, own.columns, own.width, packed.data<float>() + own.offset);
        }
    });
    return packed;
}

const float* TiledProduct::source(const Buffers& io) const {
    return reinterpret_cast<const float*>(patches_ ? patches_->source(io.in(kData), io.scratch)
                                                   : io.in(kData));
}

void TiledProduct::operator()(const Buffers& io) const {
    const float* data = source(io);
    grid_.run([&](Interval rows, Interval panels, int /*slot*/) {
        multiply(io, data_from(data, rows.begin), rows, panels,
                 io.out<float>() + rows.begin * out_stride_);
    });
}

void TiledProduct::multiply(const Buffers& io, const float* data, Interval rows, Interval panels,
                            float* out) const {
    const int64_t blocks = parts_of(rows.size(), kBlockRows);
    for (int64_t i = 0; i < blocks; ++i) {
        const Interval block = rows.part(i, blocks);
        const int64_t skipped = block.begin - rows.begin;
        multiply_block(io, data_from(data, skipped), block, panels, out + skipped * out_stride_);
    }
}

void TiledProduct::multiply_block(const Buffers& io, const float* data, Interval rows,
                                  Interval panels, float* out) const {
    const auto weights_of = [&](const Panel& own, const Pass& pass) {
        return std::span(packed_.data<float>() + own.offset + pass.first * own.width,
                         pass.depth() * own.width);
    };
    std::array<int64_t, kBlockRows> starts;  // NOLINT(*-member-init): filled where it is used
    simd::Strip strip{.rows = rows.size(), .stride = depth_, .out_stride = out_stride_};
    if (patches_) {
        patches_->list_starts(rows, starts.data());
        strip.starts = starts.data();
    }
    const Panel first = panel(panels.begin);
    Panel next = first;
    for (size_t i = 0; i < passes_.size(); ++i) {
        const Pass& pass = passes_[i];
        const bool finishes = i + 1 == passes_.size();
        strip.runs = pass.runs;
        strip.length = pass.length;
        strip.adds = i > 0;
        for (int64_t number = panels.begin; number < panels.end; ++number) {
            const bool last = number + 1 == panels.end;
            const Panel own = std::exchange(next, last ? first : panel(number + 1));
            strip.data = data + own.group * channels_;
            strip.panel = weights_of(own, pass).data();
            strip.ahead = weights_of(next, last ? passes_[(i + 1) % passes_.size()] : pass);
            strip.columns = own.columns.size();
            strip.out = out + own.columns.begin;
            strip.finish =
                finishes ? epilogue_.at(io, rows.begin, own.columns.begin) : simd::Finish{};
            simd::multiply_strip(strip);
        }
    }
    const Interval columns{first.columns.begin, panel(panels.end - 1).columns.end};
    epilogue_.activate(out + columns.begin, rows.size(), columns.size(), out_stride_);
    epilogue_.gate(io, rows, columns);
}

}  // namespace opscope::engine::own
