// Paints the timeline's parts from what has been read for them. It never touches the file.
#pragma once

#include <QHash>
#include <QStaticText>

#include "views/plot/plot.h"
#include "views/timeline/pane.h"
#include "views/timeline/time_axis.h"

namespace opscope::views {

/// Shortened labels, laid out once. Shaping text would otherwise be most of a frame.
class Labels {
public:
    /// In the middle of the box, if there is room for a few letters.
    void draw(QPainter& painter, const QRectF& box, const std::string& text);
    /// Texts are known by their addresses, so this must be called when any is freed.
    void clear() { texts_.clear(); }

private:
    const QStaticText& shaped(const QPainter& painter, const std::string& text, int width);

    QHash<std::pair<const void*, int>, QStaticText> texts_;
};

struct PanePainter {
    QPainter& painter;
    const TimeAxis& axis;
    Workspace& workspace;
    Plot& plot;
    Labels& labels;

    void ruler(const QRectF& area, double bottom) const;
    void legend(const SideEvents& events, const QRectF& area) const;
    void pane(const Pane& pane, size_t side, double most_bytes) const;
    /// Between the rows that both panes have: those that changed, and those that are selected.
    void connectors(const Pane& upper, const Pane& lower, double top, double bottom) const;

    [[nodiscard]] QRectF box_of(Span span, const QRectF& band) const;

private:
    void caption(const Pane& pane, size_t side) const;
    void lane(const Pane& pane, const Band& band) const;
    void modules(const Pane& pane, const Band& band) const;
    void memory(const Pane& pane, const Band& band, size_t side, double most_bytes) const;
};

}  // namespace opscope::views
