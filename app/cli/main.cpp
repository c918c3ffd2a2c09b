// The grammar of the command line.
#include <CLI/CLI.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/grammar_of.h"
#include "app/cli/shared_flags.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/protocol/protocol.h"
#include "profiler/recording/identity.h"
#include "profiler/worker/serve.h"

namespace opscope::cli {
namespace {

using Action = std::function<int(const Flags&)>;

class CommandLine {
public:
    CommandLine() {
        app_.set_version_flag("--version", profiler::version_line());
        app_.require_subcommand(0, 1);
        app_.footer(
            "Exit status: 0 done; 1 a gate failed; 2 bad usage or input; 3 a gate is undecided; "
            "4 the run failed.");
        add_recording_commands();
        add_reading_commands();
        add_history_commands();
        add_search_commands();
        add_bisect_command();
        add_trace_commands();
        add_engine_commands();
        add_reference_command();
    }

    int execute(int argc, char** argv) {
        if (argc > 1 && argv[1][0] != '-' && !actions_.contains(argv[1])) {
            std::vector<std::string> names;
            names.reserve(actions_.size());
            for (const auto& [name, action] : actions_) {
                names.push_back(name);
            }
            reject("there is no command '{}'; did you mean '{}'? `opscope --help` lists them",
                   argv[1], nearest(argv[1], names));
        }
        try {
            app_.parse(argc, argv);
        } catch (const CLI::Success& request) {
            return app_.exit(request);
        } catch (const CLI::ParseError& error) {
            reject("{}; see `opscope {}--help`", error.what(),
                   actions_.contains(argv[1]) ? std::string(argv[1]) + " " : "");
        }
        require(!app_.get_subcommands().empty(),
                "give a command, such as `opscope demo`; `opscope --help` lists them");
        const CLI::App& chosen = *app_.get_subcommands().front();
        if (chosen.get_subcommands().empty()) {
            return actions_.at(chosen.get_name())(flags_);
        }
        return inner_actions_.at(chosen.get_subcommands().front())(flags_);
    }

private:
    CLI::App& command(const std::string& name, const std::string& help, Action action) {
        actions_[name] = std::move(action);
        return *app_.add_subcommand(name, help);
    }

    void add_study_command() {
        CLI::App& studying = command("study", "List the studies, or run one to its tables", study);
        studying.add_option("study", flags_.files, "A study's name, or a study file")->expected(1);
        studying.add_flag("--full", flags_.full, "Run the full-size cases, which take far longer");
        repeatable(studying, "--build", flags_.builds, "Builds in place of the study's own");
        studying.add_option("--backend", flags_.backend,
                            "The back end, for builds that do not say");
        repeatable(studying, "--dim", flags_.dims, "Sizes in place of the study's, as batch=32");
        add_threads(studying, flags_);
        add_resume(studying, flags_);
        add_origin_flags(studying, flags_);
        add_time_flags(studying, flags_, "");
        add_tolerance(studying, flags_);
        studying.add_option("-o,--output", flags_.output,
                            "The profile (default: in your cache folder)");
        studying.add_flag("--allow-commands", flags_.allow_commands,
                          "Let a study file start the workers and Python files that it names");
        add_force(studying, flags_);
    }

    void add_recording_commands() {
        CLI::App& tour = command("demo", "Record four builds of a small BERT, and show them", demo);
        tour.add_option("-o,--output", flags_.output,
                        "The profile (default: in your cache folder)");
        add_time_flags(tour, flags_, " (14)");
        add_detail_flags(tour, flags_);
        add_force(tour, flags_);

        CLI::App& recording = command("record", "Measure builds of a model side by side", record);
        recording
            .add_option(
                "model", flags_.files,
                "ONNX files, MXNet symbols, FILE.py:FUNCTION, FILE.pt2, zoo:NAME or op:TYPE")
            ->required();
        add_comparing_flags(recording, flags_, " (20)");
        recording
            .add_flag("--latency-only", flags_.latency_only, "Leave out operators and accuracy")
            ->excludes("--labels");
        add_resume(recording, flags_);
        add_origin_flags(recording, flags_);
        add_training_flags(recording, flags_,
                           "Measure whole steps: forward, loss, backward, update");
        add_generation_flags(recording, flags_, "Measure generating so many tokens",
                             /*records=*/true);

        add_study_command();

        command("worker", "Run a model for a recorder; not for direct use",
                [](const Flags&) -> int {
                    profiler::serve(profiler::kWorkerDescriptor);
                    return kDone;
                });
        command("agent", "Record for --on, on the other machine; not for direct use", agent)
            .add_option("folder", flags_.files, "A job's folder")
            ->expected(1);
    }

    void add_search_commands() {
        CLI::App& explaining =
            command("explain", "Find what makes one build slower than another", explain);
        explaining.add_option("model", flags_.files, "The model, as for record")
            ->required()
            ->expected(1);
        add_comparing_flags(explaining, flags_, " and for each round of hybrids (12)");
        repeatable(explaining, "--node", flags_.nodes,
                   "Try only these nodes; * stands for any text");
        add_training_flags(explaining, flags_,
                           "Measure whole steps: forward, loss, backward, update");

        CLI::App& tuning =
            command("tune", "Find the fastest quantization within a budget of error", tune);
        tuning.add_option("model", flags_.files, "The model")->required()->expected(1);
        repeatable(tuning, "--build", flags_.builds, "Where it will run, as runtime=onnxruntime");
        tuning.add_option("-o,--output", flags_.output, "The profile to write")->required();
        tuning.add_option("--save", flags_.save, "An ONNX file for the tuned model");
        tuning.add_option("--save-recipe", flags_.save_recipe, "A JSON file for its recipe");
        tuning.add_option("--seconds", flags_.seconds, "About how long all of it may take (120)");
        const char* budget = "The budget";
        CLI::Option* cosine =
            tuning.add_option("--min-cosine", flags_.min_cosine, "Of each sample's outputs")
                ->group(budget);
        tuning.add_option("--share", flags_.share, "The samples that must keep it (95%)")
            ->needs(cosine)
            ->group(budget);
        tuning.add_option("--min-sqnr", flags_.min_sqnr, "Of the worst output, in dB")
            ->group(budget);
        tuning.add_option("--max-drop", flags_.max_drop, "Points of top-1 accuracy or F1")
            ->group(budget);
        tuning.add_option("--max-kl", flags_.max_kl, "The mean KL divergence of the logits")
            ->group(budget);
        add_running_flags(tuning, flags_);
        add_text_flags(tuning, flags_);
        add_label_flags(tuning, flags_);
        add_timeout(tuning, flags_);
        add_report_flags(tuning, flags_);

        CLI::App& converting =
            command("convert", "Write a quantized build as an ONNX file", convert);
        converting.add_option("model", flags_.files, "An ONNX file, or zoo:NAME")
            ->required()
            ->expected(1);
        converting.add_option("--build", flags_.builds, "key=value,...")
            ->required()
            ->expected(1)
            ->allow_extra_args(false);
        converting.add_option("-o,--output", flags_.output, "The ONNX file")->required();
        converting.add_option("--calibrate", flags_.calibrate, "Data that sets the int8 ranges");
        add_input_flags(converting, flags_);
        add_text_flags(converting, flags_);
    }

    void add_bisect_command() {
        CLI::App& seeking =
            command("bisect", "Find the model or the commit that got slower", bisect);
        seeking.add_option("model", flags_.files,
                           "Models, the oldest first; or with --good, a path in the repository");
        CLI::Option* good =
            seeking.add_option("--good", flags_.good, "An older commit that is fast");
        CLI::Option* bad = seeking.add_option("--bad", flags_.bad, "A newer commit that is slow");
        CLI::Option* building =
            seeking.add_option("--run", flags_.command, "The shell command that builds a checkout");
        good->needs(bad)->needs(building);
        bad->needs(good);
        building->needs(good);
        seeking.add_option("--slower", flags_.slower, "The slowdown to look for (3%)");
        seeking.add_option("--build", flags_.builds, "key=value,...; {} is the checkout")
            ->expected(1)
            ->allow_extra_args(false);
        seeking.add_option("--seconds", flags_.seconds, "The most time for a step's first try (5)");
        add_detail_flags(seeking, flags_);
        seeking.add_option("-o,--output", flags_.output,
                           "A file for the profile that shows the regression");
        add_format(seeking, flags_, {"text", "json"});
        seeking.add_flag("--resume", flags_.resume, "Keep the steps that this command finished");
        add_running_flags(seeking, flags_);
        add_training_flags(seeking, flags_, "Measure whole steps: forward, loss, backward, update");
    }

    void add_history_commands() {
        CLI::App& history =
            command("history", "Keep a profile of each commit, and find regressions",
                    [](const Flags&) -> int {
                        reject("give add, show, get or remove; see `opscope history --help`");
                    });
        history.require_subcommand(0, 1);
        const auto action = [&](const char* name, const char* help, Action act) -> CLI::App& {
            CLI::App* inner = history.add_subcommand(name, help);
            inner->add_option("store", flags_.store, "The history's file")->required();
            inner_actions_[inner] = std::move(act);
            return *inner;
        };
        CLI::App& adding = action("add", "Add a profile to a history", history_add);
        adding.add_option("profile", flags_.files, "A profile or a trace")->required()->expected(1);
        adding.add_option("--commit", flags_.commit, "What was measured (default: the profile's)");
        adding.add_option("--parent", flags_.parent, "The commit before (default: the last added)");
        adding.add_option("--reference", flags_.reference,
                          "A name for the baseline, if it is pinned");
        adding.add_option("--series", flags_.series, "A name that keeps this job's results apart");
        adding.add_option("--label", flags_.label, "A note on the commit (default: the profile's)");
        adding.add_option("--baseline", flags_.baseline, "The parent's or the reference's build");
        adding.add_option("--candidate", flags_.candidate, "The commit's build");
        adding.add_flag("--no-profile", flags_.no_profile,
                        "Keep the measurements, and not the profile");

        CLI::App& showing = action("show", "List a history's steps and drifts", history_show);
        showing
            .add_option("--format", flags_.history_format,
                        "The format (default: by -o's extension)")
            ->transform(CLI::IsMember({"text", "json", "markdown", "html"}, CLI::ignore_case));
        showing.add_option("-o,--output", flags_.output, "A file for the report");
        showing.add_option("--last", flags_.last, "The commits to look at (500)")
            ->check(CLI::Range(1, 5000));
        add_tolerance(showing, flags_);
        showing.add_option("--drift", flags_.drift, "How far unpaired times may differ (25%)");
        showing
            .add_option("--fail-recent", flags_.fail_recent,
                        "Fail on a regression in so many last commits")
            ->check(CLI::Range(1, 5000));
        add_force(showing, flags_);

        CLI::App& getting = action("get", "Write out the profile of a commit", history_get);
        getting.add_option("--commit", flags_.commit, "The commit")->required();
        getting.add_option("--entry", flags_.entry, "Which of its profiles, counted from 1");
        getting.add_option("-o,--output", flags_.output, "The profile to write")->required();
        add_force(getting, flags_);

        action("remove", "Take a commit out of a history", history_remove)
            .add_option("--commit", flags_.commit, "The commit")
            ->required();
    }

    void add_reading_commands() {
        CLI::App& comparing = command("compare", "Report on one profile, or across two", compare);
        comparing
            .add_option("profile", flags_.files, "One profile or trace, or two; or the baseline's")
            ->required();
        comparing.add_option("-o,--output", flags_.output, "A file for the report");
        add_side_flags(comparing, flags_);
        add_format(comparing, flags_, {"text", "json", "markdown", "csv", "html", "junit"});
        add_report_flags(comparing, flags_);
        comparing.add_option("--fail-slower", flags_.fail_slower,
                             "Fail if the median or the mean grows beyond this, such as 3%");
        comparing.add_option("--fail-p99", flags_.fail_p99,
                             "Fail if the 99th percentile grows beyond this");
        comparing.add_option("--fail-cold-start", flags_.fail_cold_start,
                             "Fail if loading and the first run grow beyond this");
        comparing.add_option("--fail-memory", flags_.fail_memory,
                             "Fail if peak memory grows beyond this, such as 10%");
        comparing.add_option("--fail-kl", flags_.fail_kl,
                             "Exit 1 if a language model diverges more from its baseline");
        comparing.add_option("--fail-sqnr", flags_.fail_sqnr,
                             "Fail if an output's SQNR is below this many dB");
        add_force(comparing, flags_);

        CLI::App& viewing =
            command("view", "Open profiles in the window, or else in a browser", view);
        viewing.add_option("profile", flags_.files, "Profiles, traces or a history");
        viewing.add_option("--screenshot", flags_.output,
                           "Save the window as a PNG file, and exit");
        viewing.add_option("--view", flags_.view,
                           "overview, compare, timeline, graph, roofline, accuracy, memory, "
                           "machine, tokens or history");
        viewing.add_option("--theme", flags_.theme, "system, light or dark");
        viewing.add_option("--size", flags_.size, "The window's size, as 1920x1080");
        add_side_flags(viewing, flags_);
        add_force(viewing, flags_);
    }

    void add_trace_commands() {
        CLI::App& importing =
            command("import", "Turn other profilers' traces into a profile", import_traces);
        importing
            .add_option("trace", flags_.files,
                        "Chrome JSON, PyTorch, ONNX Runtime, MXNet, Nsight Systems or trtexec")
            ->required();
        importing.add_option("-o,--output", flags_.output, "The profile to write")->required();
        add_force(importing, flags_);

        CLI::App& exporting =
            command("export", "Write a profile in a form to share", export_profile);
        exporting
            .add_option("profile", flags_.files, "A profile or a trace; a report may take two")
            ->required();
        exporting
            .add_option("-o,--output", flags_.output,
                        "A file that ends in .html, .md, .csv, .json, .json.gz or .opscope")
            ->required();
        exporting.add_flag("--anonymize", flags_.anonymize,
                           "Replace the names of models, nodes and tensors");
        add_side_flags(exporting, flags_);
        add_report_flags(exporting, flags_);
        add_force(exporting, flags_);
    }

    void add_engine_commands() {
        CLI::App& running = command("run", "Run a model once, and save its outputs", run);
        running
            .add_option("model", flags_.files, "An ONNX file, an MXNet symbol, zoo:NAME or op:TYPE")
            ->required()
            ->expected(1);
        running.add_option("--build", flags_.builds, "key=value,...")->expected(1);
        running.add_option("--save", flags_.output, "The folder for output_0.pb, ...")->required();
        add_running_flags(running, flags_);
        add_training_flags(running, flags_,
                           "Take a step, and save the loss, gradients and weights");
        add_generation_flags(running, flags_, "Decode so many tokens greedily", /*records=*/false);
        add_setting(running, flags_, "learning-rate", "0.01 for SGD, and otherwise 0.001");
        running.add_option("--steps", flags_.steps, "Steps on the same batch (1)")
            ->check(CLI::PositiveNumber)
            ->needs("--train")
            ->group("Training");
        running.add_option("--labels", flags_.labels, "An .npy file of classes or values (seeded)")
            ->needs("--train")
            ->group("Training");

        CLI::App& cutting =
            command("extract", "Cut some nodes out of a model, as an ONNX file", extract);
        cutting.add_option("model", flags_.files, "The model")->required()->expected(1);
        cutting.add_option("--node", flags_.nodes, "Names of nodes; * stands for any text")
            ->required();
        cutting.add_option("-o,--output", flags_.output, "The ONNX file")->required();
        cutting.add_option("--save", flags_.save,
                           "A folder for what the nodes read, as input_0.pb, ...");
        add_input_flags(cutting, flags_);

        CLI::App& listing = command("zoo", "List the built-in models, or write one as ONNX", zoo);
        listing.add_option("name", flags_.files, "The model to write")->expected(1);
        listing.add_option("-o,--output", flags_.output, "The ONNX file");
        add_force(listing, flags_);

        CLI::App& describing = command("info", "Describe this installation and this machine", info);
        add_format(describing, flags_, {"text", "json"});
        describing.add_flag("-v,--verbose", flags_.verbose, "Name every operator");
        describing.add_flag("--operators", flags_.operators, "List the operators, in Markdown");
        describing.add_flag("--check-gpu", flags_.check_gpu,
                            "Test the GPU and its libraries, in under a minute");
    }

    void add_reference_command() {
        command("reference", "Print the man page, or a shell's completion",
                [this](const Flags& flags) {
                    print_result(reference(grammar_of(app_), flags.format));
                    return kDone;
                })
            .add_option("form", flags_.format, "man, bash, zsh or fish")
            ->required()
            ->transform(CLI::IsMember({"man", "bash", "zsh", "fish"}, CLI::ignore_case));
    }

    CLI::App app_{
        "Opscope tells whether a change made a model slower, where, and at what accuracy.",
        "opscope"};
    Flags flags_;
    std::map<std::string, Action> actions_;
    std::map<const CLI::App*, Action> inner_actions_;  // of the commands within commands
};

}  // namespace
}  // namespace opscope::cli

int main(int argc, char** argv) {
    namespace cli = opscope::cli;
    try {
        return cli::CommandLine().execute(argc, argv);
    } catch (const opscope::InputError& error) {
        cli::print_error(error.what());
        return cli::kBadInput;
    } catch (const std::bad_alloc&) {
        cli::print_error("out of memory; use smaller inputs");
    } catch (const std::exception& error) {
        cli::print_error(error.what());
    }
    return cli::kRunFailed;
}
