#include "views/workspace/workspace.h"

#include <QScopeGuard>

#include "common/error.h"
#include "profiler/report/sides.h"
#include "views/style/text.h"

namespace opscope::views {
namespace {

// Rows are numbered afresh for each pair, so an operator is found again by its name.
Selection carried_over(const Selection& selection, const Pairing& from, const Pairing& to) {
    if (selection.rows.size() != 1) {
        return {};
    }
    const std::vector<profiler::OperatorRow>& rows = to.comparison.rows;
    const auto found = std::ranges::find(rows, from.comparison.rows[selection.rows[0]].name,
                                         &profiler::OperatorRow::name);
    return found == rows.end() ? Selection{} : Selection{{static_cast<int>(found - rows.begin())}};
}

}  // namespace

Selection selection_of(const profiler::RowGroup& group) {
    return group.rows.size() == 1
               ? Selection{group.rows}
               : Selection{group.rows, group.total.name, group.total.change.verdict};
}

void Workspace::open(std::vector<fs::path> paths, profiler::ReportChoice names,
                     Job::Failure on_failure) {
    opening_.start(
        [this, paths = std::move(paths),
         names = std::move(names)](const std::atomic<bool>& dropped) -> Job::Show {
            std::vector<profiler::OpenProfile> files;
            files.reserve(paths.size());
            for (const fs::path& path : paths) {
                files.push_back(read(path, dropped));
            }
            const auto library = std::make_shared<const Library>(
                profiler::into_sides(std::move(files), names), names.drift);
            const auto pairing = std::make_shared<const Pairing>(
                make_pairing(library, library->first_choice(names)));
            return [this, pairing] { show(pairing); };
        },
        std::move(on_failure));
}

profiler::OpenProfile Workspace::read(const fs::path& path, const std::atomic<bool>& dropped) {
    const QString name = qs(path.filename().string());
    const auto ended = qScopeGuard([&] { Q_EMIT importing(name, 100); });
    return profiler::open_profile(path, [&, told = -1](double share) mutable {
        require(!dropped, "{}: its import was stopped", path.string());
        if (const int percent = static_cast<int>(share * 99);
            std::exchange(told, percent) != percent) {
            Q_EMIT importing(name, percent);
        }
    });
}

void Workspace::close() {
    opening_.drop();
    show(nullptr);
}

void Workspace::choose(Choice choice) {
    choosing_.start(
        [this, choice, library = pairing_->library](const auto&) -> Job::Show {
            const auto pairing = std::make_shared<const Pairing>(make_pairing(library, choice));
            return [this, pairing] { show(pairing); };
        },
        [this](const std::exception_ptr& failure) { Q_EMIT failed(message_of(failure)); });
}

void Workspace::set_drift(double drift) {
    choosing_.start(
        [this, drift, shown = pairing_](const auto&) -> Job::Show {
            const auto library = std::make_shared<const Library>(shown->library->files(), drift);
            const auto pairing =
                std::make_shared<const Pairing>(make_pairing(library, shown->choice));
            return [this, pairing] { show(pairing); };
        },
        [this](const std::exception_ptr& failure) { Q_EMIT failed(message_of(failure)); });
}

void Workspace::select(Selection selection) {
    if (selection != selection_) {
        selection_ = std::move(selection);
        Q_EMIT selection_changed();
    }
}

void Workspace::show(std::shared_ptr<const Pairing> pairing) {
    choosing_.drop();
    const bool same_files = pairing && pairing_ && pairing->library == pairing_->library;
    selection_ = same_files ? carried_over(selection_, *pairing_, *pairing) : Selection{};
    pairing_ = std::move(pairing);
    if (!same_files) {
        Q_EMIT files_changed();
    }
    Q_EMIT pairing_changed();
}

}  // namespace opscope::views
