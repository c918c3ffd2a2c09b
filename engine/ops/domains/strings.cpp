// Operators on text.
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "common/letter_case.h"
#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/ops/computed.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

using Texts = std::vector<std::string>;
using Inputs = std::vector<Tensor>;

Types infer_like_input(const Context& context) {
    return {context.in(0)};
}

Symbols expand_concat(const Expansion& node) {
    const Shape shape = broadcast_shapes(node.in(0).shape(), node.in(1).shape());
    if (node.in(0).shape() == node.in(1).shape()) {
        return {};
    }
    return node.again({node.in(0).expand(shape), node.in(1).expand(shape)}, {});
}

Computation concatenate(const Context& context) {
    context.expect_dtype(DType::String);
    return [](const Inputs& in) {
        Texts texts = in[0].to_strings();
        std::ranges::transform(texts, in[1].to_strings(), texts.begin(), std::plus{});
        return Inputs{Tensor::strings(in[0].shape(), texts)};
    };
}

Types infer_match(const Context& context) {
    return {{DType::Bool, context.in(0).shape}};
}

Computation match(const Context& context) {
    context.expect_dtype(DType::String);
    const auto pattern =
        std::make_shared<const RE2>(context.attributes().text("pattern", ""), RE2::Quiet);
    require(pattern->ok(), "the pattern is not valid: {}", pattern->error());
    return [pattern](const Inputs& in) {
        const Tensor matches({DType::Bool, in[0].shape()});
        std::ranges::transform(
            in[0].to_strings(), matches.data<bool>(),
            [&](const std::string& text) { return RE2::FullMatch(text, *pattern); });
        return Inputs{matches};
    };
}

std::string in_case(const std::string& text, bool upper) {
    return to_utf8(
        opscope::in_case(from_utf8(text), upper ? LetterCase::Upper : LetterCase::Lower));
}

Computation normalize(const Context& context) {
    const TensorType& input = context.in(0);
    require(input.rank() == 1 || (input.rank() == 2 && input.shape[0] == 1),
            "takes one row of strings, not {}", input.text());
    const bool exact = context.attributes().flag("is_case_sensitive");
    const auto key = [exact](const std::string& text) {
        return exact ? text : in_case(text, false);
    };
    std::set<std::string> stopwords;
    for (const std::string& word : context.attributes().get("stopwords", Texts{})) {
        stopwords.insert(key(word));
    }
    return [=, action = context.attributes().choice("case_change_action", "NONE LOWER UPPER")](
               const Inputs& in) {
        Texts texts = in[0].to_strings();
        std::erase_if(texts,
                      [&](const std::string& text) { return stopwords.contains(key(text)); });
        for (std::string& text : texts) {
            text = action == 0 ? text : in_case(text, action == 2);
        }
        texts.resize(std::max<size_t>(texts.size(), 1));
        Shape shape = in[0].shape();
        shape.back() = std::ssize(texts);
        return Inputs{Tensor::strings(shape, texts)};
    };
}

// With no delimiter, any run of white space divides, and none is kept at the ends.
Texts pieces_of(std::string_view text, const std::string& delimiter, int64_t most) {
    Texts pieces;
    text = delimiter.empty() ? trim(text) : text;
    if (text.empty()) {
        return pieces;
    }
    while (most < 0 || std::ssize(pieces) < most) {
        const size_t end = delimiter.empty() ? text.find_first_of(" \t\n\r") : text.find(delimiter);
        if (end == std::string_view::npos) {
            break;
        }
        pieces.emplace_back(text.substr(0, end));
        text = delimiter.empty() ? trim(text.substr(end)) : text.substr(end + delimiter.size());
    }
    pieces.emplace_back(text);
    return pieces;
}

Computation divide(const Context& context) {
    return [delimiter = context.attributes().text("delimiter", ""),
            most = context.attributes().integer("maxsplit", -1)](const Inputs& in) {
        std::vector<Texts> rows;
        Shape counts;
        for (const std::string& text : in[0].to_strings()) {
            counts.push_back(std::ssize(rows.emplace_back(pieces_of(text, delimiter, most))));
        }
        Shape shape = in[0].shape();
        shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
        Texts all;
        for (Texts& row : rows) {
            row.resize(shape.back());
            all.insert(all.end(), row.begin(), row.end());
        }
        return Inputs{Tensor::strings(shape, all), Tensor::integers(in[0].shape(), counts)};
    };
}

// Strings count by their ids.
Shape tokens_of(const Tensor& tensor) {
    return tensor.type().dtype == DType::String
               ? Tensor({DType::I64, tensor.shape()}, tensor.memory()).to_integers()
               : tensor.to_integers();
}

struct Vectorizer {
    std::map<Shape, int64_t> columns;  // by n-gram
    std::vector<float> weights;
    int64_t width = 0;
    int64_t shortest = 0;
    int64_t longest = 0;
    int64_t skips = 0;
    int mode = 0;

    explicit Vectorizer(const Attributes& given)
        : shortest(given.get<int64_t>("min_gram_length")),
          longest(given.get<int64_t>("max_gram_length")),
          skips(given.get<int64_t>("max_skip_count")),
          mode(given.choice("mode", "TF IDF TFIDF")) {
        const Texts words = given.get("pool_strings", Texts{});
        const Shape pool =
            given.get("pool_int64s", tokens_of(Tensor::strings({std::ssize(words)}, words)));
        const auto& indexes = given.get<Shape>("ngram_indexes");
        Shape starts = given.get<Shape>("ngram_counts");
        starts.push_back(std::ssize(pool));
        require(shortest >= 1 && skips >= 0 && !indexes.empty() && std::ranges::min(indexes) >= 0 &&
                    std::ranges::max(indexes) < INT32_MAX && starts[0] >= 0 &&
                    std::ranges::is_sorted(starts),
                "the n-grams are not valid");
        width = std::ranges::max(indexes) + 1;
        weights = given.get("weights", std::vector<float>{});
        require(weights.empty() || std::ssize(weights) >= width, "has too few weights");
        size_t next = 0;
        for (int64_t length = 1; length < std::ssize(starts); ++length) {
            for (int64_t at = starts[length - 1]; at + length <= starts[length]; at += length) {
                require(next < indexes.size(), "has more n-grams than indexes");
                columns[{pool.begin() + at, pool.begin() + at + length}] = indexes[next++];
            }
        }
        longest = std::min(longest, std::ssize(starts) - 1);
    }

    void count(std::span<const int64_t> tokens, std::span<float> row) const {
        const int64_t size = std::ssize(tokens);
        for (int64_t step = 1; step - 1 <= skips && step <= size; ++step) {
            for (int64_t start = 0; start < size; ++start) {
                Shape gram;
                for (int64_t at = start; at < size && std::ssize(gram) < longest; at += step) {
                    gram.push_back(tokens[at]);
                    const auto found = columns.find(gram);
                    if (found != columns.end() && std::ssize(gram) >= shortest &&
                        (step == 1 || gram.size() > 1)) {
                        ++row[found->second];
                    }
                }
            }
        }
        for (int64_t i = 0; i < width && mode != 0; ++i) {
            row[i] =
                (mode == 1 ? std::min(row[i], 1.0F) : row[i]) * (weights.empty() ? 1 : weights[i]);
        }
    }
};

Types infer_vectors(const Context& context) {
    Shape shape = context.in(0).shape;
    require(shape.size() == 1 || shape.size() == 2, "takes a row or a matrix");
    shape.back() = Vectorizer(context.attributes()).width;
    return {{DType::F32, shape}};
}

Computation vectorize(const Context& context) {
    return [vectorizer = Vectorizer(context.attributes()),
            type = infer_vectors(context)[0]](const Inputs& in) {
        const Tensor vectors(type);
        std::ranges::fill(vectors.span<float>(), 0);
        const Shape tokens = tokens_of(in[0]);
        const int64_t length = in[0].shape().back();
        for (int64_t row = 0; row < type.count() / vectorizer.width; ++row) {
            vectorizer.count(
                std::span(tokens).subspan(row * length, length),
                vectors.span<float>().subspan(row * vectorizer.width, vectorizer.width));
        }
        return Inputs{vectors};
    };
}

constexpr auto kStringOperators = std::to_array<Operator>({
    computed_row<match, infer_match>("RegexFullMatch", 1, 1, "pattern"),
    computed_row<concatenate, infer_like_input>("StringConcat", 2, 2, "").with(expand_concat),
    computed_row<normalize>("StringNormalizer", 1, 1,
                            "case_change_action is_case_sensitive locale stopwords"),
    computed_row<divide>("StringSplit", 1, 1, "delimiter maxsplit"),
    computed_row<vectorize, infer_vectors>(
        "TfIdfVectorizer", 1, 1,
        "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
        "pool_int64s pool_strings weights"),
});

}  // namespace

std::span<const Operator> string_operators() {
    return kStringOperators;
}

}  // namespace opscope::engine
