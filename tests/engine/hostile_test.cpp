// ONNX's own cases with one thing spoiled. Under the sanitizers, this shows that no attribute,
// index, shape or type leads to a bad memory access or an overflow.
#include <cstdlib>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/formats/onnx.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

class Vandal {
public:
    explicit Vandal(uint64_t seed) : dice_(seed) {}

    void spoil(Graph& graph, Tensors& inputs) {
        Node& node = any_of(graph.nodes);
        const int64_t what = dice_.between(0, 9);
        if (what < 3 && !node.attributes.values.empty()) {
            const int64_t which = dice_.between(0, std::ssize(node.attributes.values) - 1);
            spoil(std::next(node.attributes.values.begin(), which)->second);
        } else if (what == 3 && !node.inputs.empty()) {
            any_of(node.inputs) = dice_.chance(0.5) ? kAbsent : any_of(node.inputs);
        } else if (what == 4) {
            add_attribute(node);
        } else if (!inputs.empty()) {
            if (Tensor& tensor = any_of(inputs).tensor; tensor.exists()) {
                tensor = what < 8 ? with_other_type(tensor) : with_other_element(tensor);
            }
        }
    }

private:
    template <typename List>
    List::value_type& any_of(List& list) {
        return list[dice_.between(0, std::ssize(list) - 1)];
    }

    int64_t integer() {
        Shape values{0,
                     1,
                     2,
                     3,
                     77,
                     -1,
                     -2,
                     -77,
                     INT64_MAX,
                     INT64_MIN,
                     int64_t{1} << 40,
                     -(int64_t{1} << 40),
                     int64_t{1} << 62};
        return any_of(values);
    }

    float number() {
        std::vector<float> values{0, -1, 1e-30F, 1e30F, -1e30F, INFINITY, NAN};
        return any_of(values);
    }

    void spoil(Attribute& attribute) {
        if (auto* list = std::get_if<Shape>(&attribute); list != nullptr && !list->empty()) {
            any_of(*list) = integer();
            list->resize(list->size() + (dice_.chance(0.3) ? dice_.between(-1, 1) : 0), 1);
        } else if (auto* tensor = std::get_if<Tensor>(&attribute)) {
            *tensor = dice_.chance(0.5) ? with_other_type(*tensor) : with_other_element(*tensor);
        } else if (std::holds_alternative<float>(attribute)) {
            attribute = number();
        } else {
            attribute = integer();
        }
    }

    void add_attribute(Node& node) {
        std::vector<std::string> names = split(operator_of(node).attributes, " ");
        Attribute& attribute = node.attributes.values[any_of(names)] = integer();
        if (dice_.chance(0.4)) {
            attribute = Shape(dice_.between(1, 4), integer());
        }
    }

    Tensor with_other_element(const Tensor& tensor) {
        Tensor copy = Tensor::from_bytes(tensor.type(), tensor.span<char>());
        const DType dtype = tensor.type().dtype;
        if (tensor.type().count() > 0 && (is_float(dtype) || is_integer(dtype))) {
            const Tensor element =
                cast(is_float(dtype)
                         ? Tensor::scalar(number())
                         : Tensor::list({size_of(dtype) == 8 ? integer() : dice_.between(-99, 99)}),
                     dtype);
            std::ranges::copy(
                element.span<std::byte>(),
                copy.data() + dice_.between(0, tensor.type().count() - 1) * size_of(dtype));
        }
        return copy;
    }

    // Keeps as many of the elements as fit.
    Tensor with_other_type(const Tensor& tensor) {
        TensorType type = tensor.type();
        const int64_t how = dice_.between(0, 5);
        if (how == 0) {
            type.dtype = dtype_from_onnx(dice_.between(1, 28));
        } else if (how == 1 || type.shape.empty()) {
            type.shape.push_back(dice_.between(1, 2));
        } else if (how == 2) {
            type.shape.resize(dice_.between(0, type.rank() - 1));
        } else {
            int64_t& size = any_of(type.shape);
            size = how == 3 ? 0 : dice_.between(1, size + 1);
        }
        Tensor result(type);
        std::ranges::fill(result.span<char>(), 0);
        if (how != 0) {
            std::copy_n(tensor.data(), std::min(type.bytes(), tensor.type().bytes()),
                        result.data());
        }
        return result;
    }

    Dice dice_;
};

int64_t setting(const char* name, int64_t fallback) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
    return text == nullptr ? fallback : parse_integer(text).value_or(fallback);
}

// Spoiled loops may run to the limit of nodes, and expanded cases repeat the others.
std::vector<fs::path> cases_under(const fs::path& folder) {
    std::vector<fs::path> cases;
    for (const fs::path& path : fs::directory_iterator(folder)) {
        const std::string name = path.filename();
        const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
        if (!has("expanded") && !has("loop") && !has("image_decoder") && !has("large")) {
            cases.push_back(path);
        }
    }
    std::ranges::sort(cases);
    return cases;
}

TEST(Hostile, ASpoiledNodeRunsOrIsRefusedByName) {
    const char* folder = std::getenv("OPSCOPE_ONNX_CASES");  // NOLINT(concurrency-mt-unsafe)
    if (folder == nullptr) {
        GTEST_SKIP() << "OPSCOPE_ONNX_CASES must name the folder that tests/onnx_cases.py prints";
    }
    const int64_t first = setting("OPSCOPE_FIRST_ATTEMPT", 0);
    const int64_t end = first + setting("OPSCOPE_ATTEMPTS", 8);
    std::array<int, 2> outcomes{};
    for (const fs::path& path : cases_under(fs::path(folder) / "node")) {
        const Graph whole = read_onnx(path / "model.onnx");
        const Tensors given = whole.inputs.empty()
                                  ? Tensors{}
                                  : make_inputs(whole, {.data = path / "test_data_set_0"}).tensors;
        for (int64_t attempt = first; attempt < end; ++attempt) {
            SCOPED_TRACE(fmt::format("{}, attempt {}", path.filename().string(), attempt));
            Graph graph = whole;
            Tensors inputs = given;
            Vandal vandal(seed_for(attempt, path.filename().string()));
            for (int64_t times = 0; times <= attempt % 3 / 2; ++times) {
                vandal.spoil(graph, inputs);
            }
            try {
                Session(graph, every_build()[attempt % 2 * 2], inputs).plan().run();
                ++outcomes[0];
            } catch (const InputError& error) {
                EXPECT_THAT(error.what(), testing::AnyOf(HasSubstr("node "), HasSubstr("memory")));
                ++outcomes[1];
            } catch (const std::exception& error) {
                ADD_FAILURE() << error.what();
            }
        }
    }
    EXPECT_THAT(outcomes, testing::Each(testing::Gt(500)));
}

}  // namespace
}  // namespace opscope::engine
