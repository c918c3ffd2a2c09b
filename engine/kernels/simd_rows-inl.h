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
    if (lanes >= kLanes) {
        return hn::LoadU(tag, from);
    }
    std::array<hn::TFromD<Tag>, kLanes> padded{};
    std::memcpy(padded.data(), from, lanes * sizeof *from);
    return hn::LoadU(tag, padded.data());
}

template <typename Tag>
HWY_INLINE void store(Tag tag, hn::Vec<Tag> vector, hn::TFromD<Tag>* to, size_t lanes) {
    if (lanes >= kLanes) {
        hn::StoreU(vector, tag, to);
        return;
    }
    std::array<hn::TFromD<Tag>, kLanes> padded{};
    hn::StoreU(vector, tag, padded.data());
    std::memcpy(to, padded.data(), lanes * sizeof *to);
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
