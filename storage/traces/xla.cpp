#include "storage/traces/xla.h"

#include <re2/re2.h>

namespace opscope::storage {
namespace {

// "fusion.12" is of the type "fusion". Each compiled module numbers its own.
std::shared_ptr<OperatorLabel> xla_instruction(std::string_view name, std::string_view module) {
    name = name.substr(name.starts_with('%') ? 1 : 0);
    name = name.substr(0, name.find(" = "));
    const std::string scope = module.empty() ? "" : std::string(module) + "/";
    return std::make_shared<OperatorLabel>(OperatorLabel{
        {.name = scope + std::string(name), .type = std::string(name.substr(0, name.find('.')))},
        true});
}

bool holds_instructions(const std::string& name) {
    static const RE2 pattern(R"(^%?(?:while|conditional|call)(?:[. ]|$))");
    return RE2::PartialMatch(name, pattern);
}

}  // namespace

XlaTrack xla_track(std::string_view process, std::string_view thread, bool has_streams) {
    // TensorFlow 1 has processes such as "/device:GPU:0/stream:all Compute".
    static const RE2 device(R"(/device:[A-Z]+:\d+(?: \(.*\))?$)");
    if (process.find("/host:") != std::string_view::npos) {
        return XlaTrack::Host;
    }
    if (!RE2::PartialMatch(std::string(process), device)) {
        return XlaTrack::None;
    }
    const bool works = has_streams ? is_xla_stream(thread) : thread == "XLA Ops";
    return works ? XlaTrack::Work : XlaTrack::Summary;
}

Label xla_label(const Fields& event, XlaTrack track) {
    Label label{std::string(event[Field::Name])};
    if (track == XlaTrack::Work && !holds_instructions(label.text)) {
        label.kind = EventKind::Kernel;
        if (label.text.starts_with("Memcpy")) {
            label.kind = EventKind::Memcpy;
        } else if (label.text.starts_with("Memset")) {
            label.kind = EventKind::Memset;
        }
        if (event.has(Field::HloOp) || !event.has(Field::XlaCorrelation)) {
            label.op = xla_instruction(event[event.has(Field::HloOp) ? Field::HloOp : Field::Name],
                                       event[Field::HloModule]);
        }
    } else if (track == XlaTrack::Host) {
        if (event.has(Field::StepNumber)) {
            label.role = RangeRole::Step;
        } else if (event.has(Field::XlaCorrelation)) {
            label.kind = EventKind::Api;
        } else if (event[Field::HloOp] == label.text) {
            label.kind = EventKind::Op;
            label.op = xla_instruction(label.text, event[Field::HloModule]);
        }
    }
    return label;
}

}  // namespace opscope::storage
