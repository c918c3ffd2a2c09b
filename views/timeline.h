// One run of each build, one above the other on a shared time axis.
#pragma once

#include <QWidget>
#include <optional>
#include <vector>

#include "profiler/analysis/statistics.h"
#include "views/time_axis.h"

namespace opscope::views {

struct Slice {
    double start = 0;
    double end = 0;
    QString name;
    QString type;
    QColor color;
    int row = -1;  ///< in the operator table
    profiler::Verdict verdict = profiler::Verdict::Undecided;
};

struct Track {
    QString title;
    std::vector<Slice> slices;  ///< in order of their start, and not overlapping
};

class Timeline : public QWidget {
    Q_OBJECT

public:
    explicit Timeline(QWidget* parent = nullptr);

    void set_tracks(std::vector<Track> tracks);
    /// Outlines the row's slices, and brings them into view.
    void select_row(int row);

    [[nodiscard]] const std::vector<Track>& tracks() const { return tracks_; }
    [[nodiscard]] const TimeAxis& axis() const { return axis_; }
    [[nodiscard]] QRectF slice_rect(size_t track, const Slice& slice) const;

    [[nodiscard]] QSize minimumSizeHint() const override;

Q_SIGNALS:
    void row_clicked(int row);

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;

private:
    [[nodiscard]] QRectF lane(size_t track) const;
    [[nodiscard]] const Slice* slice_at(QPointF point) const;
    [[nodiscard]] std::optional<QRectF> selection_rect(size_t track) const;
    void show_all();
    void paint_ruler(QPainter& painter) const;
    void paint_track(QPainter& painter, size_t track) const;
    void paint_selection(QPainter& painter) const;

    std::vector<Track> tracks_;
    TimeAxis axis_;
    int selected_ = -1;
    double last_x_ = 0;
    double dragged_ = 0;
};

}  // namespace opscope::views
