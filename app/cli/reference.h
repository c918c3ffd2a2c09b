// The man page and the shells' completion, written from the command line's own grammar.
#pragma once

#include <string>
#include <vector>

namespace opscope::cli {

struct Grammar {
    struct Flag {
        std::vector<std::string> names;  ///< with their dashes, or the one name of a positional
        std::string help;
        bool takes_value = false;
        std::vector<std::string> choices;  ///< values to offer

        [[nodiscard]] bool is_positional() const { return !names.front().starts_with('-'); }
    };
    struct Command {
        std::string name;
        std::string help;
        std::vector<Flag> flags;
    };

    std::string summary;
    std::string exit_statuses;
    std::vector<Command> commands;
};

/// `form` is man, bash, zsh or fish.
std::string reference(Grammar grammar, const std::string& form);

}  // namespace opscope::cli
