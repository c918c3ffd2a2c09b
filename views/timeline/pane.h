// One build's part of the timeline: where its lanes lie, and the slices that were read for them.
#pragma once

#include <QRectF>
#include <set>

#include "views/timeline/shown_run.h"

namespace opscope::views {

struct Band {
    enum class Kind : uint8_t { Track, Lane, Modules, Memory };

    Kind kind = Kind::Lane;
    int index = 0;  ///< of the track, the lane or the depth
    QRectF area;
    /// A folded track's lanes share one area, the deepest first, and show no ranges. So what shows
    /// is the outermost operators.
    bool folded = false;
};

struct Pane {
    std::shared_ptr<const ShownRun> run;
    std::set<int> folded;        ///< the tracks that show only their operators
    std::vector<bool> matching;  ///< by name, during a search
    std::map<int, std::vector<storage::Slice>> slices;  ///< by lane
    double scroll = 0;

    QRectF caption;
    QRectF area;
    std::vector<Band> bands;  ///< those that show
    double content_height = 0;

    [[nodiscard]] const storage::Timeline& timeline() const { return run->events->timeline; }
    [[nodiscard]] const Band* band_of(int lane) const;
    [[nodiscard]] bool shows(const Band& band, const storage::Slice& slice) const {
        return !band.folded || timeline().names()[slice.name].kind != storage::EventKind::Range;
    }

    /// `line` is the height of a line of text. A mirrored recording has its operators at the top.
    void arrange(const QRectF& bounds, double line, bool mirrored);
    /// The height that shows all lanes.
    [[nodiscard]] double wanted_height(double line) const;
    void scroll_to(int lane, double line);
};

}  // namespace opscope::views
