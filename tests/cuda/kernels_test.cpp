// The GPU's kernels, under the emulator, against the CPU's: on odd sizes and every axis.
#include <algorithm>
#include <numeric>

#include "engine/core/conversion.h"
#include "engine/cuda/ceilings.h"
#include "engine/load_model.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/model.h"
#include "tests/cuda/on_the_double.h"

namespace opscope::engine {
namespace {

// Runs each step on blocks of its own, and not in the arena, so that the sanitizer sees an overrun.
std::vector<Tensor> run_apart(const Plan& plan) {
    const Graph& graph = plan.graph();
    std::map<ValueId, Memory> blocks;
    for (size_t i = 0; i < plan.steps().size(); ++i) {
        const Step& step = plan.steps()[i];
        const Node& node = graph.nodes[i];
        if (!step.kernel.run) {
            blocks[node.outputs[0]] = blocks[node.inputs[0]];
            continue;
        }
        EXPECT_TRUE(step.place == Place::Device || node.op == kTransfer) << node.label();
        const auto memory_of = step.place == Place::Device ? allocate_on_gpu : allocate;
        const Memory scratch = memory_of(step.kernel.scratch_bytes);
        Buffers io{step.buffers.inputs, {}, scratch.get()};
        for (size_t input = 0; input < node.inputs.size(); ++input) {
            if (const Memory& block = blocks[node.inputs[input]]) {
                io.inputs[input] = block.get();
            }
        }
        for (const ValueId id : node.outputs) {
            io.outputs.push_back(
                id == kAbsent ? nullptr : (blocks[id] = memory_of(graph.type(id).bytes())).get());
        }
        step.kernel.run(io);
        wait_for_gpu();
    }
    std::vector<Tensor> outputs;
    outputs.reserve(graph.outputs.size());
    for (const GraphOutput& output : graph.outputs) {
        outputs.emplace_back(graph.type(output.value), blocks.at(output.value));
    }
    return outputs;
}

// Every step must be on the device. Seeds alternate between the widths, and then between the forms.
void expect_as_on_cpu(const Graph& graph, int seed, double tolerance, Options options = {},
                      std::optional<double> for_first_output = {}) {
    SCOPED_TRACE(seed);
    const Tensors inputs = make_inputs(graph, {.seed = static_cast<uint64_t>(seed)}).tensors;
    options.backend = BackendKind::OpenBlas;
    options.weight_bits = 8;
    const Ranges ranges =
        options.quant == Quantization::None ? Ranges{} : calibrate(graph, options, {&inputs, 1});
    Session on_cpu(graph, options, inputs, ranges);
    const Tensors expected = outputs_of(on_cpu);
    options.backend = BackendKind::Cuda;
    options.index = seed % 2 == 0 ? IndexWidth::Bits32 : IndexWidth::Bits64;
    options.broadcast = options.batchnorm = seed % 6 < 4 ? Variant::Tuned : Variant::Naive;
    Session session(graph, options, inputs, ranges);
    const std::vector<Tensor> apart = run_apart(session.plan());
    const Tensors planned = outputs_of(session);
    for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(apart[i].type(), expected[i].tensor.type()) << expected[i].name;
        EXPECT_LE(relative_error(apart[i], expected[i].tensor.to_doubles()),
                  i == 0 ? for_first_output.value_or(tolerance) : tolerance)
            << expected[i].name;
        EXPECT_EQ(planned[i].tensor.to_doubles(), apart[i].to_doubles()) << expected[i].name;
    }
}

Shape odd_shape(Dice& dice, int rank) {
    Shape shape(rank);
    std::ranges::generate(shape, [&] { return dice.between(1, 6); });
    shape[dice.between(0, rank - 1)] = dice.chance(0.3) ? 16 : dice.between(7, 41);
    return shape;
}

Shape narrowed(Shape shape, Dice& dice) {
    std::ranges::replace_if(shape, [&](int64_t) { return dice.chance(0.4); }, 1);
    return shape;
}

ValueId cast_to(Builder& net, ValueId x, DType dtype, const std::string& name) {
    return net.add("Cast", name, {x}, {{{"to", code_of(dtype)}}});
}

TEST_F(OnTheDouble, ArithmeticAndCasts) {
    for (int seed = 0; seed < 12; ++seed) {
        Dice dice(seed);
        const Shape shape = odd_shape(dice, 1 + seed % 4);
        Builder net;
        const ValueId a = fixed_input(net, "a", narrowed(shape, dice));
        const ValueId b = fixed_input(net, "b", narrowed(shape, dice));
        const ValueId large = net.add("Mul", "large", {a, net.constant(Tensor::scalar(150))});
        const ValueId whole = cast_to(net, large, DType::I32, "whole");
        const ValueId other = cast_to(net, b, DType::I32, "other");
        std::vector<ValueId> outputs{
            net.add("Where", "where", {net.add("Less", "less", {a, b}), a, b})};
        for (const std::string op :
             {"Add", "Sub", "Mul", "Div", "Max", "Min", "Greater", "Equal"}) {
            outputs.push_back(net.add(op, op, {a, b}));
            outputs.push_back(net.add(op, op + " of integers", {whole, other}));
        }
        for (const std::string op : {"Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu"}) {
            outputs.push_back(net.add(op, op, {large}));
        }
        for (const DType dtype :
             {DType::F16, DType::BF16, DType::U8, DType::I8, DType::I64, DType::Bool}) {
            const std::string name(name_of(dtype));
            outputs.push_back(
                cast_to(net, cast_to(net, large, dtype, name), DType::F32, name + " back"));
            outputs.push_back(cast_to(net, whole, dtype, name + " of integers"));
        }
        const ValueId scale = net.constant(Tensor::scalar(0.37F));
        const ValueId zero =
            net.constant(cast(Tensor::scalar(9), seed % 3 == 0 ? DType::U8 : DType::I8));
        outputs.push_back(
            net.add("DequantizeLinear", "real",
                    {net.add("QuantizeLinear", "levels", {large, scale, zero}), scale, zero}));
        expect_as_on_cpu(net.finish(outputs), seed, 0);
    }
}

TEST_F(OnTheDouble, Activations) {
    for (int seed = 0; seed < 4; ++seed) {
        Builder net;
        const ValueId x = fixed_input(net, "x", {3, seed < 2 ? 67 : 64});
        const ValueId positive = net.add("Exp", "positive", {x});
        std::vector<ValueId> outputs{net.add("Log", "log", {positive}),
                                     net.add("Sqrt", "root", {positive}),
                                     net.add("Pow", "power", {positive, x})};
        for (const char* op : {"Cos", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu",
                               "Mish", "Reciprocal", "Selu", "Sigmoid", "Sin", "Softplus",
                               "Softsign", "Tanh", "ThresholdedRelu"}) {
            outputs.push_back(net.add(op, op, {x}));
        }
        expect_as_on_cpu(net.finish(outputs), seed, 2e-6);
    }
}

TEST_F(OnTheDouble, MovementAlongEveryAxis) {
    for (int seed = 0; seed < 24; ++seed) {
        Dice dice(seed);
        const Shape shape = odd_shape(dice, 4);
        const int64_t axis = seed % 4;
        Shape order{0, 1, 2, 3};
        for (int i = 0; i < seed; ++i) {
            std::ranges::next_permutation(order);
        }
        Builder net;
        const ValueId scaled = net.add(
            "Mul", "scaled", {fixed_input(net, "x", shape), net.constant(Tensor::scalar(40))});
        const ValueId x =
            cast_to(net, scaled,
                    std::array{DType::F32, DType::I8, DType::F16, DType::I64}[seed / 6], "typed");
        const Attributes along{{{"axis", axis}}};
        Shape pads(8);
        std::ranges::generate(pads, [&] { return dice.between(0, 2); });
        const ValueId part =
            net.add("Slice", "slice",
                    {x, net.list({-1}), net.list({-99}), net.list({axis}), net.list({-2})});
        expect_as_on_cpu(
            net.finish({net.add("Transpose", "transpose", {x}, {{{"perm", order}}}),
                        net.add("Concat", "concat", {x, part, x}, along),
                        net.add("Gather", "gather", {x, net.list({0, -1, shape[axis] / 2})}, along),
                        net.add("Pad", "pad", {x, net.list(pads)}),
                        net.add("Pad", "edge", {x, net.list(pads)}, {{{"mode", "edge"}}}),
                        net.add("Flatten", "flat", {x}, along),
                        net.add("Expand", "expand",
                                {fixed_input(net, "y", narrowed(shape, dice)), net.list(shape)})}),
            seed, 0, {.copy_reshapes = seed % 2 == 0});
    }
}

TEST_F(OnTheDouble, ReductionsAndNormalisationsAlongEveryAxis) {
    for (int seed = 0; seed < 16; ++seed) {
        Dice dice(seed);
        Shape shape = odd_shape(dice, 4);
        const int64_t axis = seed % 4;
        shape[axis] += 2;
        Builder net;
        const ValueId x = fixed_input(net, "x", shape);
        const Shape row(shape.begin() + axis, shape.end());
        const Attributes along{{{"axis", axis}}};
        const ValueId scales =
            net.constant(Tensor::floats({4}, std::array{1.0F, 1.0F, 1.7F, 2.0F}));
        std::vector<ValueId> outputs{
            net.add("Softmax", "softmax", {x}, along),
            net.add("LayerNormalization", "norm",
                    {x, net.weight("w", row, 1, 0.2F), net.weight("b", row, 0, 1)}, along),
            net.add("Resize", "resize", {x, kAbsent, scales},
                    {{{"mode", std::array{"nearest", "linear", "cubic"}[seed % 3]}}})};
        const ValueId shifted = net.add("Exp", "shifted", {x});
        for (const std::string op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
            outputs.push_back(net.add(op, op, {shifted, net.list({axis})}));
            outputs.push_back(
                net.add(op, op + " apart", {shifted, net.list({axis, (axis + 2) % 4})}));
        }
        expect_as_on_cpu(net.finish(outputs), seed, 1e-5);
    }
}

TEST_F(OnTheDouble, FrozenBatchNormAlongEveryAxis) {
    for (int seed = 0; seed < 48; ++seed) {
        Dice dice(seed);
        const Shape shape = seed % 5 == 0 ? Shape{2, 3, 35, 31} : odd_shape(dice, 4);
        const int64_t axis = seed / 6 % 4;
        const DType dtype = seed < 24 ? DType::F32 : DType::F16;
        Builder net;
        std::vector<ValueId> inputs{cast_to(net, fixed_input(net, "x", shape), dtype, "data")};
        for (const char* name : {"gamma", "beta", "mean", "variance"}) {
            inputs.push_back(net.weight(name, {shape[axis]}, 1, 0.2F));
        }
        Attributes attributes{{{"axis", axis}}};
        const ValueId y = net.add("FrozenBatchNorm", "y", inputs, attributes);
        attributes.values["fixed_gamma"] = int64_t{dice.chance(0.3) ? 1 : 0};
        inputs.push_back(
            cast_to(net, net.add("Exp", "slope", {fixed_input(net, "dy", shape)}), dtype, "typed"));
        Graph graph = net.finish({y, net.add("FrozenBatchNormGrad", "dx", inputs, attributes)});
        for (const char* name : {"dgamma", "dbeta"}) {
            graph.outputs.push_back(
                {name, graph.nodes.back().outputs.emplace_back(graph.add_value(name))});
        }
        expect_as_on_cpu(graph, seed, dtype == DType::F16 ? 0x1p-10 : 1e-5);
    }
}

Graph layers(int seed) {
    Dice dice(seed);
    const int64_t rank = 1 + seed % 3;
    const int64_t groups = dice.between(1, 3);
    const int64_t width = dice.between(1, 5);
    const auto sizes = [&](Shape first, int64_t count, int64_t low, int64_t high) {
        std::generate_n(std::back_inserter(first), count, [&] { return dice.between(low, high); });
        return first;
    };
    Builder net;
    const ValueId x =
        fixed_input(net, "x", sizes({dice.between(1, 3), groups * width}, rank, 6, 8));
    const int64_t channels = groups * (width == 1 ? 1 : dice.between(1, 6));
    const ValueId conv = net.add("Conv", "conv",
                                 {x, net.weight("w", sizes({channels, width}, rank, 1, 3), 0, 0.3F),
                                  net.weight("b", {channels}, 0, 1)},
                                 {{{"group", groups},
                                   {"pads", sizes({}, 2 * rank, 0, 1)},
                                   {"strides", sizes({}, rank, 1, 2)},
                                   {"dilations", sizes({}, rank, 1, 2)}}});
    const Attributes window{
        {{"kernel_shape", sizes({}, rank, 2, 3)},
         {"pads", dice.chance(0.5) ? Shape(2 * rank, 1) : sizes({}, 2 * rank, 0, 1)},
         {"strides", sizes({}, rank, 1, 2)},
         {"ceil_mode", dice.between(0, 1)}}};
    Attributes average = window;
    average.values["count_include_pad"] = dice.between(0, 1);
    const int64_t depth = dice.between(1, 40);
    const int64_t columns = dice.between(1, 20);
    const ValueId a = fixed_input(net, "a", {dice.between(1, 2), 1, dice.between(1, 9), depth});
    const ValueId dense =
        net.add("MatMul", "dense", {a, net.weight("m", {depth, columns}, 0, 0.3F)});
    return net.finish(
        {net.add("LeakyRelu", "leaky", {conv}, {{{"alpha", 0.5F}}}),
         net.add("MaxPool", "max", {x}, window), net.add("AveragePool", "average", {x}, average),
         net.add("Add", "biased", {dense, net.weight("c", {columns}, 0, 1)}),
         net.add("MatMul", "batched",
                 {a, fixed_input(net, "t", {dice.between(1, 3), depth, columns})}),
         net.add(
             "Gemm", "gemm",
             {fixed_input(net, "u", {depth, 3}), fixed_input(net, "v", {columns, depth}),
              fixed_input(net, "addend", {3, 1})},
             {{{"transA", int64_t{1}}, {"transB", int64_t{1}}, {"alpha", 0.5F}, {"beta", 2.0F}}})});
}

TEST_F(OnTheDouble, LayersInEveryArithmetic) {
    for (int seed = 0; seed < 36; ++seed) {
        const Graph graph = layers(seed);
        expect_as_on_cpu(graph, seed, 1e-5);
        expect_as_on_cpu(graph, seed, 1e-5,
                         {.quant = seed % 4 < 2 ? Quantization::Signed : Quantization::Shifted});
        // cuDNN rounds its sums to the operands' type. Nothing else may differ.
        expect_as_on_cpu(graph, seed, 1e-5, {.precision = seed % 2 == 0 ? DType::F16 : DType::BF16},
                         seed % 2 == 0 ? 0x1p-9 : 0x1p-6);
    }
}

TEST_F(OnTheDouble, OnlyTf32RoundsTheOperands) {
    const Graph graph = layers(1);
    const Tensors inputs = seeded_inputs(graph);
    const Tensors exact = outputs_of(graph, {.backend = BackendKind::Cuda}, inputs);
    const Tensors rough = outputs_of(graph, {.backend = BackendKind::Cuda, .tf32 = true}, inputs);
    for (const size_t output : {0, 3, 4, 5}) {
        EXPECT_THAT(relative_error(rough[output].tensor, exact[output].tensor.to_doubles()),
                    AllOf(testing::Gt(1e-5), testing::Lt(3e-3)))
            << exact[output].name;
    }
}

TEST_F(OnTheDouble, AChangingBatchKeepsTheLibrariesAndTheWeights) {
    Builder net;
    const ValueId x = net.input("x", DType::F32, {{.name = "batch"}, {64}, {3}, {3}});
    const ValueId conv = net.add("Conv", "conv", {x, net.weight("w", {64, 64, 3, 3}, 0, 0.1F)});
    const Graph graph = net.finish(
        {net.add("MatMul", "dense",
                 {net.add("Flatten", "flat", {conv}), net.weight("m", {64, 512}, 0, 0.1F)})});
    Model model(graph, {.backend = BackendKind::Cuda});
    std::set<size_t> workspaces;
    for (const int64_t batch : {1, 7, 300, 7}) {
        const Tensors inputs{{"x", random_floats({batch, 64, 3, 3}, batch, 0, 1)}};
        model.feed(inputs);
        EXPECT_LE(relative_error(outputs_of(model.session())[0].tensor,
                                 outputs_of(graph, {}, inputs)[0].tensor.to_doubles()),
                  1e-5);
        std::vector<std::string> libraries;
        for (const Step& step : model.session().plan().steps()) {
            if (step.kernel.implementation.ends_with(":f32")) {
                libraries.push_back(step.kernel.implementation);
                workspaces.insert(step.kernel.scratch_bytes);
            }
        }
        EXPECT_THAT(libraries,
                    ElementsAre("cuda:transpose:i64 + cudnn:convolution_1:f32", "cublas:gemm:f32"));
    }
    EXPECT_EQ(model.plan_count(), 3);
    constexpr size_t kImage = sizeof(float) * 64 * 3 * 3;  // which is turned in scratch memory
    // The rest is as the double asks, by the batch.
    EXPECT_THAT(workspaces, ElementsAre(0, kImage + 65, 7 * kImage + 71, 300 * kImage + 364));
    const Tensor weights = random_floats({5}, 0, 0, 1);
    const Tensor first = weights_on_gpu(weights);
    EXPECT_EQ(weights_on_gpu(weights), first);
}

TEST_F(OnTheDouble, AWindowTooLargeForCudnnGoesToOurKernel) {
    const auto name_for = [](int64_t taps) {
        return the_gpu().prepare(gpu::Pooling{{1, 4, {{{}, {}, {taps, 1, taps}}}}}, 64)->name;
    };
    EXPECT_EQ(name_for(49), "cudnn:pooling");
    EXPECT_EQ(name_for(1100), "cuda:pool");
}

TEST_F(OnTheDouble, CeilingsAreMeasuredOnVariedNumbers) {
    for (const DType dtype : {DType::F32, DType::F16, DType::BF16, DType::I8}) {
        const std::vector<double> values = downloaded(ceiling_operand(dtype, 9000)).to_doubles();
        ASSERT_GE(values.size(), 9000);
        const std::set<double> last(values.end() - 500, values.end());
        EXPECT_GT(last.size(), 100) << name_of(dtype);
        EXPECT_LT(*last.begin() * *last.rbegin(), -1) << name_of(dtype);
    }
}

TEST_F(OnTheDouble, TheHostWaitsOnlyForOutputs) {
    const auto stalls = reinterpret_cast<int (*)()>(cuda_function("double_stalls"));
    for (const char* name : {"zoo:bert_small", "zoo:mobilenet0_25", "zoo:reshape_chain"}) {
        const Graph graph = load_model(name);
        const Tensors inputs =
            make_inputs(graph, {.dims = std::string_view(name).ends_with("small")
                                            ? decltype(InputRequest::dims){{"sequence", 2}}
                                            : decltype(InputRequest::dims){}})
                .tensors;
        Session session(graph, {.backend = BackendKind::Cuda}, inputs);
        const int before = stalls();
        session.plan().run();
        EXPECT_EQ(stalls() - before, graph.outputs.size() + 1) << name;
    }
}

TEST_F(OnTheDouble, ScratchMemoryBeyond32BitsIsCountedIn64) {
    const Shape shape{64, 64, 1 << 21};
    const gpu::Copy spread{shape, 4, {TensorType{DType::F32, shape}.strides()}, {{1 << 21, 0, 1}}};
    EXPECT_EQ(the_gpu().prepare(spread, 32)->index_bits, 64);
    EXPECT_EQ(the_gpu().prepare(gpu::Copy{{INT32_MAX}, 1, {{1}}, {{1}}}, 32)->index_bits, 32);
}

TEST_F(OnTheDouble, ABadIndexNamesItsNode) {
    Builder net;
    const ValueId picked =
        net.add("Gather", "lookup",
                {net.weight("table", {5, 4}, 0, 1), fixed_input(net, "ids", {2}, DType::I64)});
    const Graph graph = net.finish({net.add("Relu", "later", {picked})});
    Session session(graph, {.backend = BackendKind::Cuda}, {{"ids", Tensor::list({1, 5})}});
    EXPECT_EQ(rejection([&] { session.plan().run(); }),
              "node 'lookup' (Gather): index 5 is out of range for an axis of size 5; check the "
              "input data");
    session.put({{"ids", Tensor::list({1, -5})}});
    EXPECT_NO_THROW(session.plan().run());
}

}  // namespace
}  // namespace opscope::engine
