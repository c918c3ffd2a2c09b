// Einsum, as transposes, sums and matrix products.
#include <algorithm>

#include "common/text.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// A tensor with a letter for each axis. The axes of an ellipsis get control characters, counted
// from the last one, so that they line up as they broadcast.
struct Term {
    Symbol tensor;
    std::string letters;

    [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }
    [[nodiscard]] Shape axes(std::string_view wanted) const {
        Shape found;
        for (const char letter : wanted) {
            require(has(letter), "the output has an axis that no input has");
            found.push_back(static_cast<int64_t>(letters.find(letter)));
        }
        return found;
    }
    [[nodiscard]] Shape sizes(std::string_view wanted) const {
        Shape found = axes(wanted);
        std::ranges::for_each(found, [&](int64_t& axis) { axis = tensor.size(axis); });
        return found;
    }
};

std::string spelled_out(std::string letters, int64_t hidden) {
    const size_t dots = letters.find("...");
    std::string ellipsis;
    for (; hidden > 0; --hidden) {
        ellipsis.push_back(static_cast<char>(hidden));
    }
    return dots == std::string::npos ? letters : letters.replace(dots, 3, ellipsis);
}

// Takes the diagonal wherever a letter is repeated.
Term without_repeats(Term term) {
    for (size_t i = 0; i < term.letters.size(); ++i) {
        const char letter = term.letters[i];
        for (size_t j = 0; (j = term.letters.find(letter, i + 1)) != std::string::npos;) {
            const auto first = static_cast<int64_t>(i);
            const Symbol paired = term.tensor.move_axis(static_cast<int64_t>(j), first + 1);
            Shape shape = paired.shape();
            const int64_t size = shape[i];
            require(shape[i + 1] == size, "the axes '{}' differ in size", letter);
            shape.erase(shape.begin() + first);
            shape[i] *= size;
            term.tensor = paired.reshape(shape).slice(first, 0, INT64_MAX, size + 1);
            term.letters.erase(j, 1);
        }
    }
    return term;
}

Term keeping(Term term, std::string_view needed) {
    std::string dropped = term.letters;
    std::erase_if(dropped, [&](char letter) { return needed.find(letter) != std::string::npos; });
    term.tensor = term.tensor.reduce("ReduceSum", term.axes(dropped), false);
    std::erase_if(term.letters,
                  [&](char letter) { return dropped.find(letter) != std::string::npos; });
    return term;
}

Term contracted(Term a, Term b, const std::string& needed) {
    a = keeping(a, needed + b.letters);
    b = keeping(b, needed + a.letters);
    std::string batch;
    std::string rows;
    std::string depth;
    for (const char letter : a.letters) {
        std::string& shared = needed.find(letter) != std::string::npos ? batch : depth;
        (b.has(letter) ? shared : rows).push_back(letter);
    }
    std::string columns = b.letters;
    std::erase_if(columns, [&](char letter) { return a.has(letter); });
    const Shape summed = broadcast_shapes(a.sizes(depth), b.sizes(depth));
    const auto matrices = [&](const Term& term, const std::string& own) {
        Shape full = term.sizes(batch + own);
        full.insert(full.end(), summed.begin(), summed.end());
        Shape shape = term.sizes(batch);
        shape.insert(shape.end(), {element_count(term.sizes(own)), element_count(summed)});
        return term.tensor.transpose(term.axes(batch + own + depth)).expand(full).reshape(shape);
    };
    Shape shape = broadcast_shapes(a.sizes(batch), b.sizes(batch));
    for (const Shape& sizes : {a.sizes(rows), b.sizes(columns)}) {
        shape.insert(shape.end(), sizes.begin(), sizes.end());
    }
    return {matmul(matrices(a, rows), matrices(b, columns).move_axis(-1, -2)).reshape(shape),
            batch + rows + columns};
}

Symbols expand_einsum(const Expansion& node) {
    std::string equation = node.attributes().get<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::vector<std::string> written = split(equation.substr(0, arrow), ",");
    require(written.size() == node.inputs().size(), "the equation '{}' does not fit {} inputs",
            equation, node.inputs().size());
    std::vector<Term> terms;
    std::string all;
    int64_t hidden = 0;
    for (const std::string& letters : written) {
        const Symbol& x = node.in(terms.size());
        const int64_t own = x.rank() - std::ssize(spelled_out(letters, 0));
        Term term{x, spelled_out(letters, own)};
        require(std::ssize(term.letters) == x.rank() && !term.has('.'), "'{}' does not fit {}",
                letters, x.type().text());
        hidden = std::max(hidden, own);
        all += spelled_out(letters, 0);
        terms.push_back(without_repeats(term));
    }
    std::string once = all;
    std::erase_if(once, [&](char letter) { return std::ranges::count(all, letter) > 1; });
    std::ranges::sort(once);
    const std::string output =
        spelled_out(arrow == std::string::npos ? "..." + once : equation.substr(arrow + 2), hidden);

    Term result = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) {
        std::string needed = output;
        for (size_t later = i + 1; later < terms.size(); ++later) {
            needed += terms[later].letters;
        }
        result = contracted(result, terms[i], needed);
    }
    result = keeping(result, output);
    return {result.tensor.transpose(result.axes(output))};
}

constexpr std::array kEinsumOperators{
    composite("Einsum", 1, kAnyNumber, "equation", expand_einsum, Takes::WideTypes)};

}  // namespace

std::span<const Operator> einsum_operators() {
    return kEinsumOperators;
}

}  // namespace opscope::engine
