// Opens traces of 10 and 100 million events in the real window, and zooms and pans through them.
// usage: timeline_benchmark [FOLDER], which keeps the profiles for the next time.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <QApplication>
#include <QKeyEvent>
#include <QProcess>
#include <QSettings>
#include <fstream>
#include <random>

#include "app/gui/main_window.h"
#include "common/clock.h"
#include "storage/file/writer.h"
#include "storage/timeline/writer.h"
#include "views/style/theme.h"
#include "views/timeline/timeline_canvas.h"
#include "views/window/profile_page.h"

namespace opscope {
namespace {

constexpr int kThreads = 6;
constexpr int kNames = 400;

// On each of six threads, layers hold operators, which hold calls, which launch kernels on a stream
// of the thread's own: 24 lanes, all busy.
void write_events(storage::TimelineWriter& out, int64_t count) {
    std::mt19937_64 random(count);
    for (int name = 0; name < kNames; ++name) {
        constexpr std::array kKinds{storage::EventKind::Range, storage::EventKind::Op,
                                    storage::EventKind::Api, storage::EventKind::Kernel};
        const storage::EventKind kind = kKinds[name % 4];
        out.add_name({fmt::format("{}_number_{}_of_the_model", name_of(kind), name), kind});
    }
    const auto name = [&](int kind) {
        return static_cast<int>(random() % (kNames / 4)) * 4 + kind;
    };
    for (int thread = 0; thread < kThreads; ++thread) {
        const int host = out.add_track({"host", fmt::format("thread {}", thread)});
        const int stream = out.add_track({"GPU 0", fmt::format("stream {}", thread), true});
        int64_t now = 0;
        for (int64_t written = 0; written < count / kThreads; written += 25) {
            std::array<int64_t, 8> lengths{};
            std::ranges::generate(lengths,
                                  [&] { return 2000 + static_cast<int64_t>(random() % 60'000); });
            out.add_event(host, {{}, now, std::reduce(lengths.begin(), lengths.end()), name(0)});
            for (const int64_t length : lengths) {
                out.add_event(host, {{}, now, length - 100, name(1)});
                const auto call = out.add_event(host, {{}, now + 200, length / 4, name(2)});
                out.add_event(stream, {.start_ns = now + length / 3,
                                       .duration_ns = length / 2,
                                       .name = name(3),
                                       .launcher = call});
                now += length;
            }
            now += 5000;
        }
    }
}

void write_trace(const fs::path& path, int64_t count) {
    OutputFile file(path, false);
    {
        storage::ProfileWriter writer(file.path(), {});
        writer.add_case({.id = 1, .model = "trace", .builds = {{.name = "trace"}}});
        writer.add_timeline(1, "trace",
                            [&](storage::TimelineWriter& out) { write_events(out, count); });
        writer.set_complete();
    }
    file.finish();
}

void forget_cached_pages(const fs::path& path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY);
    fsync(descriptor);
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
}

double peak_megabytes() {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") {
    }
    double kibibytes = 0;
    status >> kibibytes;
    return kibibytes * 1024 / 1e6;
}

double ms_since(int64_t start_ns) {
    return static_cast<double>(now_ns() - start_ns) / 1e6;
}

// In a process of its own, so that starting Qt counts and the writer's memory does not.
void measure(const QString& path, int64_t started_ns) {
    views::apply_theme(views::ThemeChoice::Light);
    gui::MainWindow window(nullptr);
    window.resize(1920, 1080);
    window.page().start_on(views::view_named("timeline"));
    window.open({path});
    window.show();
    window.wait_until_drawn();
    auto* canvas = window.findChild<views::TimelineCanvas*>();
    canvas->repaint();
    const double first_ms = ms_since(started_ns);
    if (canvas->panes().empty() || canvas->panes()[0].slices.size() < 4 * kThreads - 4) {
        throw std::runtime_error("the timeline does not show its lanes");
    }

    std::vector<double> frames;
    std::vector<double> sharp;
    const auto press = [&](Qt::Key key) {
        const int64_t start = now_ns();
        QKeyEvent event(QEvent::KeyPress, key, {});
        QApplication::sendEvent(canvas, &event);
        canvas->repaint();
        frames.push_back(ms_since(start));
        window.wait_until_drawn();
        sharp.push_back(ms_since(start));
    };
    // From the whole trace down to single events and out again, with pans at every scale.
    const double whole = canvas->axis().span();
    while (canvas->axis().span() > 50'000) {
        for (const Qt::Key key : {Qt::Key_W, Qt::Key_D, Qt::Key_D, Qt::Key_A}) {
            press(key);
        }
    }
    while (canvas->axis().span() < whole) {
        press(Qt::Key_S);
    }
    fmt::print("{} {} {} {} {} {}\n", first_ms, peak_megabytes(), profiler::median(frames),
               profiler::quantile(frames, 0.99), profiler::median(sharp),
               profiler::quantile(sharp, 0.99));
}

struct Figure {
    const char* name;
    double limit;  // 0 for none
};

constexpr std::array<Figure, 7> kFigures{{{"bytes an event", 60},
                                          {"ms to the first timeline", 1000},
                                          {"MB of memory at the peak", 400},
                                          {"ms a frame, median", 16},
                                          {"ms a frame, 99th percentile", 16},
                                          {"ms until sharp, median", 0},
                                          {"ms until sharp, 99th percentile", 0}}};

// Each figure is the median of three processes.
std::vector<double> figures_of(const fs::path& path, int64_t count) {
    std::array<std::vector<double>, kFigures.size() - 1> samples;
    for (int repeat = 0; repeat < 3; ++repeat) {
        forget_cached_pages(path);
        QProcess child;
        child.start(QApplication::applicationFilePath(),
                    {"--measure", path.c_str(), QString::number(now_ns())});
        child.waitForFinished(-1);
        const QByteArrayList words = child.readAllStandardOutput().trimmed().split(' ');
        if (words.size() != std::ssize(samples)) {
            throw std::runtime_error(child.readAllStandardError().toStdString());
        }
        for (int i = 0; i < words.size(); ++i) {
            samples[i].push_back(words[i].toDouble());
        }
    }
    std::vector<double> figures{static_cast<double>(fs::file_size(path)) /
                                static_cast<double>(count)};
    std::ranges::transform(samples, std::back_inserter(figures), profiler::median);
    return figures;
}

int compare_sizes(const fs::path& folder) {
    std::vector<std::vector<double>> results;
    for (const int64_t count : {10'000'000, 100'000'000}) {
        const fs::path path = folder / fmt::format("{}.opscope", count);
        if (!fs::exists(path)) {
            write_trace(path, count);
        }
        results.push_back(figures_of(path, count));
    }
    fmt::print("{:32} {:>10} {:>12} {:>7}\n", "", "10 million", "100 million", "growth");
    bool met = true;
    for (size_t i = 0; i < kFigures.size(); ++i) {
        const double growth = results[1][i] / results[0][i];
        const bool missed =
            kFigures[i].limit > 0 && (results[0][i] > kFigures[i].limit || growth > 1.5);
        fmt::print("{:32} {:10.1f} {:12.1f} {:6.2f}×{}\n", kFigures[i].name, results[0][i],
                   results[1][i], growth, missed ? "  missed" : "");
        met = met && !missed;
    }
    return met ? 0 : 1;
}

}  // namespace
}  // namespace opscope

int main(int argc, char** argv) try {
    if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) {
        qputenv("QT_QPA_PLATFORM", "offscreen");
    }
    const QApplication application(argc, argv);
    const QStringList words = QApplication::arguments();
    if (words.size() == 4 && words[1] == "--measure") {
        opscope::measure(words[2], words[3].toLongLong());
        return 0;
    }
    const opscope::TemporaryFolder folder;
    return opscope::compare_sizes(words.size() > 1 ? words[1].toStdString()
                                                   : folder.path().string());
} catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
}
