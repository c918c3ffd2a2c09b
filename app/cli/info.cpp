// `opscope info`: what this installation and this machine have.
#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/operator_list.h"
#include "common/text.h"
#include "engine/cpu/backend.h"
#include "engine/cuda/gpu.h"
#include "engine/ops/operator.h"
#include "profiler/protocol/protocol.h"
#include "profiler/recording/machine.h"
#include "profiler/worker/gpu_checks.h"
#include "storage/database/schema.h"

namespace opscope::cli {
namespace {

// Paths in an error need not be UTF-8.
void print_json(const nlohmann::ordered_json& value) {
    print_result(value.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

std::string fact_words(const nlohmann::ordered_json& value) {
    if (value.is_array()) {
        return value.empty() ? "none" : join(value.get<std::vector<std::string>>(), ", ");
    }
    return value.is_string() ? value.get<std::string>() : value.dump();
}

storage::Properties gpu_facts() try {
    return engine::the_card().facts;
} catch (const std::runtime_error& error) {
    return {{"unavailable", error.what()}};
}

int check_gpu(bool as_json) {
    engine::the_gpu();
    const storage::Properties facts = gpu_facts();
    if (!as_json) {
        for (const auto& [name, value] : facts) {
            print_result(fmt::format("{}: {}\n", name, value));
        }
    }
    nlohmann::ordered_json checks = nlohmann::ordered_json::array();
    size_t failed = 0;
    profiler::check_gpu([&](const profiler::GpuCheck& check) {
        failed += check.passed ? 0 : 1;
        checks.push_back(
            {{"name", check.name}, {"passed", check.passed}, {"detail", check.detail}});
        if (!as_json) {
            print_result(fmt::format("{:<8}{}: {}\n", check.passed ? "ok" : "FAILED", check.name,
                                     check.detail));
        }
    });
    if (as_json) {
        print_json({{"gpu", facts}, {"passed", failed == 0}, {"checks", checks}});
    } else {
        print_result(
            fmt::format("{} of {} checks passed.\n", checks.size() - failed, checks.size()));
    }
    return failed == 0 ? kDone : kGateFailed;
}

}  // namespace

int info(const Flags& flags) {
    if (flags.check_gpu) {
        return check_gpu(flags.format == "json");
    }
    if (flags.operators) {
        print_result(operator_list());
        return kDone;
    }
    std::vector<std::string_view> operators;
    std::ranges::transform(engine::public_operators(), std::back_inserter(operators),
                           &engine::Operator::name);
    std::vector<std::string> backends;
    std::vector<std::string> saturating;
    for (const char* name : {"onednn", "openblas"}) {
        if (engine::library_versions().contains(name)) {
            backends.emplace_back(name);
            const engine::BackendKind kind = engine::parse_options({{"backend", name}}).backend;
            if (engine::integer_product_saturates(kind, engine::DType::U8)) {
                saturating.emplace_back(name);
            }
        }
    }
    const storage::Properties gpu = gpu_facts();
    if (!gpu.contains("unavailable")) {
        backends.emplace_back("cuda");
    }
    const nlohmann::ordered_json facts{{"version", OPSCOPE_VERSION},
                                       {"profile_format", storage::kFormatVersion},
                                       {"worker_protocol", profiler::kProtocolVersion},
                                       {"machine", profiler::describe_machine()},
                                       {"libraries", engine::library_versions()},
                                       {"gpu", gpu},
                                       {"backends", backends},
                                       {"backends_whose_int8_saturates", saturating},
                                       {"build_keys", profiler::build_keys()},
                                       {"operators", operators}};
    if (flags.format == "json") {
        print_json(facts);
        return kDone;
    }
    const size_t width = style_of(flags).width;
    for (const auto& [key, value] : facts.items()) {
        const std::string title = join(split(key, "_"), " ") + ":";
        if (value.is_object()) {
            print_result(title + '\n');
            for (const auto& [name, entry] : value.items()) {
                print_result(
                    profiler::wrapped_text(name + ": " + entry.get<std::string>(), width, 2));
            }
        } else if (key == "operators" && !flags.verbose) {
            print_result(fmt::format("{} {} (--operators lists them)\n", title, value.size()));
        } else {
            print_result(profiler::wrapped_text(title + " " + fact_words(value), width, 0));
        }
    }
    return kDone;
}

}  // namespace opscope::cli
