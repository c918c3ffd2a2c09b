#include "engine/formats/onnx_survey.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include "common/error.h"
#include "engine/graph/graph.h"
#include "onnx_schema.pb.h"

namespace opscope::engine {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

enum class Part : uint8_t {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
    Entry,
    Name,
    Metadata,
    Other
};

constexpr int kMetadataFieldNumber = 9;  // of a node, which the schema leaves out

Part part_at(Part outer, uint32_t tag) {
    struct Field {
        Part outer;
        int number;
        Part inner;
    };
    static constexpr auto kFields = std::to_array<Field>({
        {Part::Model, onnx::Model::kGraphFieldNumber, Part::Graph},
        {Part::Model, onnx::Model::kFunctionsFieldNumber, Part::Function},
        {Part::Function, onnx::Function::kNodesFieldNumber, Part::Node},
        {Part::Function, onnx::Function::kDefaultsFieldNumber, Part::Attribute},
        {Part::Graph, onnx::Graph::kNodesFieldNumber, Part::Node},
        {Part::Graph, onnx::Graph::kInitializersFieldNumber, Part::Tensor},
        {Part::Graph, onnx::Graph::kSparseInitializersFieldNumber, Part::Sparse},
        {Part::Node, onnx::Node::kAttributesFieldNumber, Part::Attribute},
        {Part::Node, onnx::Node::kNameFieldNumber, Part::Name},
        {Part::Node, kMetadataFieldNumber, Part::Metadata},
        {Part::Attribute, onnx::Attribute::kGraphFieldNumber, Part::Graph},
        {Part::Attribute, onnx::Attribute::kTensorFieldNumber, Part::Tensor},
        {Part::Attribute, onnx::Attribute::kSparseTensorFieldNumber, Part::Sparse},
        {Part::Sparse, onnx::SparseTensor::kValuesFieldNumber, Part::Tensor},
        {Part::Sparse, onnx::SparseTensor::kIndicesFieldNumber, Part::Tensor},
        {Part::Tensor, onnx::Tensor::kExternalFieldNumber, Part::Entry},
    });
    for (const Field& field : kFields) {
        if (field.outer == outer &&
            tag == Wire::MakeTag(field.number, Wire::WIRETYPE_LENGTH_DELIMITED)) {
            return field.inner;
        }
    }
    return Part::Other;
}

struct Survey {
    int64_t nodes = 0;
    std::set<std::string> files;
    std::string wanted_key;  // of nodes' metadata
    std::map<std::string, std::string> metadata;
    std::string entry;  // the value of that key in the entry that was last walked
};

// NOLINTNEXTLINE(misc-no-recursion): it checks the depth
bool walk(io::CodedInputStream& stream, Part outer, size_t depth, Survey& survey) {
    if (outer == Part::Entry || outer == Part::Metadata) {
        onnx::Tensor::Entry entry;
        const bool whole = entry.ParseFromCodedStream(&stream);
        if (outer == Part::Entry && entry.key() == "location") {
            survey.files.insert(entry.value());
        }
        survey.entry = entry.key() == survey.wanted_key ? entry.value() : "";
        return whole;
    }
    std::string name;
    while (const uint32_t tag = stream.ReadTag()) {
        const Part inner = part_at(outer, tag);
        if (inner == Part::Other || inner == Part::Name ||
            (inner == Part::Metadata && survey.wanted_key.empty())) {
            if (!(inner == Part::Name ? Wire::ReadBytes(&stream, &name)
                                      : Wire::SkipField(&stream, tag))) {
                return false;
            }
            continue;
        }
        require_node_count(survey.nodes += inner == Part::Node ? 1 : 0);
        const size_t inner_depth = depth + (inner == Part::Graph ? 1 : 0);
        require_graph_depth(inner_depth);
        const auto limit = stream.ReadLengthAndPushLimit();
        if (!walk(stream, inner, inner_depth, survey) ||
            !stream.CheckEntireMessageConsumedAndPopLimit(limit)) {
            return false;
        }
        if (inner == Part::Metadata && !name.empty() && !survey.entry.empty()) {
            survey.metadata[name] = survey.entry;
        }
    }
    return true;
}

Survey surveyed(const fs::path& path, Survey survey) {
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    require(descriptor >= 0, "cannot be read: {}", system_error_text());
    io::FileInputStream bytes(descriptor);
    bytes.SetCloseOnDelete(true);
    io::CodedInputStream stream(&bytes);
    walk(stream, Part::Model, 0, survey);
    return survey;
}

}  // namespace

void require_node_count(int64_t nodes) {
    require(nodes <= kMaxNodes, "has more nodes than the limit of {}", kMaxNodes);
}

// The model's own graph is the first.
void require_graph_depth(size_t depth) {
    require(depth <= kMaxGraphDepth + 1,
            "subgraphs and functions are nested deeper than the limit of {}", kMaxGraphDepth);
}

std::set<std::string> survey_onnx(const fs::path& path) {
    return surveyed(path, {}).files;
}

std::map<std::string, std::string> node_metadata(const fs::path& path, const std::string& key) {
    return surveyed(path, {.wanted_key = key}).metadata;
}

}  // namespace opscope::engine
