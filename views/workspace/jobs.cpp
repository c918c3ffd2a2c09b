#include "views/workspace/jobs.h"

#include <algorithm>

namespace opscope::views {

namespace {

template <typename T>
T take_first(std::deque<T>& queue, std::mutex& mutex) {
    const std::scoped_lock lock(mutex);
    T first = std::move(queue.front());
    queue.pop_front();
    return first;
}

}  // namespace

// A long import or layout must leave threads for the timeline, also on a machine with one core.
Jobs::Jobs() {
    pool_.setMaxThreadCount(std::max(pool_.maxThreadCount(), 4));
    connect(
        this, &Jobs::one_posted, this, [this] { take_first(posted_, mutex_)(); },
        Qt::QueuedConnection);
}

Jobs::~Jobs() {
    pool_.waitForDone();
    const std::scoped_lock lock(mutex_);
    posted_.clear();
}

void Jobs::post(std::function<void()> action) {
    const std::scoped_lock lock(mutex_);
    posted_.push_back(std::move(action));
    Q_EMIT one_posted();
}

void Jobs::add(Task task) {
    if (pending_++ == 0) {
        Q_EMIT busy_changed(true);
    }
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(task));
    pool_.start([this] { run_next(); });
}

void Jobs::run_next() {
    Continuation continuation = take_first(waiting_, mutex_)();
    post([this, continuation = std::move(continuation)] {
        continuation();
        if (--pending_ == 0) {
            Q_EMIT busy_changed(false);
        }
    });
}

void Job::start(Work work, Failure on_failure) {
    drop();
    dropped_ = std::make_shared<std::atomic<bool>>(false);
    jobs_.add([dropped = dropped_, work = std::move(work), on_failure = std::move(on_failure)] {
        Show show;
        try {
            show = *dropped ? Show() : work(*dropped);
        } catch (...) {
            show = [on_failure, failure = std::current_exception()] { on_failure(failure); };
        }
        return [dropped, show = std::move(show)] {
            if (!dropped->exchange(true) && show) {
                show();
            }
        };
    });
}

void Job::drop() {
    if (dropped_) {
        *dropped_ = true;
    }
}

QString message_of(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const std::exception& error) {
        return QString::fromUtf8(error.what());
    }
}

}  // namespace opscope::views
