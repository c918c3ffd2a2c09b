#include "views/shared/jobs.h"

#include <algorithm>

namespace opscope::views {

// A long import or layout must leave threads for the timeline, also on a machine with one core.
Jobs::Jobs() {
    pool_.setMaxThreadCount(std::max(pool_.maxThreadCount(), 4));
}

Jobs::~Jobs() {
    pool_.waitForDone();
}

void Job::start(Work work, Failure on_failure) {
    drop();
    dropped_ = std::make_shared<std::atomic<bool>>(false);
    if (jobs_.pending_++ == 0) {
        Q_EMIT jobs_.busy_changed(true);
    }
    jobs_.pool_.start([jobs = &jobs_, dropped = dropped_, work = std::move(work),
                       on_failure = std::move(on_failure)] {
        Show show;
        try {
            show = *dropped ? Show() : work(*dropped);
        } catch (...) {
            show = [on_failure, failure = std::current_exception()] { on_failure(failure); };
        }
        auto finish = [jobs, dropped, show = std::move(show)] {
            if (!dropped->exchange(true) && show) {
                show();
            }
            if (--jobs->pending_ == 0) {
                Q_EMIT jobs->busy_changed(false);
            }
        };
        QMetaObject::invokeMethod(jobs, std::move(finish), Qt::QueuedConnection);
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
