// Draws a graph's scene, and lets the user pan and zoom it.
#pragma once

#include "views/graph/scene.h"
#include "views/plot/plot.h"

namespace opscope::views {

enum class Coloring : uint8_t { Time, Change, Error };

class GraphCanvas : public Plot {
    Q_OBJECT

public:
    explicit GraphCanvas(Workspace& workspace);

    /// The module `anchor` stays where it is on screen. Without one, the view starts afresh.
    void set_scene(std::shared_ptr<const GraphScene> scene, int anchor);
    [[nodiscard]] const std::shared_ptr<const GraphScene>& scene() const { return scene_; }
    void set_coloring(Coloring coloring);

    /// All of it if `whole`; otherwise no smaller than can be read, from the top.
    void fit(bool whole);
    /// Brings a selected box into view, if none is.
    void reveal_selection();
    [[nodiscard]] QRectF on_screen(const QRectF& in_scene) const;

Q_SIGNALS:
    void module_toggled(int module);

protected:
    void draw(QPainter& painter) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;

private:
    [[nodiscard]] std::optional<QRectF> place_of(int module) const;
    [[nodiscard]] bool is_selected(const SceneBox& box) const;
    [[nodiscard]] std::pair<QColor, QString> color_and_figure(const SceneBox& box) const;
    void draw_frames(QPainter& painter);
    void draw_box(QPainter& painter, const SceneBox& box, const QRectF& area);
    void draw_map(QPainter& painter);
    void zoom(double factor, QPointF center);
    void pan(QPointF by);

    Workspace& workspace_;
    std::shared_ptr<const GraphScene> scene_;
    Coloring coloring_ = Coloring::Time;
    double most_ms_ = 0;
    double most_change_ms_ = 0;
    double worst_db_ = 0;
    double scale_ = 1;
    QPointF center_;            ///< the point of the scene in the middle of the widget
    bool is_untouched_ = true;  ///< whether the user has neither panned nor zoomed this scene
    QPointF last_mouse_;
    double dragged_ = 0;
};

}  // namespace opscope::views
