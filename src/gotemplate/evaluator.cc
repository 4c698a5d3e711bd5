#include <absl/cleanup/cleanup.h>

#include "base/text.h"
#include "gotemplate/printer.h"
#include "gotemplate/syntax.h"
#include "gotemplate/workspace.h"

namespace millrace::gotemplate {
namespace {

// Bodies, called templates and pipelines within each other. It bounds the stack.
constexpr int kMaxDepth = 500;

class Evaluator {
 public:
  Evaluator(const Program& program, const Context& context)
      : program_(program), workspace_(context) {}

  absl::StatusOr<std::string> Run() {
    const Value root = &workspace_.context();
    variables_.emplace_back(root);
    for (const auto& [name, value] : MembersOf(root)) variables_.emplace_back(value);
    variables_.resize(program_.main.slots);
    if (const absl::Status status = RunNodes(program_.main.body, root); !status.ok())
      return Annotate(status, Cat("line ", line_));
    return std::move(out_);
  }

 private:
  enum class Jump : uint8_t { kNone, kBreak, kContinue };
  using Variables = std::vector<std::optional<Value>>;  // By slot.

  // The caller lowers the depth again, also after an error.
  absl::Status Descend() {
    if (++depth_ <= kMaxDepth) return workspace_.Step();
    return absl::OutOfRangeError(Cat("the template is nested more than ", kMaxDepth, " deep"));
  }

  absl::Status RunNodes(const std::vector<Node>& nodes, const Value& dot) {
    const absl::Cleanup leave = [this] { --depth_; };
    MR_TRY(Descend());
    for (size_t i = 0; i < nodes.size() && jump_ == Jump::kNone; ++i)
      MR_TRY(RunNode(nodes[i], dot));
    return absl::OkStatus();
  }

  absl::Status RunNode(const Node& node, const Value& dot) {
    line_ = node.line;
    MR_ASSIGN(const Value value, Evaluate(node.pipeline, dot));
    switch (node.kind) {
      case Node::kText:
        out_ += node.text;
        break;
      case Node::kAction:
        if (node.pipeline.slots.empty()) Printer(out_, workspace_.max_text_bytes()).Show(value);
        break;
      case Node::kIf:
      case Node::kWith:
        return RunChoice(node, value, dot);
      case Node::kRange:
        return RunRange(node, value, dot);
      case Node::kBreak:
      case Node::kContinue:
        jump_ = node.kind == Node::kBreak ? Jump::kBreak : Jump::kContinue;
        break;
      case Node::kTemplate:
        return RunDefinition(node.text, value);
    }
    return workspace_.CheckTextSize(out_.size());
  }

  absl::Status RunChoice(const Node& node, Value value, const Value& dot) {
    const Node* branch = &node;
    for (size_t i = 0; !IsTrue(value); ++i) {
      if (i == node.alternatives.size()) return RunNodes(node.otherwise, dot);
      branch = &node.alternatives[i];
      line_ = branch->line;
      MR_ASSIGN(value, Evaluate(branch->pipeline, dot));
    }
    return RunNodes(branch->body, node.kind == Node::kWith ? value : dot);
  }

  absl::Status RunRange(const Node& node, const Value& over, const Value& dot) {
    const std::vector<size_t>& slots = node.pipeline.slots;
    const auto* samples = std::get_if<Samples>(&over);
    const auto* integer = std::get_if<Integer>(&over);
    const bool is_map = LookUp(over, "").has_value();
    if (samples == nullptr && integer == nullptr && !is_map && !std::holds_alternative<Nil>(over))
      return absl::InvalidArgumentError(Cat("range cannot iterate over ", TypeName(over)));
    if (integer != nullptr && slots.size() > 1)
      return absl::InvalidArgumentError("a range over an integer has only one variable");
    const auto members = MembersOf(over);
    MR_TRY(workspace_.Step(members.size()));  // Each level of a recursion holds such a list.
    const int64_t count = integer != nullptr   ? integer->number
                          : samples != nullptr ? std::ssize(*samples)
                                               : std::ssize(members);
    if (count <= 0) {
      MR_TRY(RunNodes(node.otherwise, dot));
      // In Go, a {{break}} here ends only this range, and a {{continue}} goes to the outer one.
      if (jump_ == Jump::kBreak) jump_ = Jump::kNone;
    }
    for (int64_t i = 0; i < count; ++i) {
      const Value element = integer != nullptr   ? Value(Integer{i, integer->type})
                            : samples != nullptr ? Value((*samples)[i])
                                                 : members[i].second;
      if (slots.size() > 1) variables_[slots[0]] = is_map ? Value(members[i].first) : Integer{i};
      if (!slots.empty()) variables_[slots.back()] = element;
      MR_TRY(RunNodes(node.body, element));
      if (std::exchange(jump_, Jump::kNone) == Jump::kBreak) break;
    }
    return absl::OkStatus();
  }

  absl::Status RunDefinition(const std::string& name, const Value& dot) {
    const auto found = program_.definitions.find(name);
    if (found == program_.definitions.end())
      return absl::InvalidArgumentError(Cat("template ", Quote(name), " not defined"));
    MR_TRY(workspace_.Step(found->second.slots));
    Variables outer = std::exchange(variables_, Variables(found->second.slots));
    variables_[0] = dot;
    MR_TRY(RunNodes(found->second.body, dot));
    variables_ = std::move(outer);
    return absl::OkStatus();
  }

  // A pipeline without commands gives nil.
  absl::StatusOr<Value> Evaluate(const Pipeline& pipeline, const Value& dot) {
    const absl::Cleanup leave = [this] { --depth_; };
    MR_TRY(Descend());
    std::optional<Value> piped;
    for (const Command& command : pipeline.commands) {
      const Operand& head = command[0];
      if (head.kind == Operand::kConstant && std::holds_alternative<Nil>(head.constant))
        return absl::InvalidArgumentError("nil is not a command");
      MR_ASSIGN(piped, Apply(head, std::span(command).subspan(1), piped, dot));
    }
    const Value result = piped.value_or(Value());
    for (const size_t slot : pipeline.slots) {
      if (pipeline.assigns && !variables_[slot])
        return absl::InvalidArgumentError("= needs a variable that := has declared");
      variables_[slot] = result;
    }
    return result;
  }

  // The operands and the piped value are the arguments of the head's last member, if it has one.
  absl::StatusOr<Value> Apply(const Operand& head, std::span<const Operand> operands,
                              const std::optional<Value>& piped, const Value& dot) {
    const bool is_call = head.kind == Operand::kFunction && head.members.empty();
    std::vector<Value> arguments;
    for (const Operand& operand : operands) {
      MR_ASSIGN(arguments.emplace_back(), Apply(operand, {}, std::nullopt, dot));
      if (is_call && head.function->stops_at == IsTrue(arguments.back())) return arguments.back();
    }
    if (piped) arguments.push_back(*piped);
    if (is_call) return Call(*head.function, arguments, workspace_);
    if (head.members.empty() && !arguments.empty())
      return absl::InvalidArgumentError("only a function or a method takes arguments");
    MR_ASSIGN(Value value, EvaluateTerm(head, dot));
    for (const std::string& name : head.members) {
      const bool is_last = &name == &head.members.back();
      MR_ASSIGN(value, Member(value, name, is_last ? Arguments(arguments) : Arguments()));
    }
    return value;
  }

  absl::StatusOr<Value> EvaluateTerm(const Operand& operand, const Value& dot) {
    switch (operand.kind) {
      case Operand::kConstant:
        return operand.constant;
      case Operand::kString:
        return Value(std::string_view(operand.text));
      case Operand::kVariable:
        if (const std::optional<Value>& value = variables_[operand.slot]) return *value;
        return absl::InvalidArgumentError(Cat("undefined variable ", Quote(operand.text)));
      case Operand::kFunction:
        return Call(*operand.function, {}, workspace_);
      case Operand::kParentheses:
        return Evaluate(*operand.pipeline, dot);
      case Operand::kDot:
        break;
    }
    return dot;
  }

  absl::StatusOr<Value> Member(const Value& owner, std::string_view name, Arguments arguments) {
    if (std::holds_alternative<Nil>(owner)) return owner;
    if (const Function* method = FindMethod(owner, name)) {
      std::vector<Value> all = {owner};
      all.insert(all.end(), arguments.begin(), arguments.end());
      return Call(*method, all, workspace_);
    }
    std::optional<Value> member = LookUp(owner, name);
    if (!member) {
      for (const auto& [field, value] : MembersOf(owner)) {
        if (field == name) member = value;
      }
    }
    if (!member)
      return absl::InvalidArgumentError(Cat(TypeName(owner), " has no field or method ", name));
    if (!arguments.empty())
      return absl::InvalidArgumentError(Cat(name, " is not a method, and takes no arguments"));
    return *member;
  }

  const Program& program_;
  Workspace workspace_;
  Variables variables_;
  std::string out_;
  Jump jump_ = Jump::kNone;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

absl::StatusOr<std::string> RunProgram(const Program& program, const Context& context) {
  return Evaluator(program, context).Run();
}

}  // namespace millrace::gotemplate
