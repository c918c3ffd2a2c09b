// Going by a table of positions: gathering, its gradient, and resizing.
#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

struct Indices {
    const void* data = nullptr;
    bool wide = false;
    bool by_element = false;
    int64_t tag = 0;
    Fault* fault = nullptr;
};

// Calls `visit(own item, its place in the data)`. An index that is out of range leaves word for the
// host instead.
template <typename Index, typename Visit>
__device__ void visit_place(const Span<Index>& data, Index count, const Indices& indices,
                            const Visit& visit) {
    const auto item = own_item<Index>();
    if (item >= data.outer * count * data.inner) {
        return;
    }
    const Index row = item / data.inner;
    const Index which = indices.by_element ? item : row % count;
    const int64_t index = indices.wide ? static_cast<const int64_t*>(indices.data)[which]
                                       : static_cast<const int32_t*>(indices.data)[which];
    const auto size = static_cast<int64_t>(data.length);
    if (index < -size || index >= size) {
        *indices.fault = {indices.tag, index, size};
        return;
    }
    const auto position = static_cast<Index>(index < 0 ? index + size : index);
    visit(item, (row / count * data.length + position) * data.inner + item % data.inner);
}

template <typename Index, typename T>
__global__ void gather(Span<Index> data, Index count, Indices indices, T* __restrict__ to,
                       const T* __restrict__ from) {
    visit_place(data, count, indices, [&](Index item, Index place) { to[item] = from[place]; });
}

template <typename Index>
__global__ void scatter_add(Span<Index> data, Index count, Indices indices, float* to,
                            const float* __restrict__ from) {
    visit_place(data, count, indices,
                [&](Index item, Index place) { atomicAdd(to + place, from[item]); });
}

template <typename Index>
__global__ void resample(Span<Index> data, Index count, Index taps, float* __restrict__ to,
                         const float* __restrict__ from, const int64_t* __restrict__ positions,
                         const float* __restrict__ weights) {
    const auto item = own_item<Index>();
    if (item >= data.outer * count * data.inner) {
        return;
    }
    const Index row = item / data.inner;
    const Index first = row / count * data.length * data.inner + item % data.inner;
    float sum = 0;
    for (Index tap = row % count * taps, end = tap + taps; tap < end; ++tap) {
        if (weights[tap] != 0) {
            sum += weights[tap] * from[first + static_cast<Index>(positions[tap]) * data.inner];
        }
    }
    to[item] = sum;
}

template <typename Index, typename T>
Run by_places(void (*kernel)(Span<Index>, Index, Indices, T*, const T*), const Gather& problem,
              const Extent& extent, const Stream& stream) {
    return [=](const Operands& io) {
        const Indices indices{io.in(1), problem.indices == Type::I64, problem.by_element,
                              problem.tag, stream.fault};
        launch(stream, kernel, extent.outer * problem.count * extent.inner, Span<Index>(extent),
               static_cast<Index>(problem.count), indices, io.out<T>(), io.in<T>(0));
    };
}

template <typename T>
Task gathering(const Gather& problem, const Extent& extent, const Target& target) {
    return indexed_task("gather", target, [&]<typename Index>(Index) {
        return by_places<Index, T>(gather<Index, T>, problem, extent, target.stream);
    });
}

}  // namespace

Task task_of(const Gather& problem, const Target& target) {
    using Wide = Pack<uint32_t, 4>;
    Extent extent = problem.extent;
    if (const size_t row = extent.inner * problem.element_bytes;
        !problem.by_element && row % sizeof(Wide) == 0) {
        extent.inner = row / sizeof(Wide);
        return gathering<Wide>(problem, extent, target);
    }
    return visit_size(problem.element_bytes,
                      [&]<typename T>(T) { return gathering<T>(problem, extent, target); });
}

Task task_of(const ScatterAdd& problem, const Target& target) {
    return indexed_task("scatter_add", target, [&]<typename Index>(Index) {
        return by_places<Index, float>(scatter_add<Index>, problem.places, problem.places.extent,
                                       target.stream);
    });
}

Task task_of(const Resample& problem, const Target& target) {
    const auto make = [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            const Extent& extent = problem.extent;
            launch(stream, resample<Index>, extent.outer * problem.count * extent.inner,
                   Span<Index>(extent), static_cast<Index>(problem.count),
                   static_cast<Index>(problem.taps), io.out<float>(), io.in<float>(0),
                   io.in<int64_t>(1), io.in<float>(2));
        };
    };
    return indexed_task("resample", target, make, problem.count * problem.taps);
}

}  // namespace opscope::gpu
