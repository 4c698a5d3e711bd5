#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "base/text.h"
#include "gotemplate/lexer.h"
#include "gotemplate/syntax.h"

namespace millrace::gotemplate {
namespace {

constexpr int kMaxNesting = 200;

bool IsBlank(const Definition& definition) {
  return std::ranges::all_of(definition.body, [](const Node& node) {
    return node.kind == Node::kText && node.text.find_first_not_of(" \t\r\n") == node.text.npos;
  });
}

class Parser {
 public:
  Parser(std::vector<Token> tokens, Program& program)
      : tokens_(std::move(tokens)), program_(program) {}

  absl::Status Run() {
    for (const std::string_view name : kPredefinedVariables) Declare(name);
    MR_TRY(ParseNodes(program_.main.body));
    program_.main.slots = scope_.slots;
    if (Peek().kind == Token::kEnd) return absl::OkStatus();
    return Error(Cat("unexpected {{", Peek(1).text, "}}"));
  }

 private:
  // What is known within one definition.
  struct Scope {
    std::vector<std::pair<std::string_view, size_t>> variables;  // The innermost is last.
    size_t slots = 0;
    int loops = 0;
  };

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  bool Accept(std::string_view spelling) {
    if (!Peek().Is(spelling)) return false;
    ++at_;
    return true;
  }
  absl::Status Error(std::string_view cause) const { return ErrorInLine(Peek().line, cause); }
  absl::Status Unexpected(std::string_view expected) const {
    return Error(Cat("expected ", expected, ", but found ", Quote(Peek().text)));
  }
  absl::Status Expect(std::string_view spelling) {
    return Accept(spelling) ? absl::OkStatus() : Unexpected(spelling);
  }
  absl::Status ExpectEnd(int opening_line) {
    if (Peek().kind == Token::kEnd) return ErrorInLine(opening_line, "this has no {{end}}");
    MR_TRY(Expect("{{"));
    MR_TRY(Expect("end"));
    return Expect("}}");
  }
  absl::Status CheckNesting() const {
    if (depth_ <= kMaxNesting) return absl::OkStatus();
    return Error(Cat("the template is nested more than ", kMaxNesting, " deep"));
  }

  size_t Declare(std::string_view name) {
    return scope_.variables.emplace_back(name, scope_.slots++).second;
  }
  std::optional<size_t> FindSlot(std::string_view name) const {
    const auto found = std::find_if(scope_.variables.rbegin(), scope_.variables.rend(),
                                    [name](const auto& entry) { return entry.first == name; });
    return found != scope_.variables.rend() ? std::optional(found->second) : std::nullopt;
  }
  absl::StatusOr<size_t> SlotOf(std::string_view name) const {
    if (const std::optional<size_t> slot = FindSlot(name)) return *slot;
    return Error(Cat("undefined variable ", Quote(name)));
  }
  // Makes an unknown name no syntax error. Its slot is never set, so an expansion fails there.
  void Allow(std::string_view name) {
    if (!FindSlot(name)) Declare(name);
  }

  // Stops before an {{else}}, an {{end}} or the end of the text.
  absl::Status ParseNodes(std::vector<Node>& nodes) {
    while (Peek().kind != Token::kEnd) {
      if (Peek().kind == Token::kText) {
        nodes.push_back({.line = Peek().line, .text = Peek().text});
        ++at_;
        continue;
      }
      if (Peek(1).Is("else") || Peek(1).Is("end")) break;
      MR_TRY(Expect("{{"));
      if (depth_ == 0 && Accept("define")) {
        MR_ASSIGN(const std::string name, ParseName());
        MR_TRY(Expect("}}"));
        MR_TRY(ParseDefinition(name));
      } else {
        MR_TRY(ParseAction(nodes.emplace_back()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ParseAction(Node& node) {
    ++depth_;
    const absl::Cleanup leave = [this] { --depth_; };
    MR_TRY(CheckNesting());
    node.line = Peek().line;
    if (Accept("if")) return ParseControl(Node::kIf, node);
    if (Accept("with")) return ParseControl(Node::kWith, node);
    if (Accept("range")) return ParseControl(Node::kRange, node);
    if (Peek().Is("break") || Peek().Is("continue")) {
      if (scope_.loops == 0) return Error(Cat("{{", Peek().text, "}} is outside a {{range}}"));
      node.kind = tokens_[at_++].Is("break") ? Node::kBreak : Node::kContinue;
      return Expect("}}");
    }
    if (Peek().Is("define")) return Error("{{define}} must be at the top level");
    if (const bool is_block = Accept("block"); is_block || Accept("template")) {
      node.kind = Node::kTemplate;
      MR_ASSIGN(node.text, ParseName());
      if (!is_block && Accept("}}")) return absl::OkStatus();
      MR_TRY(ParsePipeline("}}", 1, node.pipeline));
      return is_block ? ParseDefinition(node.text) : absl::OkStatus();
    }
    node.kind = Node::kAction;
    return ParsePipeline("}}", 1, node.pipeline);
  }

  absl::StatusOr<std::string> ParseName() {
    if (Peek().kind != Token::kString) return Unexpected("a template's name in quotes");
    return tokens_[at_++].text;
  }

  absl::Status ParseDefinition(const std::string& name) {
    const int line = Peek().line;
    Scope outer = std::exchange(scope_, {});
    Declare("$");
    Definition definition;
    ++depth_;
    MR_TRY(ParseNodes(definition.body));
    --depth_;
    MR_TRY(ExpectEnd(line));
    definition.slots = std::exchange(scope_, std::move(outer)).slots;
    Definition& known = program_.definitions[name];
    if (IsBlank(known)) {
      known = std::move(definition);
    } else if (!IsBlank(definition)) {
      return ErrorInLine(line, Cat("template ", Quote(name), " is defined twice"));
    }
    return absl::OkStatus();
  }

  absl::Status ParseControl(Node::Kind kind, Node& node) {
    const size_t outer_variables = scope_.variables.size();
    const absl::Cleanup leave = [&] {
      scope_.variables.resize(std::min(outer_variables, scope_.variables.size()));
    };
    MR_TRY(ParseBranch(kind, node));
    while (Peek(1).Is("else")) {
      at_ += 2;
      if (kind == Node::kRange || !Accept(kind == Node::kIf ? "if" : "with")) {
        MR_TRY(Expect("}}"));
        MR_TRY(ParseNodes(node.otherwise));
        break;
      }
      MR_TRY(ParseBranch(kind, node.alternatives.emplace_back()));
    }
    return ExpectEnd(node.line);
  }

  // A pipeline and its body.
  absl::Status ParseBranch(Node::Kind kind, Node& node) {
    const int loop = kind == Node::kRange ? 1 : 0;
    node.kind = kind;
    node.line = Peek().line;
    MR_TRY(ParsePipeline("}}", 1 + loop, node.pipeline));
    const size_t shared = scope_.variables.size();
    scope_.loops += loop;
    MR_TRY(ParseNodes(node.body));
    scope_.loops -= loop;
    // An {{else}} does not see the body's variables, but Go lets it name them.
    const std::vector own(scope_.variables.begin() + static_cast<ptrdiff_t>(shared),
                          scope_.variables.end());
    scope_.variables.resize(shared);
    if (Peek(1).Is("else")) {
      for (const auto& [name, slot] : own) Allow(name);
    }
    return absl::OkStatus();
  }

  absl::Status ParsePipeline(std::string_view closer, size_t max_variables, Pipeline& pipeline) {
    std::vector<std::string_view> names;
    while (Peek().kind == Token::kVariable &&
           (Peek(1).Is(",") || Peek(1).Is(":=") || Peek(1).Is("="))) {
      if (names.size() == max_variables) return Error("too many variables are declared");
      names.push_back(tokens_[at_++].text);
      if (!Accept(",")) break;
    }
    pipeline.assigns = !names.empty() && Accept("=");
    if (!names.empty() && !pipeline.assigns) MR_TRY(Expect(":="));
    for (const std::string_view name : names) Allow(name);
    do {
      MR_TRY(ParseCommand(closer, pipeline));
    } while (Accept("|") && !Peek().Is(closer));
    // Only now, since the commands may read an outer variable of the same name.
    for (const std::string_view name : names) {
      MR_ASSIGN(pipeline.slots.emplace_back(), pipeline.assigns ? SlotOf(name) : Declare(name));
    }
    return Expect(closer);
  }

  absl::Status ParseCommand(std::string_view closer, Pipeline& pipeline) {
    Command& command = pipeline.commands.emplace_back();
    do {
      if (!command.empty() && !Peek().follows_space) return Unexpected(Cat("a space or ", closer));
      MR_TRY(ParseOperand(command.emplace_back()));
    } while (!Peek().Is("|") && !Peek().Is(closer));
    if (pipeline.commands.size() > 1 && IsLiteral(command[0]))
      return Error("only a function or a method can follow a |");
    return absl::OkStatus();
  }

  static bool IsLiteral(const Operand& operand) {
    return operand.kind == Operand::kConstant || operand.kind == Operand::kString ||
           (operand.kind == Operand::kDot && operand.members.empty());
  }

  absl::Status ParseOperand(Operand& operand) {
    const Token& token = Peek();
    if (Accept("(")) {
      ++depth_;
      const absl::Cleanup leave = [this] { --depth_; };
      MR_TRY(CheckNesting());
      operand.kind = Operand::kParentheses;
      operand.pipeline = std::make_unique<Pipeline>();
      MR_TRY(ParsePipeline(")", 1, *operand.pipeline));
    } else {
      MR_TRY(ReadTerm(token, operand));
      ++at_;
    }
    while (!IsLiteral(operand) && Peek().kind == Token::kMember && !Peek().follows_space)
      operand.members.push_back(tokens_[at_++].text);
    return absl::OkStatus();
  }

  absl::Status ReadTerm(const Token& token, Operand& operand) const {
    if (token.kind == Token::kMember) {
      operand.members = {token.text};
    } else if (token.kind == Token::kString) {
      operand = {.kind = Operand::kString, .text = token.text};
    } else if (token.kind == Token::kNumber || token.Is("nil")) {
      operand = {.kind = Operand::kConstant, .constant = token.number};
    } else if (token.Is("true") || token.Is("false")) {
      operand = {.kind = Operand::kConstant, .constant = token.Is("true")};
    } else if (token.kind == Token::kVariable) {
      operand.kind = Operand::kVariable;
      operand.text = token.text;
      MR_ASSIGN(operand.slot, SlotOf(token.text));
    } else if (token.kind == Token::kWord) {
      operand = {.kind = Operand::kFunction, .function = FindFunction(token.text)};
      if (operand.function == nullptr)
        return Error(Cat("function ", Quote(token.text), " not defined"));
    } else if (!token.Is(".")) {
      return Unexpected("a value");
    }
    return absl::OkStatus();
  }

  const std::vector<Token> tokens_;
  Program& program_;
  size_t at_ = 0;
  int depth_ = 0;
  Scope scope_;
};

}  // namespace

absl::Status ParseProgram(std::string_view text, Program& program) {
  MR_ASSIGN(std::vector<Token> tokens, Tokenize(text));
  return Parser(std::move(tokens), program).Run();
}

}  // namespace millrace::gotemplate
