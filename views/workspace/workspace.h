// What all views of a window share: the chosen pair of builds, and the selection.
#pragma once

#include <QObject>
#include <algorithm>

#include "views/workspace/jobs.h"
#include "views/workspace/pairing.h"

namespace opscope::views {

/// One row of the comparison, or a group of them.
struct Selection {
    std::vector<int> rows;  ///< in rising order
    std::string name;       ///< of a group
    /// Of a group that was judged together with others.
    std::optional<profiler::Verdict> verdict;

    [[nodiscard]] bool contains(int row) const { return std::ranges::binary_search(rows, row); }
    bool operator==(const Selection&) const = default;
};

Selection selection_of(const profiler::RowGroup& group);

class Workspace : public QObject {
    Q_OBJECT

public:
    [[nodiscard]] Jobs& jobs() { return jobs_; }
    /// Null until something is open.
    [[nodiscard]] const std::shared_ptr<const Pairing>& pairing() const { return pairing_; }
    [[nodiscard]] const Selection& selection() const { return selection_; }

    /// Returns at once. If a file cannot be read, what was open stays open.
    void open(std::vector<fs::path> paths, profiler::ReportChoice names, Job::Failure on_failure);
    void close();
    /// Returns at once. A selected operator stays selected if the new pair has it.
    void choose(Choice choice);
    /// Returns at once, and then shows the same pair with that allowance.
    void set_drift(double drift);
    void select(Selection selection);

Q_SIGNALS:
    /// Comes before `pairing_changed`.
    void files_changed();
    void pairing_changed();
    void selection_changed();
    /// From another thread. The last for a file says 100, however its import ends.
    void importing(const QString& name, int percent);
    void failed(const QString& message);

private:
    profiler::OpenProfile read(const fs::path& path, const std::atomic<bool>& dropped);
    void show(std::shared_ptr<const Pairing> pairing);

    Jobs jobs_;
    Job opening_{jobs_};
    Job choosing_{jobs_};
    std::shared_ptr<const Pairing> pairing_;
    Selection selection_;
};

}  // namespace opscope::views
