// A model's inputs: read from the user's files and checked, or seeded.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/files.h"
#include "engine/runtime/open_axes.h"

namespace opscope::engine {

struct InputRequest {
    /// By input name. The empty name stands for the model's only input.
    std::map<std::string, Shape> shapes;
    AxisSizes dims;  ///< `batch` also stands for every batch axis
    fs::path data;
    uint64_t seed = 0;
};

struct Inputs {
    Tensors tensors;  ///< in the graph's order
    AxisSizes guessed;
    bool generated = false;  ///< whether any was seeded
    std::vector<std::string> warnings;
};

/// What the data does not hold is seeded, and valid: indices in range, and masks of ones.
Inputs make_inputs(const Graph& graph, const InputRequest& request);

/// Puts tensors in the graph's order, by name or else by position, converts and checks them.
/// Only an optional or a sequence may be missing, and is then empty.
Tensors bind_inputs(const Graph& graph, const Tensors& given);

/// Reads an .npy or .npz file, or a folder with input_0.pb and so on.
Tensors read_data(const Graph& graph, const fs::path& path);

/// A data set: what `read_data` takes, or a folder of such files or folders in the order of their
/// names. Samples that are stacked along the first axis are cut into batches of at most `batch`.
/// Where the model's batch is fixed, a short one is filled up with its last sample. `samples`, if
/// given, gets the number of real ones in each.
std::vector<Tensors> read_batches(const Graph& graph, const fs::path& path, int64_t batch,
                                  std::vector<int64_t>* samples = nullptr);

/// The batch into which a data set is cut: the model's if that is fixed, or that of `dims`, or 1.
int64_t data_set_batch(const Graph& graph, const AxisSizes& dims);

/// The size of the first axis of the first input, or 1.
int64_t batch_size(const Tensors& inputs);

}  // namespace opscope::engine
