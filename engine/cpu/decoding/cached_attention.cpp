#include "engine/cpu/decoding/cached_attention.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/products/blocks.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine::own {
namespace {

constexpr int64_t kQueryRowsAtOnce = 4 * simd::kTileRows;

// The keys of one head lie in panels of neighbouring positions, and its values in panels of
// neighbouring columns.
class CacheLayout {
public:
    CacheLayout(int64_t capacity, int64_t width)
        : tiles_(simd::tile_shape()),
          rows_(round_up(capacity, tiles_.panel)),
          width_(width),
          padded_(round_up(width, tiles_.lanes)) {}

    [[nodiscard]] int64_t panel() const { return tiles_.panel; }
    [[nodiscard]] int64_t rows() const { return rows_; }
    [[nodiscard]] int64_t padded_width() const { return padded_; }

    /// `head` counts through the batch.
    [[nodiscard]] float* head_in(const Buffers& io, size_t input, int64_t head) const {
        // NOLINTNEXTLINE(*-const-cast): a cache is a state, which its reader also writes
        return const_cast<float*>(io.in<float>(input)) + head * rows_ * padded_;
    }

    void put_key(const float* key, int64_t position, float* head) const {
        float* to = head + position / panel() * panel() * width_ + position % panel();
        for (int64_t i = 0; i < width_; ++i) {
            to[i * tiles_.panel] = key[i];
        }
    }

    void put_value(const float* value, int64_t position, float* head) const {
        for (int64_t first = 0; first < width_; first += panel()) {
            std::copy_n(value + first, std::min(panel(), width_ - first),
                        head + first * rows_ + position * std::min(panel(), padded_ - first));
        }
    }

private:
    simd::TileShape tiles_;
    int64_t rows_;
    int64_t width_;
    int64_t padded_;
};

class CachedHeads {
public:
    explicit CachedHeads(const CachedAttention& problem)
        : p_(problem),
          keys_(problem.capacity, problem.depth),
          values_(problem.capacity, problem.width),
          sharing_(problem.heads / problem.groups),
          query_parts_(
              parts_of(problem.queries, std::max<int64_t>(kQueryRowsAtOnce / sharing_, 1))),
          head_parts_(std::clamp<int64_t>(
              thread_count() / (problem.batch * problem.groups * query_parts_), 1, sharing_)),
          tasks_(problem.batch * problem.groups * query_parts_ * head_parts_),
          threads_(std::min<int64_t>(tasks_, thread_count())),
          most_rows_(parts_of(problem.queries, query_parts_) * parts_of(sharing_, head_parts_)),
          score_stride_(keys_.rows() + 16),
          slot_floats_(round_up(
              most_rows_ * (score_stride_ + values_.padded_width() + problem.depth), 16)) {}

    [[nodiscard]] size_t scratch_bytes() const { return threads_ * slot_floats_ * sizeof(float); }

    void operator()(const Buffers& io) const {
        const int64_t past = p_.appends ? *io.in<int64_t>(kPastLength) : p_.capacity - p_.queries;
        require(!p_.appends || (past >= 0 && past + p_.queries <= p_.capacity),
                "its cache holds {} tokens, and cannot take {} after {}", p_.capacity, p_.queries,
                past);
        // Where one task has all of a cache's readers, it writes the cache too.
        const bool alone = query_parts_ * head_parts_ == 1;
        const auto each = [&](int64_t count, int64_t cost, const auto& work) {
            parallel_for(threads_, cost, [&](Share share) {
                float* scratch = reinterpret_cast<float*>(io.scratch) + share.slot * slot_floats_;
                // By turns, since a causal query costs more than the one before it.
                for (int64_t turn = share.begin; turn < share.end; ++turn) {
                    for (int64_t number = turn; number < count; number += threads_) {
                        work(number, scratch);
                    }
                }
            });
        };
        if (p_.appends && !alone) {
            each(p_.batch * p_.groups, p_.batch * p_.groups * p_.queries * p_.depth,
                 [&](int64_t cache, float* scratch) { append(io, cache, past, scratch); });
        }
        each(
            tasks_, p_.batch * p_.heads * p_.queries * (past + p_.queries) * p_.depth / threads_,
            [&](int64_t task, float* scratch) {
                const int64_t cache = task / (query_parts_ * head_parts_);
                if (p_.appends && alone) {
                    append(io, cache, past, scratch);
                }
                attend(
                    {&io, cache, past, Interval{0, sharing_}.part(task % head_parts_, head_parts_),
                     Interval{0, p_.queries}.part(task / head_parts_ % query_parts_, query_parts_)},
                    scratch);
            });
    }

private:
    // Some queries of some of the heads that share one cache.
    struct Task {
        const Buffers* io = nullptr;
        int64_t cache = 0;  // counted through the batch
        int64_t past = 0;
        Interval heads;
        Interval queries;
    };

    void turn(const Buffers& io, const float* from, int64_t position, float* to) const {
        const int64_t pairs = p_.pairs;
        std::copy(from + 2 * pairs, from + p_.depth, to + 2 * pairs);
        if (pairs == 0) {
            return;
        }
        const float* cosines = io.in<float>(kCosines) + position * pairs;
        const float* sines = io.in<float>(kSines) + position * pairs;
        const auto turn_pairs = [&](auto step, int64_t gap) {
            for (int64_t i = 0; i < pairs; ++i) {
                const float a = from[i * step];
                const float b = from[i * step + gap];
                to[i * step] = a * cosines[i] - b * sines[i];
                to[i * step + gap] = a * sines[i] + b * cosines[i];
            }
        };
        p_.interleaved ? turn_pairs(std::integral_constant<int64_t, 2>(), 1)
                       : turn_pairs(std::integral_constant<int64_t, 1>(), pairs);
    }

    void append(const Buffers& io, int64_t cache, int64_t past, float* key) const {
        const int64_t item = cache / p_.groups;
        const int64_t group = cache % p_.groups;
        const auto* keys = io.in<float>(p_.packed ? kNewQueries : kNewKeys);
        const auto* values = io.in<float>(p_.packed ? kNewQueries : kNewValues);
        for (int64_t row = 0; row < p_.queries; ++row) {
            turn(io, keys + p_.key_rows.at(item, group, row), past + row, key);
            keys_.put_key(key, past + row, keys_.head_in(io, kKeyCache, cache));
            values_.put_value(values + p_.value_rows.at(item, group, row), past + row,
                              values_.head_in(io, kValueCache, cache));
        }
    }

    [[nodiscard]] Interval visible(int64_t past, int64_t query) const {
        return {p_.window > 0 ? std::max<int64_t>(past + query + 1 - p_.window, 0) : 0,
                past + (p_.causal ? query + 1 : p_.queries)};
    }

    // Calls `visit(row, item, head, query)`.
    template <typename Visit>
    void for_each_row(const Task& task, const Visit& visit) const {
        int64_t row = 0;
        for (int64_t query = task.queries.begin; query < task.queries.end; ++query) {
            for (int64_t head = task.heads.begin; head < task.heads.end; ++head) {
                visit(row++, task.cache / p_.groups, task.cache % p_.groups * sharing_ + head,
                      query);
            }
        }
    }

    // From one row's scores to its shares of the `span` of keys that the task multiplies.
    void weigh(float* scores, Interval own, Interval span, const float* bias,
               const float* sink) const {
        float* seen = scores + own.begin;
        if (p_.softcap > 0) {
            simd::activate({Activation::Kind::ScaledTanh, p_.softcap, 1 / p_.softcap}, seen, seen,
                           own.size());
        }
        if (bias != nullptr) {
            simd::arithmetic(simd::Arithmetic::Add, seen, 1, bias + own.begin, 1, seen, own.size());
            if (std::all_of(seen, seen + own.size(), [](float x) { return x == -INFINITY; })) {
                return std::fill(scores + span.begin, scores + span.end, 0.0F);
            }
        }
        scores[own.end] = sink == nullptr ? 0 : *sink;
        simd::softmax(seen, seen, own.size() + (sink == nullptr ? 0 : 1));
        std::fill(scores + span.begin, seen, 0.0F);
        std::fill(scores + own.end, scores + span.end, 0.0F);
    }

    void attend(const Task& task, float* scratch) const {
        const Buffers& io = *task.io;
        const int64_t rows = task.heads.size() * task.queries.size();
        const int64_t padded = values_.padded_width();
        float* scores = scratch;
        float* mixed = scores + most_rows_ * score_stride_;
        float* queries = mixed + most_rows_ * padded;
        for_each_row(task, [&](int64_t row, int64_t item, int64_t head, int64_t query) {
            turn(io, io.in<float>(kNewQueries) + p_.query_rows.at(item, head, query),
                 task.past + query, queries + row * p_.depth);
        });
        simd::arithmetic(simd::Arithmetic::Mul, queries, 1, &p_.scale, 0, queries, rows * p_.depth);

        const Interval span{visible(task.past, task.queries.begin).begin,
                            visible(task.past, task.queries.end - 1).end};
        const int64_t panel = keys_.panel();
        const float* keys = keys_.head_in(io, kKeyCache, task.cache);
        const float* values = values_.head_in(io, kValueCache, task.cache);
        for (int64_t first = span.begin / panel * panel; first < span.end; first += panel) {
            const bool last = first + panel >= span.end;
            simd::multiply_strip(
                {.data = queries,
                 .rows = rows,
                 .stride = p_.depth,
                 .length = p_.depth,
                 .panel = keys + first * p_.depth,
                 .columns = panel,
                 .out = scores + first,
                 .out_stride = score_stride_,
                 .ahead = {last ? values : keys + (first + panel) * p_.depth,
                           static_cast<size_t>(panel * (last ? padded : p_.depth))}});
        }
        const auto* bias = io.in<float>(kScoreBias);
        const auto* sinks = io.in<float>(kSinks);
        for_each_row(task, [&](int64_t row, int64_t item, int64_t head, int64_t query) {
            weigh(scores + row * score_stride_, visible(task.past, query), span,
                  bias == nullptr ? nullptr : bias + p_.bias_rows.at(item, head, query),
                  sinks == nullptr ? nullptr : sinks + head);
        });
        for (int64_t first = 0; first < padded; first += panel) {
            const int64_t columns = std::min(panel, padded - first);
            const std::span used(values + first * values_.rows() + span.begin * columns,
                                 span.size() * columns);
            simd::multiply_strip({.data = scores + span.begin,
                                  .rows = rows,
                                  .stride = score_stride_,
                                  .length = span.size(),
                                  .panel = used.data(),
                                  .columns = columns,
                                  .out = mixed + first,
                                  .out_stride = padded,
                                  .ahead = used.subspan(std::min<size_t>(used.size(), 1024))});
        }
        for_each_row(task, [&](int64_t row, int64_t item, int64_t head, int64_t query) {
            std::copy_n(mixed + row * padded, p_.width,
                        io.out<float>() + p_.out_rows.at(item, head, query));
        });
    }

    CachedAttention p_;
    CacheLayout keys_;
    CacheLayout values_;
    int64_t sharing_;  // query heads for each head of the caches
    int64_t query_parts_;
    int64_t head_parts_;
    int64_t tasks_;
    int64_t threads_;
    int64_t most_rows_;     // of a task
    int64_t score_stride_;  // with room for a sink
    int64_t slot_floats_;
};

}  // namespace

TensorType cache_type(Shape shape) {
    const CacheLayout layout(shape[2], shape[3]);
    shape[2] = layout.rows();
    shape[3] = layout.padded_width();
    return {DType::F32, std::move(shape)};
}

Kernel cached_attention(const CachedAttention& problem) {
    const CachedHeads heads(problem);
    return {.implementation = "simd:cached_attention",
            .run = heads,
            .scratch_bytes = heads.scratch_bytes()};
}

Kernel cache_fill(const Shape& shape, int64_t capacity, bool holds_keys) {
    return {.implementation = "loop:cache_fill",
            .run = [=, layout = CacheLayout(capacity, shape[3])](const Buffers& io) {
                parallel_for(shape[0] * shape[1], shape[2] * shape[3], [&](Share share) {
                    for (int64_t i = share.begin * shape[2]; i < share.end * shape[2]; ++i) {
                        const float* row = io.in<float>(0) + i * shape[3];
                        float* head = layout.head_in(io, 1, i / shape[2]);
                        holds_keys ? layout.put_key(row, i % shape[2], head)
                                   : layout.put_value(row, i % shape[2], head);
                    }
                });
                *io.out<int64_t>() = shape[2];
            }};
}

}  // namespace opscope::engine::own
