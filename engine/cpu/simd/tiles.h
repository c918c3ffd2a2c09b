// The innermost parts of the project's own products and convolutions, whose sums stay in
// registers. Their callers pack the weights, and cut the work up for them.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

namespace opscope::engine::simd {

/// The most rows that are multiplied at once.
inline constexpr int64_t kTileRows = 6;

inline constexpr std::array<int64_t, 1> kOneRun{0};

/// These depend on the instruction set in use.
struct TileShape {
    int64_t lanes = 0;  ///< floats in a vector
    int64_t panel = 0;  ///< the most columns that are multiplied at once: whole vectors
};

TileShape tile_shape();

/// What is done to sums on their way out of the registers, in this order. NaN passes the bounds.
struct Finish {
    const float* bias = nullptr;  ///< one for each column
    const float* residual = nullptr;
    int64_t residual_stride = 0;
    float low = -std::numeric_limits<float>::infinity();
    float high = std::numeric_limits<float>::infinity();
};

/// Rows times one panel of weights. A row is made of runs of elements, as a convolution's patch is.
/// For each of its elements, the panel holds the weights of all columns, padded to whole vectors.
struct Strip {
    const float* data = nullptr;
    int64_t rows = 0;
    int64_t stride = 0;
    const int64_t* starts = nullptr;  ///< where each row starts, if they are not `stride` apart
    std::span<const int64_t> runs = kOneRun;  ///< where each starts within a row
    int64_t length = 0;                       ///< of a run
    const float* panel = nullptr;
    int64_t columns = 0;
    float* out = nullptr;
    int64_t out_stride = 0;
    bool adds = false;  ///< whether what `out` holds is added to the sums, before they are finished
    Finish finish;
    std::span<const float> ahead;  ///< weights to bring into the cache meanwhile
};

void multiply_strip(const Strip& strip);

/// Rows of u8 times a panel of two vectors of columns, with weights from -64 to 64. For each four
/// elements of a row, the panel holds each column's four weights side by side.
struct PairStrip {
    const uint8_t* data = nullptr;
    std::span<const int64_t> starts;
    std::span<const int64_t> runs;
    int64_t length = 0;  ///< a multiple of four
    const int8_t* panel = nullptr;
    const int32_t* first_sums = nullptr;  ///< for each column; without them it adds to `out`
    int32_t* out = nullptr;
    int64_t out_stride = 0;
    std::span<const int8_t> ahead;
};

/// The most elements in all the runs of a row.
inline constexpr int64_t kLongestPairStrip = 1024;

void multiply_pairs(const PairStrip& strip);

/// Winograd's method computes `side` x `side` outputs, 2 or 4, from a patch that is 2 larger. For
/// side 4 it evaluates at 0, infinity, and plus and minus these. They are exact in f32, and lose
/// less than the usual 1 and 2.
inline constexpr float kNearPoint = 0.625F;
inline constexpr float kFarPoint = 1.5F;

/// Transforms one patch, given by its pixels, into rows that lie `stride` apart. The channels fill
/// whole vectors. It returns the largest magnitude at the four corner points, to one of which each
/// pixel contributes.
float winograd_input(int64_t side, const float* const* pixels, int64_t channels, float* out,
                     int64_t stride);

/// Of values that fill whole vectors. NaN counts as the largest, here and above.
float largest_magnitude(const float* values, int64_t count);

/// Pixels of a channels-last image, of which only the first `rows` and `columns` exist.
struct OutputTile {
    int64_t side = 0;
    const float* sums = nullptr;
    int64_t sums_stride = 0;
    int64_t channels = 0;  ///< whole vectors
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t image_width = 0;
    float* out = nullptr;
    int64_t out_stride = 0;  ///< from pixel to pixel
    Finish finish;
};

void winograd_output(const OutputTile& tile);

/// One output row of a 3 x 3 depthwise convolution, over at least a vector of channels.
struct DepthwiseRow {
    std::span<const float* const> lines;  ///< the three input rows
    int64_t width = 0;                    ///< of those
    int64_t channels = 0;
    const float* weights = nullptr;  ///< (tap, channel)
    int64_t step = 1;                ///< input pixels for each output pixel
    int64_t padding = 0;             ///< before the first pixel
    int64_t outputs = 0;
    float* out = nullptr;
    Finish finish;  ///< without a residual
};

void depthwise_row(const DepthwiseRow& row);

}  // namespace opscope::engine::simd
