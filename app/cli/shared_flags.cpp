#include "app/cli/shared_flags.h"

#include "profiler/request/generation.h"

namespace opscope::cli {

CLI::Option* repeatable(CLI::App& command, const std::string& name,
                        std::vector<std::string>& values, const std::string& help) {
    return command.add_option(name, values, help)->allow_extra_args(false);
}

void add_force(CLI::App& command, Flags& flags) {
    command.add_flag("--force", flags.force, "Replace an existing file");
}

void add_resume(CLI::App& command, Flags& flags) {
    command.add_flag("--resume", flags.resume, "Go on with the profile that this command began");
}

void add_time_flags(CLI::App& command, Flags& flags, const std::string& usual) {
    command.add_option("--seconds", flags.seconds,
                       "The most time for each case" + usual + "; eight trials always run");
    command.add_flag("--no-early-stop", flags.no_early_stop,
                     "Use all of it, even once the verdict is clear");
}

void add_origin_flags(CLI::App& command, Flags& flags) {
    command.add_option("--commit", flags.commit, "Your commit, to be saved in the profile");
    command.add_option("--label", flags.label, "Any text, to be saved in the profile");
    command.add_option("--on", flags.on, "Record elsewhere: ssh://HOST or slurm[:OPTIONS]");
    command.add_option("--package", flags.package, "An archive of Opscope to send to the host");
}

void add_input_flags(CLI::App& command, Flags& flags) {
    repeatable(command, "--shape", flags.shapes, "An input's shape, as INPUT=1x3x224x224");
    repeatable(command, "--dim", flags.dims, "Sizes for a dynamic dimension, as batch=1,8,32");
    command.add_option("--data", flags.data, "Inputs: .npy, .npz, or a folder with input_0.pb");
    repeatable(command, "--attr", flags.attributes, "An attribute of op:TYPE, as KEY=VALUE");
    command.add_option("--seed", flags.seed, "The seed of generated inputs");
    add_force(command, flags);
}

void add_threads(CLI::App& command, Flags& flags) {
    command.add_option("--threads", flags.threads, "Threads, for builds that do not say")
        ->check(CLI::Range(1, 1024));
}

void add_running_flags(CLI::App& command, Flags& flags) {
    add_input_flags(command, flags);
    command.add_option("--calibrate", flags.calibrate, "Data that sets the int8 ranges");
    add_threads(command, flags);
}

void add_setting(CLI::App& command, Flags& flags, const std::string& key, const std::string& help) {
    command
        .add_option_function<std::string>(
            "--" + key, [&flags, key](const std::string& value) { flags.training[key] = value; },
            help)
        ->needs("--train")
        ->group("Training");
}

void add_generation_flags(CLI::App& command, Flags& flags, const std::string& help, bool records) {
    const char* group = "Language models";
    command.add_option("--generate", flags.generate, help)
        ->check(CLI::Range(1, (1 << 24) - 1))
        ->excludes("--train")
        ->group(group);
    command
        .add_option_function<std::string>(
            "--prompt-tokens",
            [&flags](const std::string& counts) {
                flags.dims.push_back(profiler::kPromptTokensDim + ("=" + counts));
            },
            records ? "The prompt's length (128); a list makes a case of each"
                    : "The length of a seeded prompt (128)")
        ->needs("--generate")
        ->group(group);
    if (records) {
        command.add_option("--prompt-file", flags.prompt_file, "Text to prompt and score with")
            ->needs("--generate")
            ->group(group);
    }
}

void add_text_flags(CLI::App& command, Flags& flags) {
    command.add_option("--text", flags.text, "Inputs for a text model: a sample on each line");
    command.add_option("--tokenizer", flags.tokenizer, "For text (the model's tokenizer.json)");
}

void add_label_flags(CLI::App& command, Flags& flags) {
    command.add_option("--labels", flags.labels,
                       "The right answers for --data, to score each build");
    command.add_option("--metric", flags.metric, "How to score (default: by the labels)")
        ->transform(CLI::IsMember({"top1", "span"}, CLI::ignore_case));
}

void add_timeout(CLI::App& command, Flags& flags) {
    command
        .add_option("--timeout", flags.timeout, "Seconds that a worker may take over one answer")
        ->check(CLI::PositiveNumber);
}

void add_comparing_flags(CLI::App& command, Flags& flags, const std::string& usual_seconds) {
    repeatable(command, "--build", flags.builds, "[NAME:]key=value,...; the first is the baseline");
    command.add_option("-o,--output", flags.output, "The profile to write")->required();
    add_time_flags(command, flags, usual_seconds);
    add_running_flags(command, flags);
    add_text_flags(command, flags);
    add_timeout(command, flags);
    add_label_flags(command, flags);
    add_report_flags(command, flags);
}

void add_training_flags(CLI::App& command, Flags& flags, const std::string& help) {
    command.add_flag("--train", flags.train, help)->group("Training");
    add_setting(command, flags, "loss",
                "auto, cross-entropy, mse, or own, if the output is the loss");
    add_setting(command, flags, "loss-of", "The output that the loss reads (the first)");
    add_setting(command, flags, "optimizer", "sgd, adam or lamb");
    add_setting(command, flags, "momentum", "Of SGD, or Adam's first moment (0.9)");
    add_setting(command, flags, "weight-decay", "Added to SGD's gradient; decoupled otherwise (0)");
    add_setting(command, flags, "statistics", "BatchNorm's: batch or frozen");
    add_setting(command, flags, "freeze", "Weights to leave alone, as 'conv1.*,fc.bias'");
    add_setting(command, flags, "input-gradients", "off, or on for those of the inputs too");
}

void add_tolerance(CLI::App& command, Flags& flags) {
    command.add_option("--tolerance", flags.tolerance, "The smallest change that matters (1%)");
}

void add_detail_flags(CLI::App& command, Flags& flags) {
    command.add_flag("-v,--verbose", flags.verbose, "Show every comparison and every figure");
    command.add_option("--rows", flags.rows, "Operators in a table (a few; 10 if verbose)");
}

void add_report_flags(CLI::App& command, Flags& flags) {
    add_tolerance(command, flags);
    add_detail_flags(command, flags);
    command.add_option("--by", flags.by, "How tables group operators (default: automatic)")
        ->transform(CLI::IsMember({"node", "type", "module", "repeat"}, CLI::ignore_case));
}

void add_side_flags(CLI::App& command, Flags& flags) {
    command.add_option("--baseline", flags.baseline, "The build to compare with");
    command.add_option("--candidate", flags.candidate, "The build to judge");
    command.add_option("--against", flags.against,
                       "The candidate's files, where a side has several");
    command.add_option("--drift", flags.drift, "How far unchanged files may differ, such as 10%");
}

void add_format(CLI::App& command, Flags& flags, std::vector<std::string> formats) {
    command.add_option("--format", flags.format, "The form of the result")
        ->transform(CLI::IsMember(std::move(formats), CLI::ignore_case));
}

}  // namespace opscope::cli
