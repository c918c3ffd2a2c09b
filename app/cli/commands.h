// The commands of `opscope`, after their flags have been parsed. Each returns an exit status.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opscope::cli {

enum ExitStatus : uint8_t {
    kDone = 0,
    kGateFailed = 1,
    kBadInput = 2,
    kGateUndecided = 3,
    kRunFailed = 4
};

/// The flags of all commands. Each command reads those that it declares.
struct Flags {
    std::vector<std::string> files;
    std::vector<std::string> against;
    std::vector<std::string> builds;
    std::vector<std::string> shapes;
    std::vector<std::string> dims;
    std::vector<std::string> attributes;
    std::vector<std::string> nodes;
    std::string data;
    std::string labels;
    std::string metric;
    std::string backend;
    std::string save;
    std::string fail_slower;
    std::string fail_p99;
    std::string fail_cold_start;
    std::string fail_memory;
    std::optional<double> fail_sqnr;
    std::string text;
    std::optional<double> min_cosine;
    std::optional<double> min_sqnr;
    std::optional<double> max_drop;
    std::optional<double> max_kl;
    std::string share;
    std::string save_recipe;
    std::string calibrate;
    std::string output;
    std::string baseline;
    std::string candidate;
    std::string tolerance;
    std::string drift;
    std::string format = "text";
    std::string by;
    std::string view;
    std::string theme;
    std::string size;
    std::string commit;
    std::string label;
    std::string on;
    std::string package;
    std::string store;  ///< a history's file
    std::string parent;
    std::string reference;
    std::string series;
    std::string history_format;  ///< empty to go by the output's ending
    std::optional<size_t> last;
    size_t fail_recent = 0;
    size_t entry = 0;
    bool no_profile = false;
    std::string good;
    std::string bad;
    std::string command;
    std::string slower = "3%";
    std::map<std::string, std::string> training;  ///< its settings, by the names of their flags
    int64_t generate = 0;
    std::string prompt_file;
    std::string tokenizer;
    std::optional<double> fail_kl;
    int64_t steps = 1;
    bool train = false;
    uint64_t seed = 0;
    std::optional<double> seconds;
    std::optional<double> timeout;
    int threads = 0;
    std::optional<size_t> rows;
    bool verbose = false;
    bool force = false;
    bool resume = false;
    bool anonymize = false;
    bool operators = false;
    bool check_gpu = false;
    bool latency_only = false;
    bool no_early_stop = false;
    bool full = false;
    bool allow_commands = false;
};

int demo(const Flags& flags);
int record(const Flags& flags);
int study(const Flags& flags);
int explain(const Flags& flags);
int tune(const Flags& flags);
int convert(const Flags& flags);
int bisect(const Flags& flags);
int agent(const Flags& flags);
int history_add(const Flags& flags);
int history_show(const Flags& flags);
int history_get(const Flags& flags);
int history_remove(const Flags& flags);
int compare(const Flags& flags);
int view(const Flags& flags);
int import_traces(const Flags& flags);
int export_profile(const Flags& flags);
int run(const Flags& flags);
int extract(const Flags& flags);
int zoo(const Flags& flags);
int info(const Flags& flags);

}  // namespace opscope::cli
