// Scales, ticks and the frame that every plot draws around its data.
#pragma once

#include <QColor>
#include <QRectF>
#include <QString>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

class QPainter;
class QPolygonF;

namespace opscope::views {

/// The least and the most of some values. Those that are not finite are passed over.
struct Extent {
    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();

    void include(double value);
    [[nodiscard]] bool empty() const { return low > high; }
};

/// 1, 2 or 5 times a power of ten, and at least `least`.
double round_step(double least);

struct Axis {
    enum class Kind : uint8_t { Linear, Log, Bytes, Whole };

    QString title;
    Kind kind = Kind::Linear;
    Extent extent;
    std::function<QString(double)> format;  ///< by default the shortest number
    std::vector<double> fixed_ticks;        ///< by default round values

    /// Adds `share` of the span at each end, but does not cross an end at zero.
    void pad(double share);
    /// From 0 at the low end to 1 at the high one.
    [[nodiscard]] double share_of(double value) const;
    /// About `count` at the most.
    [[nodiscard]] std::vector<double> ticks(double count) const;
    [[nodiscard]] QString label(double value) const;
};

/// Milliseconds in a fitting unit, without trailing zeros.
QString time_tick(double ms);

struct LegendEntry {
    enum class Mark : uint8_t { Line, Dashes, Dot, Ring };

    QString name;
    QColor color;
    Mark mark = Mark::Line;
};

/// Draws a title, a legend, a grid and the axes' labels, and maps values into what is left.
class Frame {
public:
    Frame(QPainter& painter, const QRectF& bounds, const QString& title,
          const std::vector<LegendEntry>& legend, Axis x, Axis y);

    [[nodiscard]] const QRectF& area() const { return area_; }
    [[nodiscard]] QPointF at(double x, double y) const;

private:
    void draw_grid(QPainter& painter, const std::vector<double>& y_ticks) const;

    Axis x_;
    Axis y_;
    QRectF area_;
};

/// A title on the left and a legend on the right, or below if they do not fit. Gives the bottom.
double draw_heading(QPainter& painter, const QRectF& bounds, const QString& title,
                    const std::vector<LegendEntry>& legend = {});

/// One line, centred vertically, with its middle left out if it is too long.
void draw_text(QPainter& painter, const QRectF& box, const QString& text, const QColor& color,
               Qt::Alignment alignment = Qt::AlignLeft);

void draw_dot(QPainter& painter, QPointF center, double radius, const QColor& color, bool hollow);

/// A line through the points, which are also marked where there is room.
void draw_curve(QPainter& painter, const QPolygonF& points, const QColor& color);

/// The head ends `gap` short of `to`.
void draw_arrow(QPainter& painter, QPointF from, QPointF to, const QColor& color, double gap);

}  // namespace opscope::views
