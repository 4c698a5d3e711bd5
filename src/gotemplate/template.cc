#include "gotemplate/template.h"

#include "base/text.h"
#include "base/utf8.h"
#include "gotemplate/syntax.h"
#include "gotemplate/workspace.h"

namespace millrace::gotemplate {
namespace {

constexpr size_t kMaxSourceBytes = 256 << 10;
constexpr size_t kMaxErrorBytes = 2000;

// `slice` and printf can cut a character in two, and labels must be UTF-8.
std::string MendUtf8(std::string text) {
  if (IsValidUtf8(text)) return text;
  std::string mended;
  for (std::string_view rest = text; !rest.empty();) {
    const Rune rune = FirstRune(rest);
    AppendUtf8(rune.code, mended);
    rest.remove_prefix(rune.size);
  }
  return mended;
}

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string_view name, std::string_view text) {
  auto program = std::make_shared<Program>();
  program->name = name;
  const absl::Status parsed =
      text.size() <= kMaxSourceBytes
          ? ParseProgram(text, *program)
          : absl::InvalidArgumentError(Cat("it is longer than ", kMaxSourceBytes, " bytes"));
  MR_TRY(Annotate(parsed, Cat("template ", name)));
  Template result;
  result.program_ = std::move(program);
  return result;
}

absl::StatusOr<std::string> Template::Expand(const Context& context) const {
  if (program_ == nullptr) return "";
  const std::vector<Node>& body = program_->main.body;
  if (body.size() == 1 && body[0].kind == Node::kText) return MendUtf8(body[0].text);
  absl::StatusOr<std::string> text = RunProgram(*program_, context);
  if (text.ok()) {
    *text = MendUtf8(std::move(*text));
    const absl::Status fits = Workspace(context).CheckTextSize(text->size());
    if (fits.ok()) return text;
    text = fits;
  }
  return Annotate(text.status(), Cat("error executing template ", program_->name));
}

std::string Template::ExpandOrExplain(const Context& context) const {
  absl::StatusOr<std::string> text = Expand(context);
  if (text.ok()) return *std::move(text);
  // An error may quote a value, such as a regular expression.
  const auto why = text.status().message().substr(0, kMaxErrorBytes);
  return MendUtf8(Cat("<error expanding template: ", why, ">"));
}

}  // namespace millrace::gotemplate
