#include "profiler/bisect/git_range.h"

#include <fcntl.h>

#include "common/descriptor.h"
#include "common/error.h"
#include "common/text.h"

namespace opscope::profiler {
namespace {

// Within one of Git's hooks, these would lead every command back to the user's worktree.
std::vector<std::string> apart_from_users_tree(const std::vector<std::string>& command) {
    std::vector<std::string> words{"env",           "-u", "GIT_DIR",       "-u",
                                   "GIT_WORK_TREE", "-u", "GIT_INDEX_FILE"};
    words.insert(words.end(), command.begin(), command.end());
    return words;
}

Finished try_git(std::vector<std::string> words, const std::atomic<bool>& cancel,
                 const fs::path& folder = {}) {
    words.insert(words.begin(), {"git", "-c", "core.hooksPath=/dev/null"});
    return run_to_end({.command = apart_from_users_tree(words), .folder = folder}, cancel);
}

std::string git(const std::vector<std::string>& words, const std::atomic<bool>& cancel,
                const fs::path& folder = {}) {
    Finished done = try_git(words, cancel, folder);
    require(done.status == 0, "git {} failed: {}", words[0], last_lines(done.errors));
    if (done.output.ends_with('\n')) {
        done.output.pop_back();
    }
    return std::move(done.output);
}

std::string commit_named(const std::string& flag, const std::string& name,
                         const std::atomic<bool>& cancel) {
    const Finished done = try_git(
        {"rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}"}, cancel);
    require(done.status == 0, "{} {} names no commit{}{}", flag, name,
            done.errors.empty() ? " of this repository" : ": ", last_lines(done.errors));
    return std::string(trim(done.output));
}

}  // namespace

std::vector<Revision> commits_between(const std::string& good, const std::string& bad,
                                      const std::atomic<bool>& cancel) {
    const std::string first = commit_named("--good", good, cancel);
    const std::string last = commit_named("--bad", bad, cancel);
    require(first != last, "--good and --bad are the same commit");
    require(try_git({"merge-base", "--is-ancestor", first, last}, cancel).status == 0,
            "--good {} is not an ancestor of --bad {}; give the older commit as --good", good, bad);
    const std::string format = "--format=%H%x00%h%x00%P%x00%s";
    const std::string lines =
        git({"rev-list", format, "--max-count=1", first, "--"}, cancel) + "\n" +
        git({"rev-list", format, "--first-parent", "--reverse", first + ".." + last, "--"}, cancel);
    std::vector<Revision> revisions;
    for (const std::string& line : split(lines, "\n")) {
        if (const auto fields = split(line, std::string_view("\0", 1)); fields.size() == 4) {
            revisions.push_back(
                {fields[0], fields[1], fields[3], fields[2].find(' ') != std::string::npos});
        }
    }
    return revisions;
}

Worktrees::Worktrees(fs::path folder, const std::atomic<bool>& cancel)
    : folder_(std::move(folder)),
      cancel_(&cancel),
      prefix_(git({"rev-parse", "--show-prefix"}, cancel)) {
    remove_all();
    fs::create_directories(folder_);
}

Worktrees::~Worktrees() {
    try {
        remove_all();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run tries again
    }
}

void Worktrees::remove_all() const {
    const std::atomic<bool> never{false};
    std::error_code ignored;
    for (const fs::directory_entry& tree : fs::directory_iterator(folder_, ignored)) {
        try_git({"worktree", "remove", "--force", "--force", tree.path().string()}, never);
    }
    fs::remove_all(folder_, ignored);
}

fs::path Worktrees::check_out(const std::string& commit) {
    const fs::path tree = folder_ / commit;
    git({"worktree", "add", "--force", "--detach", tree.string(), commit}, *cancel_);
    const fs::path place = (tree / prefix_).lexically_normal();
    fs::create_directories(place);
    return place.has_filename() ? place : place.parent_path();
}

int Worktrees::run(const std::string& command, const fs::path& place,
                   const std::vector<std::string>& variables, const fs::path& log) const {
    const Descriptor printed(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    require(printed.get() >= 0, "{}: cannot be created: {}", log.string(), system_error_text());
    std::vector<std::string> words = variables;
    words.insert(words.end(), {"sh", "-c", command});
    return Child({.command = apart_from_users_tree(words),
                  .folder = place,
                  .output = printed.get(),
                  .errors = printed.get()})
        .wait(*cancel_);
}

std::vector<std::string> Worktrees::models_in(const fs::path& place, bool only_built) const {
    std::vector<std::string> names = split(
        git({"ls-files", "-z", "--others", only_built ? "--modified" : "--cached", "--", "*.onnx"},
            *cancel_, place),
        std::string_view("\0", 1));
    std::erase(names, "");
    return names;
}

}  // namespace opscope::profiler
