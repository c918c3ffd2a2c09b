// Walking a row by vectors, without touching memory past its end.
// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(OPSCOPE_SIMD_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_SIMD_ROWS_INL_H
#undef OPSCOPE_SIMD_ROWS_INL_H
#else
#define OPSCOPE_SIMD_ROWS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);

/// Calls `body(offset, lanes)`. All calls but the last have a full vector's lanes.
template <typename Body>
HWY_INLINE void for_each_vector(size_t count, const Body& body) {
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
        body(i, kLanes);
    }
    if (i < count) {
        body(i, count - i);
    }
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* from, size_t lanes) {
    if (lanes >= hn::MaxLanes(tag)) {
        return hn::LoadU(tag, from);
    }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::MaskedLoad(hn::FirstN(tag, lanes), tag, from);
#else
    std::array<hn::TFromD<Tag>, hn::MaxLanes(Tag())> padded{};
    std::memcpy(padded.data(), from, lanes * sizeof *from);
    return hn::LoadU(tag, padded.data());
#endif
}

template <typename Tag>
HWY_INLINE void store(Tag tag, hn::Vec<Tag> vector, hn::TFromD<Tag>* to, size_t lanes) {
    if (lanes >= hn::MaxLanes(tag)) {
        hn::StoreU(vector, tag, to);
        return;
    }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    hn::BlendedStore(vector, hn::FirstN(tag, lanes), tag, to);
#else
    std::array<hn::TFromD<Tag>, hn::MaxLanes(Tag())> padded{};
    hn::StoreU(vector, tag, padded.data());
    std::memcpy(to, padded.data(), lanes * sizeof *to);
#endif
}

HWY_INLINE Floats splat(float value) {
    return hn::Set(kFloats, value);
}

/// Vectors whose steps are written side by side, so that none waits for the one before it.
inline constexpr size_t kGroupSize = 4;
struct Group {
    Floats vectors[kGroupSize];  // NOLINT(*-avoid-c-arrays): std::array drops their attributes
};

template <typename Function, typename... Groups>
HWY_INLINE Group each(const Function& function, const Groups&... groups) {
    return {{function(groups.vectors[0]...), function(groups.vectors[1]...),
             function(groups.vectors[2]...), function(groups.vectors[3]...)}};
}

/// Of `make(i)` for each position.
template <typename Make>
HWY_INLINE Group group_of(const Make& make) {
    return {{make(0), make(1), make(2), make(3)}};
}

template <typename Visit>
HWY_INLINE void for_each_of(const Group& group, const Visit& visit) {
    visit(0, group.vectors[0]);
    visit(1, group.vectors[1]);
    visit(2, group.vectors[2]);
    visit(3, group.vectors[3]);
}

HWY_INLINE Group load_group(const float* from) {
    return {{hn::LoadU(kFloats, from), hn::LoadU(kFloats, from + kLanes),
             hn::LoadU(kFloats, from + 2 * kLanes), hn::LoadU(kFloats, from + 3 * kLanes)}};
}

HWY_INLINE void store_group(const Group& group, float* to) {
    for (size_t i = 0; i < kGroupSize; ++i) {
        hn::StoreU(group.vectors[i], kFloats, to + i * kLanes);
    }
}

/// `term(offset, lanes)` gives the vector there. Lanes past the row's end are left out.
template <typename Term>
HWY_INLINE float sum_over(size_t count, const Term& term) {
    Group sums = each([]() HWY_ATTR { return splat(0); });
    size_t done = 0;
    for (; done + kGroupSize * kLanes <= count; done += kGroupSize * kLanes) {
        for (size_t i = 0; i < kGroupSize; ++i) {
            sums.vectors[i] = hn::Add(sums.vectors[i], term(done + i * kLanes, kLanes));
        }
    }
    Floats sum = hn::Add(hn::Add(sums.vectors[0], sums.vectors[1]),
                         hn::Add(sums.vectors[2], sums.vectors[3]));
    for_each_vector(count - done, [&](size_t i, size_t n) HWY_ATTR {
        sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(kFloats, n), term(done + i, n)));
    });
    return hn::GetLane(hn::SumOfLanes(kFloats, sum));
}

/// NaN passes through. x86 gives the second operand of Min and Max for it, and others differ.
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
    return hn::Min(high, hn::Max(low, x));
#else
    x = hn::IfThenElse(hn::Lt(x, low), low, x);
    return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
