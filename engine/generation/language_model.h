// A model that generates tokens, and the names of what it is given.
#pragma once

#include "engine/graph/graph.h"

namespace opscope::engine {

struct LanguageModel {
    Graph decoder;
    std::optional<Graph> first_decoder;  ///< for the prompt, where that is a model of its own
    std::optional<Graph> encoder;
    std::optional<int64_t> start_token;
    std::optional<int64_t> head_width;  ///< for caches that leave it open
};

/// A prompt is tensors by name. These three are i64 (batch, tokens). With an encoder, the first is
/// that one's, if it takes tokens, and the decoder starts from the second. The third, if given, has
/// the tokens that are fed in place of those that the model chooses.
inline constexpr const char* kPromptIds = "input_ids";
inline constexpr const char* kDecoderIds = "decoder_input_ids";
inline constexpr const char* kNextIds = "next_ids";

/// Null if there is none of that name.
const Tensor* find_tensor(const Tensors& tensors, std::string_view name);
const GraphInput* find_input(const Graph& graph, std::string_view name);

/// The input that takes the decoder's tokens.
const GraphInput& token_input(const Graph& decoder);

/// The keys or the values of one layer, as the decoder declares them.
struct CachePort {
    std::string past;
    std::vector<std::string> presents;  ///< what the output that follows it may be called
    GraphInput input;
    bool holds_keys = false;
    bool of_encoder = false;  ///< then the prompt fills it, and it never grows
};

/// Throws if it has none.
std::vector<CachePort> cache_ports(const Graph& decoder);

/// Lets the model's graphs share the weights that their files repeat.
void share_equal_weights(LanguageModel& model);

}  // namespace opscope::engine
