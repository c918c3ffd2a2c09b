#include "profiler/remote/request_json.h"

#include <tuple>

#include "common/error.h"

namespace opscope::profiler {
namespace {

// Each binding names every field, so that a new one does not compile until it travels too.
auto travelling(BuildSpec& spec) {
    auto& [name, options, model, worker, python] = spec;
    return std::tie(name, options, model, worker, python);
}

auto travelling(Generation& generation) {
    auto& [new_tokens, prompt_file, tokenizer] = generation;
    return std::tie(new_tokens, prompt_file, tokenizer);
}

auto travelling(Experiment& experiment) {
    auto& [models, builds, shapes, attributes, sweep, data, calibration_data, labels, metric,
           seconds, label, training, generation] = experiment;
    return std::tie(models, builds, shapes, attributes, sweep, data, calibration_data, labels,
                    metric, seconds, label, training, generation);
}

auto travelling(RecordRequest& request) {
    auto& [experiments, seed, tolerance, timeout_seconds, study, latency_only, stops_early, commit,
           label, output, force, resume, program, kernel_choices] = request;
    return std::tie(experiments, seed, tolerance, timeout_seconds, study, latency_only, stops_early,
                    commit, label);
}

template <typename Value>
concept HasFields = requires(Value& value) { travelling(value); };
template <typename Value>
concept IsOptional = requires(Value& value) { value.has_value(); };
template <typename Value>
concept HoldsFields = HasFields<typename Value::value_type>;

// A struct is a list of its fields, and an optional value a list of one or none.
template <typename Value>
Json pack(Value& value) {
    Json list = Json::array();
    if constexpr (HasFields<Value>) {
        std::apply([&](auto&... fields) { (list.push_back(pack(fields)), ...); },
                   travelling(value));
    } else if constexpr (IsOptional<Value>) {
        if (value) {
            list.push_back(*value);
        }
    } else if constexpr (HoldsFields<Value>) {
        for (auto& item : value) {
            list.push_back(pack(item));
        }
    } else {
        list = value;
    }
    return list;
}

template <typename Value>
void unpack(const Json& packed, Value& value) {
    if constexpr (HasFields<Value>) {
        require(packed.size() == std::tuple_size_v<decltype(travelling(value))>,
                "the two machines have different versions of Opscope");
        size_t next = 0;
        std::apply([&](auto&... fields) { (unpack(packed.at(next++), fields), ...); },
                   travelling(value));
    } else if constexpr (IsOptional<Value>) {
        value = packed.empty() ? Value() : packed.at(0).get<typename Value::value_type>();
    } else if constexpr (HoldsFields<Value>) {
        value.clear();
        for (const Json& item : packed) {
            unpack(item, value.emplace_back());
        }
    } else {
        value = packed.get<Value>();
    }
}

}  // namespace

Json request_to_json(RecordRequest request) {
    return pack(request);
}

RecordRequest request_from_json(const Json& packed) {
    RecordRequest request;
    unpack(packed, request);
    return request;
}

Json progress_to_json(const Progress& progress) {
    const auto& [fraction, stage, seconds_left, estimates, warning] = progress;
    Json intervals = Json::array();
    for (const auto& [name, estimate] : estimates) {
        if (estimate.ratio && estimate.interval) {
            intervals.push_back(
                {name, *estimate.ratio, estimate.interval->low, estimate.interval->high});
        }
    }
    return {fraction, stage, seconds_left, intervals, warning};
}

Progress progress_from_json(const Json& packed) {
    Progress progress{packed.at(0), packed.at(1), packed.at(2), {}, packed.at(4)};
    for (const Json& entry : packed.at(3)) {
        progress.estimates.emplace_back(entry.at(0),
                                        Estimate{.ratio = entry.at(1).get<double>(),
                                                 .interval = Interval{entry.at(2), entry.at(3)}});
    }
    return progress;
}

}  // namespace opscope::profiler
