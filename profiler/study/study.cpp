#include "profiler/study/study.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "profiler/request/json_file.h"
#include "profiler/request/runtimes.h"
#include "profiler/resources.h"
#include "profiler/study/outline.h"
#include "storage/profile_json.h"

namespace opscope::profiler {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

constexpr size_t kMostCases = 10'000;

// A table has the study's settings unless it gives its own, and a case has its table's.
constexpr std::string_view kCaseKeys =
    "attributes calibrate data dims epoch for full generate label labels metric models prompt-file "
    "seconds shapes train";
constexpr std::string_view kTableKeys = " builds cases note operator pairs rank title";
constexpr std::string_view kStudyKeys = " about tables";

std::string word_of(const Json& value, const std::string& key) {
    require(value.is_string() || value.is_number(), "'{}' must hold text", key);
    return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string text_at(const Json& settings, const std::string& key) {
    return settings.contains(key) ? word_of(settings[key], key) : "";
}

// One text stands for a list of one.
Words words_at(const Json& settings, const std::string& key) {
    Words words;
    const Json given = settings.value(key, Json::array());
    require(!given.is_object(), "'{}' must be a list of texts", key);
    for (const Json& item : given) {
        words.push_back(word_of(item, key));
    }
    return words;
}

// Each combination of the values under "for", as pairs of "{name}" and a value.
std::vector<storage::Properties> combinations(const Json& settings) {
    const Json loops = settings.value("for", Json::array());
    const char* form =
        R"('for' must be a list such as [{"axis": [0, 1]}, {"type": ["f32", "f16"]}])";
    std::vector<storage::Properties> all(1);
    for (const Json& loop : loops.is_object() ? Json::array({loops}) : loops) {
        require(loop.is_object(), "{}", form);
        for (const auto& [name, values] : loop.items()) {
            require(values.is_array() && !values.empty(), "{}", form);
            require(all.size() * values.size() <= kMostCases, "has more cases than the limit of {}",
                    kMostCases);
            std::vector<storage::Properties> wider;
            for (const storage::Properties& earlier : all) {
                for (const Json& value : values) {
                    wider.emplace_back(earlier)["{" + name + "}"] = word_of(value, name);
                }
            }
            all = std::move(wider);
        }
    }
    return all;
}

std::string filled(std::string text, const storage::Properties& values) {
    for (const auto& [name, value] : values) {
        for (size_t at = 0; (at = text.find(name, at)) != std::string::npos; at += value.size()) {
            text.replace(at, name.size(), value);
        }
    }
    return text;
}

Words filled(Words words, const storage::Properties& values) {
    for (std::string& word : words) {
        word = filled(word, values);
    }
    return words;
}

// The settings by which a table is told from another.
constexpr auto kTableTexts =
    std::to_array<const char*>({"title", "note", "builds", "pairs", "operator"});

// Those of the values that the table's own settings use. Each choice of them makes a table.
storage::Properties used_by_table(const Json& table, storage::Properties values) {
    std::erase_if(values, [&](const auto& value) {
        return std::ranges::none_of(kTableTexts, [&](const char* key) {
            return storage::json_text(table.value(key, Json())).find(value.first) !=
                   std::string::npos;
        });
    });
    return values;
}

// In the order in which they first occur. There is one, with no values, if the table uses none.
std::vector<storage::Properties> table_choices(const Json& table) {
    std::vector<storage::Properties> choices;
    std::set<storage::Properties> seen;
    for (const storage::Properties& values : combinations(table)) {
        if (const storage::Properties used = used_by_table(table, values);
            seen.insert(used).second) {
            choices.push_back(used);
        }
    }
    return choices;
}

std::optional<storage::Properties> training_of(const Json& settings,
                                               const storage::Properties& values) {
    const Json given = settings.value("train", Json(false));
    require(given.is_boolean() || given.is_object(),
            R"('train' must be true, false, or settings such as {{"optimizer": "lamb"}})");
    if (given == false) {
        return std::nullopt;
    }
    storage::Properties training;
    const Json object = given.is_object() ? given : Json::object();
    for (const auto& [key, value] : object.items()) {
        training[key] = filled(word_of(value, key), values);
    }
    return training;
}

std::string dimension_of(const std::string& text) {
    return std::string(trim(text.substr(0, text.rfind('='))));
}

class StudyReader {
public:
    StudyReader(std::string name, fs::path folder, const StudyChoice& choice)
        : study_{std::move(name)}, folder_(std::move(folder)), choice_(&choice) {}

    Study read(const Json& file) {
        const std::string table_keys = std::string(kCaseKeys) + std::string(kTableKeys);
        Json settings = within(Json::object(), file, table_keys + std::string(kStudyKeys));
        outline_ = {settings.contains("title") ? text_at(settings, "title") : study_.name,
                    text_at(settings, "about")};
        settings.erase("title");
        parse_sweep(choice_->dims);
        for_each_in(settings, "tables", [&](const Json& entry) {
            const Json table = within(settings, entry, table_keys);
            for (const storage::Properties& values : table_choices(table)) {
                add_table(table, values);
            }
        });
        for (const std::string& text : choice_->dims) {
            require(dimensions_.contains(dimension_of(text)),
                    "--dim {} does not apply: none of its cases sets that dimension", text);
        }
        study_.request.study = storage::json_text(outline_);
        return std::move(study_);
    }

private:
    // The settings of a part, over those around it.
    [[nodiscard]] Json within(Json outer, const Json& part, std::string_view allowed) const {
        const Words keys = split(allowed, " ");
        const auto take = [&](const Json& object, bool wanted) {
            require(object.is_object(),
                    "a study, a table, a case and 'full' are each an object in braces");
            for (const auto& [key, value] : object.items()) {
                if (std::ranges::count(keys, key) == 0) {
                    reject("the key '{}' has no place here; did you mean '{}'?", key,
                           nearest(key, keys));
                }
                if (wanted && key != "full") {
                    outer[key] = value;
                }
            }
        };
        take(part, true);
        take(part.value("full", Json::object()), choice_->full);
        return outer;
    }

    // Without the list, the settings themselves are its one part.
    template <typename Visit>
    static void for_each_in(const Json& settings, const std::string& key, const Visit& visit) {
        const Json parts = settings.value(key, Json::array({Json::object()}));
        require(parts.is_array() && !parts.empty(), "'{}' must be a list that is not empty", key);
        for (size_t i = 0; i < parts.size(); ++i) {
            try {
                visit(parts[i]);
            } catch (const InputError& error) {
                require(settings.contains(key), "{}", error.what());
                reject("{} {}: {}", key.substr(0, key.size() - 1), i + 1, error.what());
            }
        }
    }

    [[nodiscard]] std::string located(const std::string& path) const {
        return is_path(path) ? (folder_ / path).string() : path;
    }

    void note_command(const std::string& command) {
        if (!command.empty() && std::ranges::count(study_.commands, command) == 0) {
            study_.commands.push_back(command);
        }
    }

    void choose_backend(Experiment& experiment) const {
        for (BuildSpec& build : experiment.builds) {
            if (!choice_->backend.empty() &&
                std::ranges::all_of(experiment.models, [&](const std::string& model) {
                    return for_model(build, model).other_runtime().empty();
                })) {
                build.options.emplace("backend", to_lower(choice_->backend));
                engine::parse_options(build.options);
            }
        }
    }

    std::vector<BuildSpec> builds_of(const Json& table, const storage::Properties& values) {
        const bool own = choice_->builds.empty();
        std::vector<BuildSpec> builds =
            parse_builds(own ? filled(words_at(table, "builds"), values) : choice_->builds,
                         choice_->threads, own ? folder_ : fs::path());
        require(builds.size() > 1, "needs two builds or more to compare");
        for (BuildSpec& build : builds) {
            if (!own) {
                continue;
            }
            build.model = located(build.model);
            note_command(build.worker.empty() ? build.python : join(build.worker, " "));
            note_command(is_program(build.model) ? build.model : "");
        }
        return builds;
    }

    [[nodiscard]] std::vector<std::array<std::string, 2>> pairs_of(
        const Json& table, const std::vector<BuildSpec>& builds,
        const storage::Properties& values) const {
        std::vector<std::array<std::string, 2>> pairs;
        for (const Json& pair :
             choice_->builds.empty() ? table.value("pairs", Json::array()) : Json::array()) {
            require(pair.is_array() && pair.size() == 2 && pair[0] != pair[1],
                    "each of 'pairs' is a list of a baseline's name and a candidate's");
            for (const std::string& name :
                 pairs.emplace_back(std::array{filled(word_of(pair[0], "pairs"), values),
                                               filled(word_of(pair[1], "pairs"), values)})) {
                require(std::ranges::count(builds, name, &BuildSpec::name) > 0,
                        "'pairs' names '{}', which is not among the builds", name);
            }
        }
        for (size_t i = pairs.empty() ? 1 : builds.size(); i < builds.size(); ++i) {
            pairs.push_back({builds[0].name, builds[i].name});
        }
        return pairs;
    }

    void add_table(const Json& table, const storage::Properties& chosen) {
        const auto text = [&](const std::string& key) {
            return filled(text_at(table, key), chosen);
        };
        const std::vector<BuildSpec> builds = builds_of(table, chosen);
        require(table.value("rank", Json(false)).is_boolean(), "'rank' must be true or false");
        outline_.tables.push_back({text("title"),
                                   choice_->builds.empty() ? text("note") : "",
                                   {},
                                   pairs_of(table, builds, chosen),
                                   text("operator"),
                                   table.value("rank", false)});
        for_each_in(table, "cases", [&](const Json& entry) {
            const Json settings = within(table, entry, kCaseKeys);
            for (storage::Properties values : combinations(settings)) {
                values.insert(chosen.begin(), chosen.end());
                if (std::ranges::includes(values, chosen)) {
                    add_experiment(settings, builds, values);
                }
            }
        });
    }

    std::vector<Dims> sweep_of(Words dims) {
        for (std::string& text : dims) {
            const std::string name = *dimensions_.insert(dimension_of(text)).first;
            const auto given = std::ranges::find(choice_->dims, name, dimension_of);
            text = given == choice_->dims.end() ? text : *given;
        }
        return parse_sweep(dims);
    }

    void add_experiment(const Json& settings, const std::vector<BuildSpec>& builds,
                        const storage::Properties& values) {
        const auto text = [&](const std::string& key) {
            return filled(text_at(settings, key), values);
        };
        const auto words = [&](const std::string& key) {
            return filled(words_at(settings, key), values);
        };
        require(settings.value("seconds", Json(1)).is_number(), "'seconds' must be a number");
        Experiment experiment{
            .models = words("models"),
            .builds = builds,
            .shapes = words("shapes"),
            .attributes = words("attributes"),
            .sweep = sweep_of(words("dims")),
            .data = located(text("data")),
            .calibration_data = located(text("calibrate")),
            .labels = located(text("labels")),
            .metric = text("metric"),
            .seconds = choice_->seconds.value_or(settings.value("seconds", Experiment{}.seconds)),
            .label = text("label"),
            .training = training_of(settings, values),
            .generation = {.prompt_file = located(text("prompt-file"))}};
        if (settings.contains("generate")) {
            experiment.generation.new_tokens = parse_integer(text("generate")).value_or(0);
            require(experiment.generation.new_tokens > 0, "'generate' must be a number of tokens");
        }
        const Json epoch = settings.value("epoch", Json(0));
        require(epoch.is_number() && epoch >= 0, "'epoch' must be a number of samples");
        if (experiment.label.empty() &&
            std::ranges::any_of(experiment.models, is_single_operator) &&
            experiment.models.size() == 1) {
            experiment.label = trim(experiment.models[0] + " " + join(experiment.attributes, " "));
        }
        require(!experiment.models.empty(), "names no model; list some under 'models'");
        std::ranges::transform(experiment.models, experiment.models.begin(),
                               [&](const std::string& model) { return located(model); });
        for (const std::string& model : experiment.models) {
            note_command(is_program(model) ? model : "");
        }
        choose_backend(experiment);
        experiment.check();
        for (size_t i = 0; i < experiment.models.size() * experiment.sweep.size(); ++i) {
            require(++case_count_ <= kMostCases, "has more cases than the limit of {}", kMostCases);
            outline_.tables.back().cases.push_back(static_cast<int>(case_count_));
            outline_.tables.back().epochs.push_back(epoch);
        }
        study_.request.experiments.push_back(std::move(experiment));
    }

    Study study_;
    fs::path folder_;
    const StudyChoice* choice_;
    StudyOutline outline_;
    size_t case_count_ = 0;
    std::set<std::string> dimensions_;  // that some case sets
};

}  // namespace

std::vector<StudyEntry> built_in_studies() {
    std::vector<StudyEntry> entries;
    for (const auto& [name, text] : studies_files()) {
        const Json file = parse_json(text);
        entries.push_back({fs::path(name).stem().string(), file.at("title"), file.at("about")});
    }
    return entries;
}

Study load_study(const std::string& name_or_path, const StudyChoice& choice) {
    const auto texts = studies_files();
    const std::string file_name = to_lower(name_or_path) + ".json";
    const auto built_in = std::ranges::find(texts, file_name, &Resource::name);
    const fs::path path = built_in == texts.end() ? name_or_path : file_name;
    if (!path.has_extension() && !path.has_parent_path() && !fs::exists(path)) {
        Words names;
        std::ranges::transform(built_in_studies(), std::back_inserter(names), &StudyEntry::name);
        reject("there is no study '{}'; did you mean '{}'? `opscope study` lists them",
               name_or_path, nearest(name_or_path, names));
    }
    const Json file =
        built_in == texts.end() ? read_json_file(path, "a study file") : parse_json(built_in->text);
    try {
        return StudyReader(path.stem().string(), path.parent_path(), choice).read(file);
    } catch (const InputError& error) {
        reject("{}: {}", name_or_path, error.what());
    }
}

}  // namespace opscope::profiler
