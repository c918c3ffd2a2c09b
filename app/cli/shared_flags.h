// The flags that several commands take. Each function declares some, to be read into `flags`.
#pragma once

#include <CLI/CLI.hpp>

#include "app/cli/commands.h"

namespace opscope::cli {

/// Each use of the flag takes one value, so that a model may follow it.
CLI::Option* repeatable(CLI::App& command, const std::string& name,
                        std::vector<std::string>& values, const std::string& help);
void add_force(CLI::App& command, Flags& flags);
void add_resume(CLI::App& command, Flags& flags);
void add_time_flags(CLI::App& command, Flags& flags, const std::string& usual);
/// What `record` and `study` may say of a recording, and where it runs.
void add_origin_flags(CLI::App& command, Flags& flags);
void add_input_flags(CLI::App& command, Flags& flags);
void add_threads(CLI::App& command, Flags& flags);
void add_running_flags(CLI::App& command, Flags& flags);
void add_setting(CLI::App& command, Flags& flags, const std::string& key, const std::string& help);
void add_generation_flags(CLI::App& command, Flags& flags, const std::string& help, bool records);
void add_text_flags(CLI::App& command, Flags& flags);
void add_label_flags(CLI::App& command, Flags& flags);
void add_timeout(CLI::App& command, Flags& flags);
/// Of `record` and `explain`.
void add_comparing_flags(CLI::App& command, Flags& flags, const std::string& usual_seconds);
void add_training_flags(CLI::App& command, Flags& flags, const std::string& help);
void add_tolerance(CLI::App& command, Flags& flags);
void add_detail_flags(CLI::App& command, Flags& flags);
void add_report_flags(CLI::App& command, Flags& flags);
void add_side_flags(CLI::App& command, Flags& flags);
void add_format(CLI::App& command, Flags& flags, std::vector<std::string> formats);

}  // namespace opscope::cli
