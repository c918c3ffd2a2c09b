// Reads the grammar back out of the parser, for the man page and the shells. It is all inline,
// because each source file that includes CLI11 takes long to compile.
#pragma once

#include <CLI/CLI.hpp>

#include "app/cli/reference.h"
#include "common/text.h"

namespace opscope::cli {

inline Grammar::Flag described(const CLI::Option& option) {
    Grammar::Flag flag{.names = split(option.get_name(option.get_positional(), true), ","),
                       .help = option.get_description(),
                       .takes_value = option.get_items_expected_max() > 0};
    // Only the help text tells a flag's choices, as "TEXT:{text,json}".
    if (const auto pieces = split(option.get_type_name(), "{}"); pieces.size() == 3) {
        flag.choices = split(pieces[1], ",");
    }
    return flag;
}

// A command within a command is a choice for its first word, and its flags say whose they are.
inline void add_flags(Grammar::Command& command, const CLI::App& app, const std::string& owner) {
    for (const CLI::Option* option : app.get_options()) {
        if (option != app.get_help_ptr() && (owner.empty() || !option->get_positional())) {
            command.flags.push_back(described(*option));
            command.flags.back().help.insert(0, owner.empty() ? "" : "For " + owner + ": ");
        }
    }
}

inline Grammar grammar_of(const CLI::App& app) {
    Grammar grammar{app.get_description(), app.get_footer()};
    for (const CLI::App* outer : app.get_subcommands({})) {
        Grammar::Command command{outer->get_name(), outer->get_description()};
        add_flags(command, *outer, "");
        Grammar::Flag action{.names = {"action"}};
        for (const CLI::App* inner : outer->get_subcommands({})) {
            action.choices.push_back(inner->get_name());
            action.help += inner->get_name() + ": " + inner->get_description() + ". ";
            add_flags(command, *inner, inner->get_name());
        }
        if (!action.choices.empty()) {
            command.flags.insert(command.flags.begin(), action);
        }
        grammar.commands.push_back(std::move(command));
    }
    return grammar;
}

}  // namespace opscope::cli
