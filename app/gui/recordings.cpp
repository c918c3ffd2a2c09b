#include "app/gui/recordings.h"

#include "engine/core/options.h"
#include "engine/zoo/zoo.h"
#include "profiler/request/cache_output.h"
#include "profiler/request/demo.h"
#include "profiler/request/runtimes.h"
#include "profiler/study/study.h"
#include "views/record/record_form.h"
#include "views/style/text.h"

namespace opscope::gui {

using profiler::into_cache;
using views::qs;

views::RecordDialog* own_recording(const QStringList& models, QWidget* parent) {
    views::RecordOffers offers;
    for (const engine::ZooEntry& entry : engine::zoo_entries()) {
        offers.models << qs(engine::kZooPrefix) + qs(entry.name);
    }
    std::map<std::string_view, std::string_view> choices;
    for (const engine::OptionKey& key : engine::option_keys()) {
        choices.emplace(key.name, key.choices);
    }
    for (const profiler::RuntimeKey& key : profiler::runtime_keys()) {
        choices.emplace(key.name, key.choices);
    }
    for (const std::string& key : profiler::build_keys()) {
        const std::string_view own = choices.contains(key) ? choices.at(key) : "";
        offers.keys.push_back({qs(key), qs(own).split(' ', Qt::SkipEmptyParts)});
    }
    return new views::RecordDialog(new views::RecordForm(std::move(offers), models), parent);
}

views::RecordDialog* demo_recording(QWidget* parent) {
    const profiler::Experiment demo{.models = {profiler::kDemoModel},
                                    .builds = profiler::parse_builds(profiler::demo_builds(), 0),
                                    .seconds = profiler::kDemoSeconds};
    return new views::RecordDialog(
        QObject::tr("A small BERT, four ways"),
        QObject::tr("With 32-bit and 64-bit indices, and in signed and shifted int8."),
        {"opscope", "demo"}, into_cache({.experiments = {demo}}, "demo"), parent);
}

views::RecordDialog* study_recording(const QString& name, QWidget* parent) {
    const profiler::Study study = profiler::load_study(name.toStdString());
    const std::vector<profiler::StudyEntry> entries = profiler::built_in_studies();
    const auto entry = std::ranges::find(entries, name.toStdString(), &profiler::StudyEntry::name);
    return new views::RecordDialog(qs(entry->title), qs(entry->about), {"opscope", "study", name},
                                   into_cache(study.request, "study-" + study.name), parent);
}

std::vector<views::StartPage::Offer> study_offers() {
    std::vector<views::StartPage::Offer> offers;
    for (const profiler::StudyEntry& entry : profiler::built_in_studies()) {
        offers.push_back({qs(entry.name), qs(entry.title)});
    }
    return offers;
}

}  // namespace opscope::gui
