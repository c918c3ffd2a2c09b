// Other runtimes as builds. Each is one row of a table, and one Python worker.
#pragma once

#include "common/files.h"
#include "profiler/request/build_spec.h"

namespace opscope::profiler {

/// A key that starts so is an argument of the function that makes a model.
inline constexpr std::string_view kArgumentPrefix = "arg.";

struct RuntimeKey {
    std::string_view name;
    std::string_view choices;  ///< between spaces, the default first; empty for any value
};

/// The keys that only such a build has, or that choose one.
std::vector<RuntimeKey> runtime_keys();

/// Whether only one of these runtimes reads it: FILE.py:FUNCTION, for one. Loading such a model
/// runs its author's code.
bool is_program(const std::string& model);

/// Without the function's name, if it has one.
std::string model_file(const std::string& model);

/// Throws for a key or a value that the build's runtime would not heed. A build that names none is
/// left for `for_model`, where it could suit one.
void check_runtime(const BuildSpec& spec);

/// The build as it runs a case's model, with the runtime that is the model's default. Throws if the
/// two do not go together.
BuildSpec for_model(BuildSpec spec, const std::string& model, bool training = false);

/// Whether the build is another runtime's that takes ONNX files.
bool needs_onnx_file(const BuildSpec& spec);

/// Those of its keys that change the arithmetic, but for any that its runtime heeds itself.
storage::Properties keys_for_file(const BuildSpec& spec);
/// Throws for a key for single nodes that is not of that kind.
void check_keys_for_file(const BuildSpec& spec);
/// Whether its runtime is to get a file with those keys written into it.
bool needs_conversion(const BuildSpec& spec);
/// The build without those keys, and with that file as its model, if it has one.
BuildSpec from_file(BuildSpec spec, const fs::path& converted);

/// The interpreter that runs another runtime's build: its own, or the one in OPSCOPE_PYTHON.
std::string python_of(const BuildSpec& spec);

/// What starts the build's worker, where `program` is Opscope. Another runtime's files are written
/// into `folder`, unless they are there.
std::vector<std::string> worker_command(const BuildSpec& spec, const fs::path& program,
                                        const fs::path& folder);

}  // namespace opscope::profiler
