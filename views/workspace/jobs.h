// Work that runs off the interface thread, and hands its result back to it.
#pragma once

#include <QObject>
#include <QThreadPool>
#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>

namespace opscope::views {

/// The threads of one window. It must outlive every `Job` made from it.
class Jobs : public QObject {
    Q_OBJECT

public:
    Jobs();
    Jobs(const Jobs&) = delete;
    Jobs& operator=(const Jobs&) = delete;
    ~Jobs() override;

    /// Whether all work has ended, and its results have been shown.
    [[nodiscard]] bool idle() const { return pending_ == 0; }

    /// From any thread: runs `action` on the interface thread, after those posted before it.
    void post(std::function<void()> action);

Q_SIGNALS:
    void busy_changed(bool busy);
    /// From another thread.
    void one_posted();

private:
    friend class Job;

    using Continuation = std::function<void()>;
    using Task = std::function<Continuation()>;

    /// Runs the task on another thread, and then its continuation on this one.
    void add(Task task);
    void run_next();

    // Tasks change threads under this lock. ThreadSanitizer sees it, and would not see Qt's.
    std::mutex mutex_;
    std::deque<Task> waiting_;
    std::deque<Continuation> posted_;
    QThreadPool pool_;
    int pending_ = 0;
};

/// One piece of work at a time: starting another, or destroying this, drops the one before.
class Job {
public:
    /// Runs on the interface thread, unless the work was dropped.
    using Show = std::function<void()>;
    /// Runs on another thread, so it may touch only what it owns. It may stop once `dropped` is
    /// set.
    using Work = std::function<Show(const std::atomic<bool>& dropped)>;
    using Failure = std::function<void(const std::exception_ptr&)>;

    explicit Job(Jobs& jobs) : jobs_(jobs) {}
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job() { drop(); }

    void start(Work work, Failure on_failure);
    void drop();
    [[nodiscard]] bool running() const { return dropped_ && !*dropped_; }

private:
    Jobs& jobs_;
    std::shared_ptr<std::atomic<bool>> dropped_;
};

QString message_of(const std::exception_ptr& failure);

}  // namespace opscope::views
