#include "app/cli/reference.h"

#include <fmt/format.h>

#include <map>

#include "common/text.h"
#include "engine/core/options.h"
#include "engine/zoo/zoo.h"
#include "profiler/study/study.h"

namespace opscope::cli {
namespace {

using Command = Grammar::Command;
using Flag = Grammar::Flag;

// What the parser leaves for the commands to check.
std::vector<std::string> open_choices(const std::string& flag) {
    std::vector<std::string> words;
    if (flag == "model" || flag == "name") {
        for (const engine::ZooEntry& entry : engine::zoo_entries()) {
            words.push_back(
                fmt::format("{}{}", flag == "model" ? engine::kZooPrefix : "", entry.name));
        }
    } else if (flag == "study") {
        for (const profiler::StudyEntry& entry : profiler::built_in_studies()) {
            words.push_back(entry.name);
        }
    } else if (flag == "--build") {
        for (const engine::OptionKey& key : engine::option_keys()) {
            for (const std::string& choice : split(key.choices, " ")) {
                words.push_back(fmt::format("{}={}", key.name, choice));
            }
        }
    }
    return words;
}

std::string escaped(std::string_view text, const std::map<char, std::string_view>& replacements) {
    std::string result;
    for (const char letter : text) {
        const auto found = replacements.find(letter);
        result += found == replacements.end() ? std::string_view(&letter, 1) : found->second;
    }
    return result;
}

std::string roff(std::string_view text) {
    return "\\&" + escaped(text, {{'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}});
}

std::string man_page(const Grammar& grammar) {
    std::string page = fmt::format(
        ".TH OPSCOPE 1 \"\" \"Opscope {}\"\n.SH NAME\nopscope \\- compare builds of a neural "
        "network\n.SH SYNOPSIS\n.B opscope\n.I COMMAND\n.RI [ ARGUMENTS ]\n.SH DESCRIPTION\n{}\n"
        ".SH COMMANDS\n",
        OPSCOPE_VERSION, roff(grammar.summary));
    for (const Command& command : grammar.commands) {
        page += fmt::format(".SS opscope {}\n{}.\n", command.name, roff(command.help));
        for (const Flag& flag : command.flags) {
            page += fmt::format(".TP\n\\f{}{}\\fR{}\n{}\n", flag.is_positional() ? 'I' : 'B',
                                roff(join(flag.names, ", ")),
                                flag.takes_value && !flag.is_positional() ? " \\fIVALUE\\fR" : "",
                                roff(flag.help));
        }
    }
    return page + fmt::format(
                      ".SH EXIT STATUS\n{}\n.SH SEE ALSO\nThe manual, in \\fIshare/doc/opscope\\fR "
                      "of the installation.\n",
                      roff(grammar.exit_statuses));
}

// Bash cuts words at colons and equals signs, so the line is cut again at spaces alone.
constexpr std::string_view kBash = R"(_opscope() {{
    local words offers= line=${{COMP_LINE:0:COMP_POINT}}
    read -ra words <<<"$line"
    [[ $line == *" " ]] && words+=("")
    local word=${{words[-1]}} before=${{words[-2]}}
    if ((${{#words[@]}} == 2)); then
        offers='{}'
    else
        case "${{words[1]}} $before $word" in
{}        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
    COMPREPLY=("${{COMPREPLY[@]#"${{word%"${{word##*[:=]}}"}}"}}")
    [[ $word == -* || ${{#words[@]}} == 2 ]] || ((${{#COMPREPLY[@]}} == 0)) ||
        mapfile -t -O "${{#COMPREPLY[@]}}" COMPREPLY < <([[ $before == -* ]] || compgen -f -- "$word")
    return 0
}}
complete -o default -F _opscope opscope
)";

std::string for_bash(const Grammar& grammar) {
    std::vector<std::string> commands;
    std::string cases;
    const auto add = [&](const std::string& pattern, const std::vector<std::string>& offers) {
        cases += fmt::format("            {}) offers='{}' ;;\n", pattern, join(offers, " "));
    };
    for (const Command& command : grammar.commands) {
        commands.push_back(command.name);
        std::vector<std::string> flags;
        std::vector<std::string> positionals;
        for (const Flag& flag : command.flags) {
            if (flag.is_positional()) {
                positionals = flag.choices;
                continue;
            }
            flags.insert(flags.end(), flag.names.begin(), flag.names.end());
            for (const std::string& name : flag.takes_value ? flag.names : Flag{}.names) {
                add(fmt::format("'{} {} '*", command.name, name), flag.choices);
            }
        }
        add(fmt::format("'{} '*' -'*", command.name), flags);
        add(fmt::format("'{} '*", command.name), positionals);
    }
    return fmt::format(kBash, join(commands, " "), cases);
}

std::string zsh_argument(const Flag& flag, const std::string& name) {
    const std::string offers = escaped(join(flag.choices, " "), {{':', "\\:"}});
    if (flag.is_positional()) {
        return fmt::format("'*:{}:{{compadd {}; _files}}'", name, offers.empty() ? "--" : offers);
    }
    const std::string help =
        escaped(flag.help, {{'\'', "'\\''"}, {'[', "\\["}, {']', "\\]"}, {':', "\\:"}});
    const std::string value = offers.empty() ? ":value:_files" : ":value:(" + offers + ")";
    return fmt::format("'*{}[{}]{}'", name, help, flag.takes_value ? value : "");
}

std::string for_zsh(const Grammar& grammar) {
    std::string commands;
    std::string cases;
    for (const Command& command : grammar.commands) {
        commands +=
            fmt::format("    '{}:{}'\n", command.name, escaped(command.help, {{'\'', "'\\''"}}));
        cases += fmt::format("    {}) _arguments '--help[List the flags]'", command.name);
        for (const Flag& flag : command.flags) {
            for (const std::string& name : flag.names) {
                cases += " \\\n        " + zsh_argument(flag, name);
            }
        }
        cases += " ;;\n";
    }
    return fmt::format(
        "#compdef opscope\nlocal -a commands=(\n{})\nif ((CURRENT == 2)); then\n"
        "    _describe command commands\n    return\nfi\nshift words\n((CURRENT--))\n"
        "case $words[1] in\n{}esac\n",
        commands, cases);
}

std::string for_fish(const Grammar& grammar) {
    const auto quoted = [](std::string_view text) {
        return "'" + escaped(text, {{'\\', "\\\\"}, {'\'', "\\'"}}) + "'";
    };
    std::string lines;
    for (const Command& command : grammar.commands) {
        lines += fmt::format("complete -c opscope -f -n __fish_use_subcommand -a {} -d {}\n",
                             command.name, quoted(command.help));
        for (const Flag& flag : command.flags) {
            lines += fmt::format("complete -c opscope -n '__fish_seen_subcommand_from {}'",
                                 command.name);
            if (!flag.is_positional()) {
                for (const std::string& name : flag.names) {
                    lines +=
                        name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
                }
                const std::string_view value = flag.choices.empty() ? " -r" : " -x";
                lines += fmt::format("{} -d {}", flag.takes_value ? value : "", quoted(flag.help));
            }
            lines += fmt::format(" -a {}\n", quoted(join(flag.choices, " ")));
        }
    }
    return lines;
}

}  // namespace

std::string reference(Grammar grammar, const std::string& form) {
    for (Command& command : grammar.commands) {
        for (Flag& flag : command.flags) {
            flag.choices = flag.choices.empty() ? open_choices(flag.names.front()) : flag.choices;
        }
    }
    const std::map<std::string, std::string (*)(const Grammar&)> writers{
        {"man", man_page}, {"bash", for_bash}, {"zsh", for_zsh}, {"fish", for_fish}};
    return writers.at(form)(grammar);
}

}  // namespace opscope::cli
