#include "profiler/launch/instances.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "common/clock.h"
#include "common/files.h"

namespace opscope::profiler {

// Children share their parent's addresses, which is a bias that no interval over them shows. So a
// parent makes way as often as a tenth of the time pays for.
bool Instances::is_parent_due() const {
    constexpr int kLeastChildren = 3;
    return children_ >= kLeastChildren && seconds_since(launched_ns_) > 10 * parent_seconds_;
}

void Instances::launch() {
    dismiss();
    if (worker_ && is_parent_due()) {
        end();
        close();
    }
    if (!worker_ && !launched_) {
        launched_ns_ = now_ns();
        launched_ = std::make_unique<Process>(command_, cpus_);
    }
}

void Instances::preload(const Json& load) {
    launch();
    end();
    if (launched_) {
        worker_ = std::make_unique<Worker>(std::move(launched_), *cancel_, patience_seconds_);
        if (worker_->offers("fork")) {
            Json request = load;
            request["request"] = "preload";
            worker_->send(request);
            awaits_preload_ = true;
        }
    }
}

void Instances::start(const Json& load) {
    preload(load);
    if (std::exchange(awaits_preload_, false)) {
        worker_->await_reply();
        parent_seconds_ = seconds_since(launched_ns_);
    }
    if (worker_->offers("fork")) {
        present_ = worker_->ask({{"request", "fork"}}).at("pid");
        ++children_;
    } else {
        present_ = worker_->process().id();
    }
    waited_ns_ = 0;
}

void Instances::dismiss() {
    if (std::exchange(present_, 0) == 0) {
        return;
    }
    if (children_ > 0) {
        worker_->send({{"request", "exit"}});
        awaits_exit_ = true;
    } else {
        worker_->process().kill();
        dying_ = std::move(worker_);
    }
}

void Instances::end() {
    dismiss();
    dying_.reset();
    if (std::exchange(awaits_exit_, false)) {
        worker_->await_reply();
    }
}

void Instances::close() {
    launched_.reset();
    worker_.reset();
    dying_.reset();
    awaits_preload_ = awaits_exit_ = false;
    present_ = 0;
    children_ = 0;
}

int64_t Instances::take_waited_ns() {
    int64_t all = 0;
    std::error_code gone;
    for (fs::directory_iterator thread(fmt::format("/proc/{}/task", present_), gone);
         thread != fs::directory_iterator(); thread.increment(gone)) {
        int64_t running = 0;
        int64_t waiting = 0;
        std::ifstream(thread->path() / "schedstat") >> running >> waiting;
        all += waiting;
    }
    return std::max<int64_t>(all - std::exchange(waited_ns_, all), 0);  // a thread may have ended
}

void Instances::set_patience(double seconds) {
    patience_seconds_ = seconds;
    if (worker_) {
        worker_->set_patience(seconds);
    }
}

}  // namespace opscope::profiler
