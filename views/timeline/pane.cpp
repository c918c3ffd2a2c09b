#include "views/timeline/pane.h"

#include <algorithm>

namespace opscope::views {
namespace {

using Kind = Band::Kind;

// From the top down, as if nothing were scrolled, and with no place across.
std::vector<Band> stack(const Pane& pane, double line, double room) {
    std::vector<Band> bands;
    double top = 0;
    const auto add = [&](Kind kind, int index, double height) {
        bands.push_back({kind, index, QRectF(0, top, 0, std::floor(height))});
        top += std::floor(height);
    };
    const ShownRun& run = *pane.run;
    if (run.events->is_recording()) {
        const double modules = static_cast<double>(run.modules.size()) * (line + 5);
        const double spare = std::max(room - modules, 3.5 * line);
        const double operators = std::clamp(spare * 0.45, 1.6 * line, 4 * line);
        if (!run.memory.empty()) {
            add(Kind::Memory, 0, spare - operators);
        }
        for (int depth = 0; depth < std::ssize(run.modules); ++depth) {
            add(Kind::Modules, depth, line + 5);
        }
        add(Kind::Lane, pane.timeline().lanes()[0].id, operators);
        return bands;
    }
    int track = -1;
    for (const storage::Lane& lane : pane.timeline().lanes()) {
        const bool is_first = std::exchange(track, lane.track) != lane.track;
        if (is_first) {
            add(Kind::Track, track, line + 6);
        }
        if (is_first || !pane.folded.contains(track)) {
            add(Kind::Lane, lane.id, line + 4);
            bands.back().folded = pane.folded.contains(track);
        } else {
            const auto title =
                std::ranges::find(bands.rbegin(), bands.rend(), Kind::Track, &Band::kind);
            bands.insert(title.base(), {Kind::Lane, lane.id, bands.back().area, true});
        }
    }
    return bands;
}

}  // namespace

const Band* Pane::band_of(int lane) const {
    const auto found = std::ranges::find_if(
        bands, [&](const Band& band) { return band.kind == Kind::Lane && band.index == lane; });
    return found == bands.end() ? nullptr : &*found;
}

double Pane::wanted_height(double line) const {
    const std::vector<Band> all = stack(*this, line, 0);
    return line + 8 + (all.empty() ? 0 : all.back().area.bottom());
}

void Pane::arrange(const QRectF& bounds, double line, bool mirrored) {
    mirrored = mirrored && run->events->is_recording();
    const double heading = std::floor(line + 8);
    area = mirrored ? bounds.adjusted(0, 0, 0, -heading) : bounds.adjusted(0, heading, 0, 0);
    caption = {bounds.left(), mirrored ? area.bottom() : bounds.top(), bounds.width(), heading};
    bands = stack(*this, line, area.height());
    content_height = bands.empty() ? 0 : bands.back().area.bottom();
    scroll = std::clamp(scroll, 0.0, std::max(content_height - area.height(), 0.0));
    for (Band& band : bands) {
        const double top = mirrored ? content_height - band.area.bottom() : band.area.top();
        band.area = {area.left(), std::floor(area.top() + top - scroll), area.width(),
                     band.area.height()};
    }
    std::erase_if(bands, [&](const Band& band) { return !band.area.intersects(area); });
}

void Pane::scroll_to(int lane, double line) {
    if (const Band* shown = band_of(lane); shown != nullptr && area.contains(shown->area)) {
        return;
    }
    folded.erase(timeline().lane(lane).track);
    for (const Band& band : stack(*this, line, area.height())) {
        if (band.kind == Kind::Lane && band.index == lane) {
            scroll = band.area.center().y() - area.height() / 2;
        }
    }
}

}  // namespace opscope::views
