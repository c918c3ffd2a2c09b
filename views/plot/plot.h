// A picture whose marks have tooltips and can be clicked, and which saves as PNG or SVG.
#pragma once

#include <QWidget>
#include <functional>
#include <vector>

namespace opscope::views {

/// How far the mouse may move, in pixels, before a click becomes a drag.
inline constexpr double kClickSlack = 5;

class Plot : public QWidget {
    Q_OBJECT

public:
    struct Mark {
        QRectF area;
        std::function<QString()> tooltip;
        std::function<void()> click;
        std::function<void()> double_click;
    };
    /// Draws within `bounds`, and adds a mark for whatever can be pointed at.
    using Draw = std::function<void(QPainter& painter, const QRectF& bounds, Plot& plot)>;

    explicit Plot(const char* object_name, Draw draw = {});

    void set_drawing(Draw draw);
    void add_mark(Mark mark) { marks_.push_back(std::move(mark)); }
    /// As last drawn. A later one lies over an earlier.
    [[nodiscard]] const std::vector<Mark>& marks() const { return marks_; }

    /// SVG if the name ends in ".svg", and otherwise PNG at twice the size. Throws if it cannot.
    void save(const QString& path);

protected:
    virtual void draw(QPainter& painter);
    /// One without actions if there is none.
    [[nodiscard]] virtual Mark mark_at(QPointF point) const;

    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;

private:
    void paint_on(QPaintDevice& device);
    QImage picture();
    void ask_and_save();

    Draw draw_;
    std::vector<Mark> marks_;
};

/// A square around a point, large enough to hit.
QRectF around(QPointF center, double radius);

/// In the middle of a plot that has nothing to show.
void draw_empty(QPainter& painter, const QRectF& bounds, const QString& text);

}  // namespace opscope::views
