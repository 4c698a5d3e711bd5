// Remote read's requests, and the matchers in them. An odd first byte makes the rest a snappy body;
// otherwise it is the message.

#include <re2/re2.h>

#include "base/text.h"
#include "formats/chunks/prom_frames.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/seed_message.h"
#include "fuzz/stores.h"
#include "fuzz/target.h"
#include "io/testing/sim_file_system.h"
#include "model/regex_scope.h"
#include "model/selector_text.h"
#include "remote/read/read_handler.h"

namespace millrace {
namespace {

// With letters whose other case is outside ASCII: the Kelvin sign, and the long s.
constexpr std::array<std::string_view, 12> kLabelValues = {
    "a", "A", "ab", "aba", "a\nb", "a.b", "api", "API-1", "k", "\u212a", "\u017f", "\u00e9$"};

struct ReadStores {
  ReadStores() {
    for (size_t i = 0; i < kLabelValues.size(); ++i) {
      std::vector<LabelView> labels = {{kMetricNameLabel, "up"}, {"a", kLabelValues[i]}};
      if (i % 2 == 0) labels.push_back({"b", kLabelValues[i / 4]});
      for (const size_t time : {i, 100 + i})
        model.contents[Labels(labels)].samples[time] = storage::FloatSample(i);
    }
    head = HeadWith(model);
    block = BlockWith(model, fs, "block");
  }

  io::SimFileSystem fs{/*seed=*/1};
  storage::ModelStore model;
  std::shared_ptr<const storage::Queryable> head;
  std::shared_ptr<const storage::Queryable> block;
};

// Most patterns never reach RE2 in the product.
void CompareWithRe2(const Matcher& matcher) {
  if (matcher.type() != MatchType::kRegex && matcher.type() != MatchType::kNotRegex) return;
  RE2::Options options(RE2::Quiet);
  options.set_dot_nl(true);
  const RE2 expression(matcher.value(), options);
  if (expression.error_code() == RE2::ErrorPatternTooLarge) return;
  if (!expression.ok()) ReportFinding(Cat("RE2 refuses ", Quote(matcher.value())));
  std::vector<std::string> values(kLabelValues.begin(), kLabelValues.end());
  values.emplace_back();
  for (const char c : matcher.value()) {
    if (c == '|') values.emplace_back();
    if (std::string_view("|()\\.*+?^$").find(c) == std::string_view::npos) values.back() += c;
  }
  for (const std::string& value : values) {
    if (!IsValidUtf8(value)) continue;
    const bool matches = RE2::FullMatch(value, expression) != matcher.negated();
    const std::vector<std::string>* listed = matcher.matching_values();
    if (matcher.Matches(value) != matches ||
        (matches && !value.starts_with(matcher.required_prefix())) ||
        (listed != nullptr && std::ranges::binary_search(*listed, value) != matches)) {
      ReportFinding(Cat(FormatSelector({matcher}), " differs from RE2 on ", Quote(value)));
    }
  }
}

void CheckReadQuery(const ReadStores& stores, const remote::ReadQuery& query,
                    remote::ReadForm form) {
  for (const Matcher& matcher : query.selector) CompareWithRe2(matcher);
  const storage::StoreContents expected =
      Require(storage::ReadContents(stores.model, query.selector, query.range));
  RequireSame("the head", Require(storage::ReadContents(*stores.head, query.selector, query.range)),
              expected);
  RequireSame("a block", Require(storage::ReadContents(*stores.block, query.selector, query.range)),
              expected);

  InlineExecutor helpers;
  StringSink reply;
  Require(remote::AnswerRead(*stores.head, {{query}, form}, {}, {}, helpers,
                             [&](std::string_view bytes) { return reply.Write(bytes); }));
  if (form != remote::ReadForm::kStreamedChunks) return;
  RequireSame("the reply", RunImport(formats::ImportPromFrames, reply.bytes(), {}).store.contents,
              expected);
}

void FuzzReadRequest(std::string_view input) {
  static const ReadStores stores;
  const RegexScope regexes;
  const bool is_body = TakeByte(input) % 2 == 1;
  const ExactCopy body(is_body ? input : SnappyCompressed(input));
  const auto request = remote::DecodeReadRequest(body.view(), {.max_request_bytes = 64 << 10});
  if (!Succeeded(request.status(), {kBadInput, kOverLimit})) return;
  for (size_t i = 0; i < std::min<size_t>(request->queries.size(), 2); ++i)
    CheckReadQuery(stores, request->queries[i], request->form);
}

std::vector<std::string> ReadRequestSeeds() {
  std::vector<std::string> seeds;
  for (const std::string_view text :
       {R"(up{a="api"})", R"({a!="", b!="a"})", R"({a=~"a|ab|api|k"})", R"({a=~"a.*", b!~".+b"})",
        R"e({a=~"(?i)api-1|k|s"})e", R"e({a=~"(?i:a.*|.*b)"})e", R"e({a=~"^(a|k)(?:b|pi|)$"})e",
        R"({a=~".*a\\.b.*"})", R"({a=~"[a-k]+\\d{0,2}"})", R"({b=~"|a", a!~"a.+a"})"}) {
    SeedMessage query = SeedMessage().Number(1, 3).Number(2, 105);
    for (const Matcher& matcher : SelectorOf(text)) {
      SeedMessage field = SeedMessage().Number(1, static_cast<uint64_t>(matcher.type()));
      query.Text(3, field.Text(2, matcher.name()).Text(3, matcher.value()).bytes);
    }
    query.Text(4, SeedMessage().Number(3, 4).Number(4, 104).bytes);
    const std::string request =
        SeedMessage().Text(1, query.bytes).Number(2, seeds.size() % 2).bytes;
    seeds.push_back(seeds.empty() ? '\1' + SnappyCompressed(request) : '\0' + request);
  }
  return seeds;
}

}  // namespace

const FuzzTarget kReadRequestTarget = {"read_request", FuzzReadRequest, ReadRequestSeeds, true};

}  // namespace millrace
