#include "engine/ops/mxnet/weights.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/core/random.h"
#include "engine/graph/derived.h"
#include "engine/ops/mxnet/settings.h"

namespace opscope::engine::mxnet {

Spread product_spread(const Expansion& node, int64_t terms) {
    const float gain = Settings(node.attributes()).real("__gain__", 1);
    return {0, gain / std::sqrt(static_cast<float>(std::max<int64_t>(terms, 1)))};
}

Symbol parameter(const Expansion& node, size_t input, const Shape& shape, Spread spread,
                 DType dtype) {
    const Symbol& weights = node.in(input);
    if (weights.is_open()) {
        const uint64_t seed = seed_for(kSeed, weights.name());
        weights.settle(shared_form(
            &node.emitter().derived(), "seeded " + TensorType{dtype, shape}.text() + weights.name(),
            {}, [&] {
                return cast(random_floats(shape, seed, spread.mean, spread.deviation), dtype);
            }));
    }
    // Converters from Caffe leave axes of size 1 around a vector.
    require(weights.shape() == shape || (shape.size() == 1 && weights.count() == shape[0]),
            "'{}' has shape {}, and data of shape {} needs {}; check --shape", weights.name(),
            shape_text(weights.shape()), shape_text(node.in(0).shape()), shape_text(shape));
    return weights.reshape(shape).cast(dtype);
}

}  // namespace opscope::engine::mxnet
