#include "profiler/request/labels.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "common/letter_case.h"
#include "common/text.h"
#include "engine/formats/npy.h"
#include "profiler/request/json_file.h"

namespace opscope::profiler {
namespace {

using Sample = Labels::Sample;
using Span = Labels::Span;

constexpr int64_t kLongestAnswer = 30;  // in tokens, as in BERT's own evaluation

bool is_whole(double number) {
    return number == std::floor(number) && std::abs(number) < 1e15;
}

std::vector<Sample> read_array(const engine::Tensor& tensor) {
    const engine::Shape& shape = tensor.shape();
    require(shape.size() == 1 || (shape.size() == 2 && (shape[1] == 1 || shape[1] == 2)),
            "has shape {}; give a class, or a first and a last token, for each sample",
            shape_text(shape));
    const std::vector<double> numbers = tensor.to_doubles();
    std::vector<Sample> samples(shape[0]);
    for (size_t i = 0; i < numbers.size(); ++i) {
        require(is_whole(numbers[i]), "holds {}, and labels are whole numbers", numbers[i]);
        samples[i / (numbers.size() / samples.size())].numbers.push_back(
            static_cast<int64_t>(numbers[i]));
    }
    return samples;
}

Sample read_entry(const nlohmann::json& entry) {
    Sample sample;
    if (!entry.is_object()) {
        for (const nlohmann::json& number : entry) {  // a number is a list of itself
            require(number.is_number() && is_whole(number), "labels are whole numbers");
            sample.numbers.push_back(number);
        }
        return sample;
    }
    sample.text = from_utf8(entry.at("text").get<std::string>());
    for (const std::string& answer : entry.at("answers").get<std::vector<std::string>>()) {
        sample.answers.push_back(from_utf8(answer));
    }
    require(!sample.answers.empty(), "has no answer");
    for (const nlohmann::json& token : entry.at("offsets")) {
        auto& span = sample.offsets.emplace_back();
        if (!token.is_null()) {
            span = Span{token.at(0), token.at(1)};
            require(span->first >= 0 && span->first <= span->last &&
                        span->last <= std::ssize(sample.text),
                    "an offset lies outside its text");
        }
    }
    return sample;
}

std::vector<Sample> read_list(const nlohmann::json& list) {
    require(list.is_array(), "must hold a list, with an entry for each sample");
    std::vector<Sample> samples;
    for (const nlohmann::json& entry : list) {
        try {
            samples.push_back(read_entry(entry));
        } catch (const nlohmann::json::exception&) {
            reject("sample {} needs a text, a list of answers, and offsets that are pairs or null",
                   samples.size());
        } catch (const InputError& error) {
            reject("sample {}: {}", samples.size(), error.what());
        }
    }
    return samples;
}

// As SQuAD compares answers: in lower case, without ASCII punctuation, and without articles.
std::vector<std::u32string> words_of(std::u32string text) {
    std::erase_if(text,
                  [](char32_t c) { return c < 0x80 && std::ispunct(static_cast<int>(c)) != 0; });
    text = in_case(std::move(text), LetterCase::Lower);
    for (auto start = text.begin();
         (start = std::find_if(start, text.end(), is_alphanumeric)) != text.end();) {
        const auto end = std::find_if_not(start, text.end(), is_alphanumeric);
        if (const std::u32string_view word(start, end);
            word == U"a" || word == U"an" || word == U"the") {
            std::fill(start, end, U' ');
        }
        start = end;
    }
    std::vector<std::u32string> words;
    for (auto start = text.begin();
         (start = std::find_if_not(start, text.end(), is_white_space)) != text.end();) {
        const auto end = std::find_if(start, text.end(), is_white_space);
        words.emplace_back(start, end);
        start = end;
    }
    return words;
}

struct SpanScore {
    double exact = 0;
    double f1 = 0;
};

SpanScore score_words(std::vector<std::u32string> found, std::vector<std::u32string> wanted) {
    const bool exact = found == wanted;
    std::ranges::sort(found);
    std::ranges::sort(wanted);
    std::vector<std::u32string> common;
    std::ranges::set_intersection(found, wanted, std::back_inserter(common));
    return {exact ? 1.0 : 0.0,
            common.empty() ? 0 : 2.0 * common.size() / (found.size() + wanted.size())};
}

SpanScore score_span(const Sample& sample, Span found) {
    if (sample.answers.empty()) {
        const Span wanted{sample.numbers[0], sample.numbers[1]};
        const int64_t common = std::max<int64_t>(
            std::min(found.last, wanted.last) - std::max(found.first, wanted.first) + 1, 0);
        return {found.first == wanted.first && found.last == wanted.last ? 1.0 : 0.0,
                2.0 * common / (found.last - found.first + wanted.last - wanted.first + 2)};
    }
    const int64_t start = sample.offsets[found.first]->first;
    const auto words = words_of(
        sample.text.substr(start, std::max<int64_t>(sample.offsets[found.last]->last - start, 0)));
    SpanScore best;
    for (const std::u32string& answer : sample.answers) {
        const SpanScore score = score_words(words, words_of(answer));
        best = {std::max(best.exact, score.exact), std::max(best.f1, score.f1)};
    }
    return best;
}

// One sample's logits for the start and the end of its answer.
struct Logits {
    const double* starts = nullptr;
    const double* ends = nullptr;
    int64_t tokens = 0;
    int64_t step = 1;
};

std::optional<Span> best_span(const Sample& sample, const Logits& logits) {
    const auto in_passage = [&](int64_t token) {
        return sample.answers.empty() ||
               (token < std::ssize(sample.offsets) && sample.offsets[token]);
    };
    std::optional<Span> best;
    double highest = -INFINITY;
    for (int64_t first = 0; first < logits.tokens; ++first) {
        for (int64_t last = first; last < std::min(first + kLongestAnswer, logits.tokens); ++last) {
            const double score =
                logits.starts[first * logits.step] + logits.ends[last * logits.step];
            if (score > highest && in_passage(first) && in_passage(last)) {
                highest = score;
                best = Span{first, last};
            }
        }
    }
    return best;
}

void score_spans(std::span<const Sample> samples, const std::vector<engine::Tensor>& outputs,
                 Scores& scores) {
    const engine::Shape& shape = outputs[0].shape();
    const bool joined = shape.size() == 3 && shape[2] == 2;
    require(joined || (outputs.size() >= 2 && shape.size() >= 2 && outputs[1].shape() == shape &&
                       outputs[0].type().count() == shape[0] * shape[1]),
            "--metric span needs start and end logits of batch x tokens, or one output of batch x "
            "tokens x 2; "
            "the model's first output is {}",
            shape_text(shape));
    const std::vector<double> starts = outputs[0].to_doubles();
    const std::vector<double> ends = joined ? starts : outputs[1].to_doubles();
    const int64_t step = joined ? 2 : 1;
    for (size_t i = 0; i < samples.size(); ++i) {
        const Sample& sample = samples[i];
        const auto seen =
            std::span(sample.offsets).first(std::min<size_t>(sample.offsets.size(), shape[1]));
        require(sample.answers.empty()
                    ? sample.numbers[1] < shape[1]
                    : std::ranges::any_of(
                          seen, [](const auto& span) { return span.has_value(); }),
                "the label of sample {} lies outside the {} tokens that the model gives",
                scores["f1"].size(), shape[1]);
        const int64_t first = i * shape[1] * step;
        const auto found = best_span(
            samples[i], {starts.data() + first, ends.data() + first + step - 1, shape[1], step});
        const SpanScore score = found ? score_span(samples[i], *found) : SpanScore{};
        scores["exact_match"].push_back(score.exact);
        scores["f1"].push_back(score.f1);
    }
}

void score_classes(std::span<const Sample> samples, const engine::Tensor& output, Scores& scores) {
    const std::vector<double> values = output.to_doubles();
    const size_t classes = values.size() / output.shape()[0];
    const bool chosen = classes == 1 && is_integer(output.type().dtype);
    for (size_t i = 0; i < samples.size(); ++i) {
        const int64_t label = samples[i].numbers[0];
        const auto own = std::span(values).subspan(i * classes, classes);
        require(chosen || std::cmp_less(label, classes),
                "a label is {}, and the model's first output has {} classes", label, classes);
        const bool right = chosen ? own[0] == static_cast<double>(label)
                                  : std::ranges::max_element(own) - own.begin() == label &&
                                        !std::isnan(own[label]);
        scores["top1"].push_back(right ? 1 : 0);
    }
}

}  // namespace

Labels::Labels(const fs::path& path, const std::string& metric) {
    const std::string kind = apparent_kind(path);
    const bool archive = kind.starts_with("a zip");
    const bool array = kind.starts_with("a NumPy");
    engine::Tensors tensors(1);
    nlohmann::json list;
    if (archive) {
        tensors = engine::read_npz(path);
    } else if (array) {
        tensors[0].tensor = engine::read_npy(path);
    } else {
        list = read_json_file(path, "labels in an .npy, .npz or JSON file");
    }
    try {
        require(tensors.size() == 1, "holds {} arrays, and labels are one", tensors.size());
        samples_ = archive || array ? read_array(tensors[0].tensor) : read_list(list);
        require(!samples_.empty(), "holds no labels");
        spans_ = metric.empty() ? samples_[0].numbers.size() != 1 : metric == "span";
        for (size_t i = 0; i < samples_.size(); ++i) {
            const std::vector<int64_t>& numbers = samples_[i].numbers;
            const bool fits = spans_ ? !samples_[i].answers.empty() ||
                                           (numbers.size() == 2 && numbers[0] <= numbers[1])
                                     : numbers.size() == 1;
            require(fits && (numbers.empty() || numbers[0] >= 0), "sample {} is not {}", i,
                    spans_
                        ? "a first and a last token, or a text with answers, as --metric span needs"
                        : "one class from 0 up, as --metric top1 needs");
        }
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

void Labels::score(const std::vector<engine::Tensor>& outputs, int64_t samples,
                   Scores& scores) const {
    require(!outputs.empty() && !outputs[0].shape().empty() && outputs[0].shape()[0] >= samples &&
                outputs[0].type().count() > 0,
            "labels need a first output with a row for each of the batch's {} samples", samples);
    const auto own =
        std::span(samples_).subspan(scores.empty() ? 0 : scores.begin()->second.size(), samples);
    spans_ ? score_spans(own, outputs, scores) : score_classes(own, outputs[0], scores);
}

}  // namespace opscope::profiler
