#include "views/graph/graph_view.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QPushButton>

#include "views/graph/canvas.h"
#include "views/style/text.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

constexpr size_t kFirstBoxes = 40;

}  // namespace

GraphView::GraphView(Workspace& workspace)
    : View(workspace),
      layout_job_(workspace.jobs()),
      side_(combo_box("graphSide", tr("Whose graph is shown"), 24)),
      coloring_(combo_box("coloring", tr("What the colour of a box shows"))),
      status_(hint_label("graphStatus")),
      canvas_(new GraphCanvas(workspace)) {
    auto* controls = new QHBoxLayout;
    controls->addWidget(side_);
    controls->addWidget(coloring_);
    controls->addStretch();
    const auto add_button = [&](const char* name, const QString& text, const QString& tooltip,
                                const std::function<void()>& action) {
        auto* button = named<QPushButton>(name);
        button->setText(text);
        button->setToolTip(tooltip);
        connect(button, &QPushButton::clicked, this, action);
        controls->addWidget(button);
    };
    add_button("reveal", tr("Go to selection"), tr("Open the modules around the selected operator"),
               [this] { open_to_selection(); });
    add_button("openLevel", tr("Open a level"), tr("Open every module that shows"),
               [this] { open_level(); });
    add_button("closeAll", tr("Close all"), tr("Close every module"), [this] {
        open_.clear();
        lay_out_again(-1);
    });
    add_button("fit", tr("Fit"), tr("Show the whole graph (0)"), [this] { canvas_->fit(true); });
    content()->addLayout(controls);
    content()->addWidget(canvas_, 1);
    content()->addWidget(status_);
    setFocusProxy(canvas_);

    connect(side_, &QComboBox::activated, this, &GraphView::show_side);
    connect(coloring_, &QComboBox::currentIndexChanged, this, [this] {
        canvas_->set_coloring(static_cast<Coloring>(coloring_->currentData().toInt()));
    });
    connect(canvas_, &GraphCanvas::module_toggled, this, [this](int module) {
        if (open_.erase(module) == 0) {
            open_.insert(module);
        }
        lay_out_again(module);
    });
}

void GraphView::show_pairing() {
    side_->clear();
    for (const PairSide& side : pairing()->sides) {
        side_->addItem(qs(side.label));
    }
    side_->setCurrentIndex(side_->count() - 1);
    show_side();
}

void GraphView::show_side() {
    layout_job_.drop();
    if (find_dot().isEmpty()) {
        return show_message(tr("Graphviz is needed to lay the graph out"),
                            tr("Install it (on Debian or Ubuntu: apt install graphviz), or set "
                               "OPSCOPE_DOT to its dot program, and open the profile again."));
    }
    prepare([this, side = side_->currentIndex()](const auto& pair) -> Job::Show {
        const auto model = std::make_shared<const GraphModel>(graph_model(pair, side));
        if (model->edges.empty() && model->ms.size() != 1) {
            return [this] {
                show_message(tr("This profile does not say how its operators are connected"),
                             tr("Record the model with Opscope's own runtime to see its graph."));
            };
        }
        return [this, model] {
            model_ = model;
            open_ = modules_to_open(model->tree, kFirstBoxes);
            const QVariant before = coloring_->currentData();
            coloring_->clear();
            if (!model->pairing->alone()) {
                coloring_->addItem(tr("Colour by change"), static_cast<int>(Coloring::Change));
            }
            coloring_->addItem(tr("Colour by time"), static_cast<int>(Coloring::Time));
            if (std::ranges::any_of(model->sqnr_db, &std::optional<double>::has_value)) {
                coloring_->addItem(tr("Colour by error"), static_cast<int>(Coloring::Error));
            }
            coloring_->setCurrentIndex(std::max(coloring_->findData(before), 0));
            canvas_->set_scene(std::make_shared<const GraphScene>(), -1);
            lay_out_again(-1);
        };
    });
}

void GraphView::lay_out_again(int anchor) {
    status_->setText(tr("Graphviz is laying the graph out…"));
    layout_job_.start(
        [this, anchor, model = model_, open = open_, font = font(),
         dot = find_dot()](const std::atomic<bool>& dropped) -> Job::Show {
            const auto scene =
                std::make_shared<const GraphScene>(graph_scene(model, open, font, dot, dropped));
            return [this, scene, anchor] {
                if (scene->model->pairing != workspace().pairing()) {
                    return;
                }
                canvas_->set_scene(scene, anchor);
                if (anchor < 0) {
                    canvas_->reveal_selection();
                }
                status_->setText(
                    tr("%1. Double-click a module to open or close it; Ctrl and the wheel zoom. "
                       "Dashed outlines are nodes that run fused.")
                        .arg(counted(scene->model->ms.size(), "operator")));
            };
        },
        [this](const std::exception_ptr& failure) { status_->setText(message_of(failure)); });
}

void GraphView::open_level() {
    for (const SceneBox& box : canvas_->scene()->boxes) {
        if (box.box.module >= 0) {
            open_.insert(box.box.module);
        }
    }
    lay_out_again(-1);
}

// Of a group, the row that changed the most is the first.
void GraphView::open_to_selection() {
    const std::vector<int>& rows = workspace().selection().rows;
    for (int id = 1; !rows.empty() && id < std::ssize(model_->tree); ++id) {
        for (const int op : operators_on(pairing()->comparison.rows[rows[0]], model_->side)) {
            if (std::ranges::binary_search(model_->tree[id].items, op)) {
                open_.insert(id);
            }
        }
    }
    if (rows.size() > 1) {
        workspace().select({{rows[0]}});
    }
    lay_out_again(-1);
}

void GraphView::show_selection() {
    canvas_->reveal_selection();
}

}  // namespace opscope::views
