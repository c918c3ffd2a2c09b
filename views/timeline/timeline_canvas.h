// Both builds' events on one time axis. Slices are read on another thread for what shows, and
// until they arrive the earlier ones are painted, stretched to fit.
#pragma once

#include <optional>

#include "views/timeline/pane_painter.h"

namespace opscope::views {

class TimelineCanvas : public Plot {
    Q_OBJECT

public:
    explicit TimelineCanvas(Workspace& workspace);

    void set_runs(const std::vector<std::shared_ptr<const ShownRun>>& runs);
    /// By side and by name. Events that do not match are dimmed; an empty list dims none.
    void set_matching(std::vector<std::vector<bool>> matching);
    /// Outlines an event, with arrows from what launched it and to what it launched.
    void set_picked(size_t side, std::vector<storage::TimelineEvent> event_and_relatives);
    void go_to(size_t side, const storage::TimelineEvent& event);
    /// Pans to the selection, if none of it shows.
    void reveal_selection();

    [[nodiscard]] const TimeAxis& axis() const { return axis_; }
    [[nodiscard]] const std::vector<Pane>& panes() const { return panes_; }

Q_SIGNALS:
    void event_clicked(size_t side, opscope::storage::EventId id);
    void range_selected(std::optional<opscope::views::Span> range);
    void failed(const QString& message);

protected:
    void draw(QPainter& painter) override;
    [[nodiscard]] Mark mark_at(QPointF point) const override;
    void resizeEvent(QResizeEvent* event) override;
    void changeEvent(QEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;

private:
    struct Hit {
        size_t side = 0;
        const Band* band = nullptr;
        const storage::Slice* slice = nullptr;
    };

    [[nodiscard]] Hit hit_at(QPointF point) const;
    [[nodiscard]] std::optional<Span> focus() const;
    [[nodiscard]] bool has_slices() const;
    void arrange();
    void moved();
    void fetch();
    void click(QPointF point);
    void draw_picked(const PanePainter& parts) const;
    void draw_range(QPainter& painter) const;

    Workspace& workspace_;
    Job fetching_;
    std::vector<Pane> panes_;
    TimeAxis axis_;
    Labels labels_;
    Span fetched_;
    double fetched_pixel_ns_ = 0;
    size_t picked_side_ = 0;
    std::vector<storage::TimelineEvent> picked_;
    std::optional<Span> range_;
    QPointF pressed_;
    QPointF mouse_;
    double dragged_ = 0;
    bool ranging_ = false;
};

}  // namespace opscope::views
