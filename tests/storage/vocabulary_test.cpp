#include "storage/sharing/vocabulary.h"

#include <gtest/gtest.h>

#include "engine/ops/operator.h"

namespace opscope::storage {
namespace {

TEST(Vocabulary, KeepsEveryTypeOfTheEngineAndNoneOfAUser) {
    for (const engine::Operator* row : engine::all_operators()) {
        const std::string_view type = row->name.substr(row->name.rfind('.') + 1);  // no domain
        EXPECT_TRUE(is_common_type(type)) << type << " is missing from common_words.h";
    }
    EXPECT_FALSE(is_common_type("SecretSauce"));
}

}  // namespace
}  // namespace opscope::storage
