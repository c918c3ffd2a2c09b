#include "views/timeline/timeline_canvas.h"

#include <QKeyEvent>
#include <QPainter>
#include <QWheelEvent>
#include <cmath>

#include "views/plot/axes.h"
#include "views/style/text.h"
#include "views/style/theme.h"

namespace opscope::views {
namespace {

constexpr double kMargin = 10;
// The share of the view's width that is read beyond each of its ends.
constexpr double kReadAhead = 0.1;

using LaneSlices = std::map<int, std::vector<storage::Slice>>;

bool pans(const QMouseEvent& event) {
    return event.buttons().testFlag(Qt::MiddleButton) ||
           event.modifiers().testFlag(Qt::ShiftModifier);
}

}  // namespace

TimelineCanvas::TimelineCanvas(Workspace& workspace)
    : Plot("timeline"), workspace_(workspace), fetching_(workspace.jobs()) {
    setFocusPolicy(Qt::StrongFocus);
    setAccessibleName(tr("Timeline"));
    setMinimumHeight(14 * fontMetrics().height());
}

void TimelineCanvas::set_runs(const std::vector<std::shared_ptr<const ShownRun>>& runs) {
    fetching_.drop();
    set_drawing({});
    labels_.clear();
    picked_.clear();
    range_.reset();
    panes_.clear();
    int64_t length = 0;
    for (const auto& run : runs) {
        panes_.push_back({run});
        length = std::max(length, run->window.end_ns - run->window.begin_ns);
    }
    axis_.reset(static_cast<double>(length));
    arrange();
    // Where the lanes do not all fit, deep stacks of calls give way to their operators.
    for (Pane& pane : panes_) {
        for (const storage::Lane& lane : pane.timeline().lanes()) {
            if (lane.depth == 4 && !pane.timeline().tracks()[lane.track].device &&
                pane.content_height > pane.area.height() && !pane.run->events->types.empty()) {
                pane.folded.insert(lane.track);
            }
        }
    }
    fetched_pixel_ns_ = 0;
    moved();
}

void TimelineCanvas::set_matching(std::vector<std::vector<bool>> matching) {
    matching.resize(panes_.size());
    for (size_t side = 0; side < panes_.size(); ++side) {
        panes_[side].matching = std::move(matching[side]);
    }
    update();
}

void TimelineCanvas::set_picked(size_t side,
                                std::vector<storage::TimelineEvent> event_and_relatives) {
    picked_side_ = side;
    picked_ = std::move(event_and_relatives);
    update();
}

void TimelineCanvas::go_to(size_t side, const storage::TimelineEvent& event) {
    const Span span = panes_[side].run->span_of(event.start_ns, event.duration_ns);
    const double length = span.end - span.start;
    const double shown = std::clamp(axis_.span(), length * 1.2, length * 60 + 1);
    axis_.show((span.start + span.end - shown) / 2, shown);
    panes_[side].scroll_to(event.id.lane, fontMetrics().height());
    moved();
}

std::optional<Span> TimelineCanvas::focus() const {
    std::optional<Span> all;
    for (const Pane& pane : panes_) {
        for (const int row : workspace_.selection().rows) {
            if (const auto found = pane.run->rows.find(row); found != pane.run->rows.end()) {
                const Span& span = found->second;
                all = all ? Span{std::min(all->start, span.start), std::max(all->end, span.end)}
                          : span;
            }
        }
    }
    if (!picked_.empty() && !panes_[picked_side_].run->events->is_recording()) {
        return panes_[picked_side_].run->span_of(picked_[0].start_ns, picked_[0].duration_ns);
    }
    return all;
}

void TimelineCanvas::reveal_selection() {
    if (!picked_.empty() &&
        workspace_.selection().rows !=
            std::vector{panes_[picked_side_].run->events->looks[picked_[0].name].row}) {
        picked_.clear();
    }
    if (const auto span = focus();
        span && !underMouse() && (span->end < axis_.start() || span->start > axis_.end())) {
        axis_.show(span->start - axis_.span() / 3, axis_.span());
    }
    moved();
}

void TimelineCanvas::arrange() {
    const double line = fontMetrics().height();
    const QRectF all = QRectF(rect()).adjusted(kMargin, line + 8, -kMargin, -line - 8);
    axis_.set_pixels(all.left(), all.width());
    if (panes_.size() == 1) {
        panes_[0].arrange(all, line, false);
    } else if (panes_.size() == 2) {
        const bool recordings = panes_[0].run->events->is_recording();
        const double gap =
            std::floor(recordings ? std::clamp(all.height() / 7, 24.0, 110.0) : line);
        const double half = std::floor((all.height() - gap) / 2);
        const double upper = recordings && !panes_[0].run->memory.empty()
                                 ? half
                                 : std::min(half, panes_[0].wanted_height(line));
        panes_[0].arrange({all.left(), all.top(), all.width(), upper}, line, false);
        panes_[1].arrange(all.adjusted(0, upper + gap, 0, 0), line, true);
    }
}

void TimelineCanvas::moved() {
    arrange();
    update();
    if (!fetching_.running() && !has_slices()) {
        fetch();
    }
}

bool TimelineCanvas::has_slices() const {
    for (const Pane& pane : panes_) {
        for (const Band& band : pane.bands) {
            if (band.kind == Band::Kind::Lane && !pane.slices.contains(band.index)) {
                return false;
            }
        }
    }
    return panes_.empty() || (fetched_pixel_ns_ == axis_.pixel_ns() &&
                              fetched_.start <= axis_.start() && axis_.end() <= fetched_.end);
}

void TimelineCanvas::fetch() {
    std::vector<std::pair<std::shared_ptr<const ShownRun>, std::vector<Band>>> wanted;
    wanted.reserve(panes_.size());
    for (const Pane& pane : panes_) {
        wanted.emplace_back(pane.run, pane.bands);
    }
    const double margin = axis_.span() * kReadAhead;
    fetching_.start(
        [this, wanted, span = Span{axis_.start() - margin, axis_.end() + margin},
         pixel_ns = axis_.pixel_ns()](const auto&) -> Job::Show {
            const auto found = std::make_shared<std::vector<LaneSlices>>();
            for (const auto& [run, bands] : wanted) {
                LaneSlices& lanes = found->emplace_back();
                for (const Band& band : bands) {
                    if (band.kind == Band::Kind::Lane) {
                        lanes[band.index] = run->events->timeline.slices(
                            band.index, run->window_of(span), static_cast<int64_t>(pixel_ns));
                    }
                }
            }
            return [this, found, span, pixel_ns] {
                for (size_t side = 0; side < panes_.size(); ++side) {
                    panes_[side].slices = std::move((*found)[side]);
                }
                fetched_ = span;
                fetched_pixel_ns_ = pixel_ns;
                moved();
            };
        },
        [this](const std::exception_ptr& failure) { Q_EMIT failed(message_of(failure)); });
}

void TimelineCanvas::draw(QPainter& painter) {
    if (panes_.empty()) {
        return;
    }
    painter.setRenderHint(QPainter::Antialiasing, false);
    const PanePainter parts{painter, axis_, workspace_, *this, labels_};
    const QRectF legend(kMargin, height() - fontMetrics().height() - 4, width() - 2 * kMargin,
                        fontMetrics().height());
    parts.ruler({kMargin, 2, width() - 2 * kMargin, fontMetrics().height() + 4.0}, legend.top());
    parts.legend(*panes_[0].run->events, legend);
    const double most_bytes =
        std::max(panes_.front().run->peak_bytes, panes_.back().run->peak_bytes);
    for (size_t side = 0; side < panes_.size(); ++side) {
        parts.pane(panes_[side], side, most_bytes);
    }
    if (panes_.size() == 2) {
        parts.connectors(panes_[0], panes_[1], panes_[0].area.bottom() - 1,
                         std::min(panes_[1].area.top(), panes_[1].caption.top()));
    }
    draw_picked(parts);
    draw_range(painter);
}

void TimelineCanvas::draw_picked(const PanePainter& parts) const {
    if (picked_.empty()) {
        return;
    }
    const Pane& pane = panes_[picked_side_];
    QPainter& painter = parts.painter;
    painter.save();
    painter.setClipRect(pane.area);
    painter.setRenderHint(QPainter::Antialiasing);
    std::optional<QPointF> own;
    for (const storage::TimelineEvent& event : picked_) {
        const Band* band = pane.band_of(event.id.lane);
        if (band == nullptr) {
            continue;
        }
        const Span span = pane.run->span_of(event.start_ns, event.duration_ns);
        const QPointF start(axis_.x_of(span.start), band->area.center().y());
        painter.setPen(QPen(theme().accent, 2));
        painter.setBrush(Qt::NoBrush);
        painter.drawRect(parts.box_of(span, band->area));
        if (&event == picked_.data()) {
            own = start;
        } else if (const bool launcher = picked_[0].launcher == event.id; own) {
            draw_arrow(painter, launcher ? start : *own, launcher ? *own : start, theme().accent,
                       0);
        }
    }
    painter.restore();
}

void TimelineCanvas::draw_range(QPainter& painter) const {
    if (!range_) {
        return;
    }
    const QRectF area(QPointF(axis_.x_of(range_->start), 1),
                      QPointF(axis_.x_of(range_->end), height()));
    painter.fillRect(area & rect(), translucent(theme().accent, 0.13));
    for (const double x : {area.left(), area.right()}) {
        painter.fillRect(QRectF(x, 0, 1, height()), theme().accent);
    }
    const QString text = time_text((range_->end - range_->start) / 1e6);
    QRectF label(0, 0, fontMetrics().horizontalAdvance(text) + 14, fontMetrics().height() + 3);
    label.moveCenter({(area & rect()).center().x(), label.height() / 2 + 2});
    if (area.intersects(rect())) {
        painter.fillRect(label, theme().accent);
        draw_text(painter, label, text, theme().base, Qt::AlignHCenter);
    }
}

TimelineCanvas::Hit TimelineCanvas::hit_at(QPointF point) const {
    for (size_t side = 0; side < panes_.size(); ++side) {
        const Pane& pane = panes_[side];
        const double time = axis_.time_at(point.x());
        double nearest = 2 * axis_.pixel_ns();
        Hit hit{side};
        // Where lanes share an area, the last is painted on top.
        for (const Band& band : pane.bands) {
            if (!(band.area & pane.area).contains(point)) {
                continue;
            }
            hit.band = &band;
            if (band.kind != Band::Kind::Lane || !pane.slices.contains(band.index)) {
                continue;
            }
            for (const storage::Slice& slice : pane.slices.at(band.index)) {
                const Span span = pane.run->span_of(slice.extent.begin_ns,
                                                    slice.extent.end_ns - slice.extent.begin_ns);
                if (const double away = std::max({span.start - time, time - span.end, 0.0});
                    away <= nearest && pane.shows(band, slice)) {
                    nearest = away;
                    hit.slice = &slice;
                }
            }
        }
        if (hit.band != nullptr) {
            return hit;
        }
    }
    return {};
}

Plot::Mark TimelineCanvas::mark_at(QPointF point) const {
    const Hit hit = hit_at(point);
    if (hit.slice == nullptr) {
        return Plot::mark_at(point);
    }
    const SideEvents& events = *panes_[hit.side].run->events;
    return {around(point, 2), [&events, slice = *hit.slice] {
                const storage::EventName& name = events.timeline.names()[slice.name];
                const std::string& label = events.label_of(slice.name);
                QString text = qs(name.text) + "\n" +
                               qs(label == name.text ? name_of(name.kind) : label) + ", " +
                               time_text(static_cast<double>(slice.duration_ns) / 1e6);
                return slice.events == 1
                           ? text
                           : text +
                                 tr("\nthe longest of %1 here").arg(counted(slice.events, "event"));
            }};
}

void TimelineCanvas::click(QPointF point) {
    const Hit hit = hit_at(point);
    if (hit.slice != nullptr) {
        range_.reset();
        Q_EMIT event_clicked(hit.side, hit.slice->id);
    } else if (hit.band != nullptr && hit.band->kind == Band::Kind::Track) {
        if (std::set<int>& folded = panes_[hit.side].folded; folded.erase(hit.band->index) == 0) {
            folded.insert(hit.band->index);
        }
    } else if (const Mark mark = Plot::mark_at(point); mark.click) {
        mark.click();
    } else {
        range_.reset();
        picked_.clear();
        Q_EMIT range_selected(range_);
    }
    moved();
}

void TimelineCanvas::resizeEvent(QResizeEvent* /*event*/) {
    moved();
}

void TimelineCanvas::changeEvent(QEvent* event) {
    labels_.clear();
    Plot::changeEvent(event);
}

// The wheel scrolls where there are more lanes than show. Elsewhere, and with Ctrl, it zooms.
void TimelineCanvas::wheelEvent(QWheelEvent* event) {
    const QPoint turn = event->angleDelta();
    const auto under = std::ranges::find_if(panes_, [&](const Pane& pane) {
        return pane.area.contains(event->position()) && pane.content_height > pane.area.height();
    });
    if (event->modifiers().testFlag(Qt::ShiftModifier)) {
        axis_.pan(turn.y());
    } else if (under != panes_.end() && !event->modifiers().testFlag(Qt::ControlModifier)) {
        under->scroll -= turn.y() / 2.0;
    } else if (turn.y() != 0) {
        axis_.zoom(std::pow(1.3, turn.y() / 120.0), event->position().x());
    }
    axis_.pan(turn.x());
    moved();
}

void TimelineCanvas::keyPressEvent(QKeyEvent* event) {
    const double x = underMouse() ? mouse_.x() : width() / 2.0;
    switch (event->key()) {
        case Qt::Key_W: axis_.zoom(1.3, x); break;
        case Qt::Key_S: axis_.zoom(1 / 1.3, x); break;
        case Qt::Key_A: axis_.pan(width() / 10.0); break;
        case Qt::Key_D: axis_.pan(-width() / 10.0); break;
        case Qt::Key_0: axis_.reset(axis_.length()); break;
        case Qt::Key_F:
            if (const std::optional<Span> span = range_ ? range_ : focus()) {
                const double length = span->end - span->start;
                axis_.show(span->start - length / 10, length * 1.2);
            }
            break;
        case Qt::Key_Escape: click({-1, -1}); break;
        default: Plot::keyPressEvent(event);
    }
    moved();
}

void TimelineCanvas::mousePressEvent(QMouseEvent* event) {
    pressed_ = mouse_ = event->position();
    dragged_ = 0;
}

void TimelineCanvas::mouseMoveEvent(QMouseEvent* event) {
    const QPointF by = event->position() - std::exchange(mouse_, event->position());
    if (!event->buttons().testAnyFlags(Qt::LeftButton | Qt::MiddleButton)) {
        return;
    }
    dragged_ += by.manhattanLength();
    const auto held = std::ranges::find_if(panes_, [&](const Pane& pane) {
        return pressed_.y() >= pane.area.top() && pressed_.y() <= pane.area.bottom();
    });
    if (held != panes_.end() && pressed_.x() > held->area.right()) {  // on its scroll bar
        held->scroll += by.y() * held->content_height / held->area.height();
    } else if (pans(*event)) {
        axis_.pan(by.x());
        if (held != panes_.end()) {
            held->scroll -= by.y();
        }
    } else if (dragged_ >= kClickSlack) {
        const auto time_at = [&](double x) {
            return std::clamp(axis_.time_at(x), 0.0, axis_.length());
        };
        range_ = {time_at(std::min(pressed_.x(), mouse_.x())),
                  time_at(std::max(pressed_.x(), mouse_.x()))};
        ranging_ = true;
    }
    moved();
}

void TimelineCanvas::mouseReleaseEvent(QMouseEvent* event) {
    if (std::exchange(ranging_, false)) {
        Q_EMIT range_selected(range_);
    } else if (event->button() == Qt::LeftButton && dragged_ < kClickSlack) {
        click(event->position());
    }
}

void TimelineCanvas::mouseDoubleClickEvent(QMouseEvent* event) {
    mousePressEvent(event);
    dragged_ = kClickSlack;  // the release that follows is no click
    axis_.reset(axis_.length());
    moved();
}

}  // namespace opscope::views
