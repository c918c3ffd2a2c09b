#include "engine/ops/mxnet/families.h"

#include <map>

#include "common/text.h"
#include "engine/ops/mxnet/operators.h"

namespace opscope::engine {

std::vector<std::span<const Operator>> mxnet_operators() {
    using namespace mxnet;
    return {arithmetic_rows(), detection_rows(), image_rows(),    indexing_rows(), int8_rows(),
            layer_rows(),      reduction_rows(), sequence_rows(), shape_rows()};
}

namespace mxnet {
namespace {

using Names = std::map<std::string, std::string, std::less<>>;

// A row, and then the other names of the same operator.
constexpr std::array kAliases{
    "BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm",
    "Cast cast amp_cast _npi_cast",
    "Concat concat _rnn_param_concat _npi_rnn_param_concat",
    "Convolution Convolution_v1",
    "Embedding _contrib_SparseEmbedding",
    "Flatten flatten _npx_batch_flatten",
    "Pad pad",
    "Pooling Pooling_v1",
    "Reshape reshape",
    "SliceChannel split _npi_slice_channel",
    "SoftmaxOutput Softmax",
    "SwapAxis swapaxes _npi_swapaxes",
    "_contrib_MultiBoxDetection MultiBoxDetection",
    "_contrib_MultiBoxPrior MultiBoxPrior",
    "_contrib_Proposal Proposal _contrib_MultiProposal",
    "_contrib_box_nms _contrib_box_non_maximum_suppression",
    "_copy identity BlockGrad stop_gradient make_loss _np_copy _npi_copy _npx_stop_gradient",
    "_arange _npi_arange",
    "_linalg_gemm2 linalg_gemm2",
    "_npi_dot _np_dot",
    "_npi_max _np_max",
    "_npi_min _np_min",
    "_npi_prod _np_prod",
    "_npi_reshape _np_reshape",
    "_npi_squeeze _np_squeeze",
    "_npi_sum _np_sum",
    "_sg_mkldnn_conv _sg_onednn_conv",
    "_sg_mkldnn_fully_connected _sg_onednn_fully_connected",
    "_split_v2 _npi_split",
    "add_n ElementWiseSum _npi_add_n",
    "broadcast_axis broadcast_axes",
    "clip _npi_clip",
    "expand_dims _npi_expand_dims",
    "gather_nd _npi_gather_nd",
    "max max_axis",
    "min min_axis",
    "ones_like _np_ones_like _npi_ones_like",
    "repeat _npi_repeat",
    "reverse flip",
    "slice crop _npi_slice",
    "stack _npi_stack",
    "sum sum_axis",
    "take _npi_take",
    "tile _npi_tile",
    "transpose _np_transpose _npi_transpose",
    "zeros_like _np_zeros_like _npi_zeros_like",
};

// The same for _PlusScalar and _plus_scalar, and for _npx_batch_norm and BatchNorm.
std::string folded(std::string_view name) {
    for (const std::string_view prefix : {"_npx_", "_contrib_"}) {
        name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
    }
    std::string letters = to_lower(name);
    std::erase(letters, '_');
    return letters;
}

struct Spellings {
    Names exact;
    Names loose;
};

Spellings spellings() {
    Spellings names;
    for (const auto family : mxnet_operators()) {
        for (const Operator& row : family) {
            const std::string name(row.name.substr(kPrefix.size()));
            names.exact[name] = name;
            names.loose[folded(name)] = name;
        }
    }
    for (const char* line : kAliases) {
        const std::vector<std::string> words = split(line, " ");
        for (const std::string& word : words) {
            names.exact[word] = words.front();
        }
    }
    return names;
}

}  // namespace

std::string row_name(const std::string& type) {
    static const Spellings names = spellings();
    if (const auto found = names.exact.find(type); found != names.exact.end()) {
        return found->second;
    }
    const bool old_style = type.size() > 1 && type[0] == '_' && type[1] >= 'A' && type[1] <= 'Z';
    const auto found = names.loose.find(folded(type));
    return (old_style || type.starts_with("_npx_")) && found != names.loose.end() ? found->second
                                                                                  : type;
}

}  // namespace mxnet
}  // namespace opscope::engine
