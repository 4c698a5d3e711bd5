#pragma once

// A parsed template. Functions are already looked up, and each variable is a numbered slot of its
// definition.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gotemplate/functions.h"
#include "gotemplate/value.h"

namespace millrace::gotemplate {

// The first slots of the main template. Other definitions start with only the first.
inline constexpr std::string_view kPredefinedVariables[] = {"$", "$labels", "$externalLabels",
                                                            "$externalURL", "$value"};

struct Pipeline;

struct Operand {
  enum Kind : uint8_t { kConstant, kString, kDot, kVariable, kFunction, kParentheses };

  Kind kind = kDot;
  Value constant;
  std::string text;
  size_t slot = 0;
  const Function* function = nullptr;
  std::unique_ptr<Pipeline> pipeline;
  std::vector<std::string> members;  // The fields, keys or methods that follow, as in .Labels.job
};

// What is called, and then its arguments.
using Command = std::vector<Operand>;

struct Pipeline {
  std::vector<size_t> slots;  // The variables that it declares or assigns.
  bool assigns = false;
  std::vector<Command> commands;
};

struct Node {
  enum Kind : uint8_t { kText, kAction, kIf, kWith, kRange, kBreak, kContinue, kTemplate };

  Kind kind = kText;
  int line = 1;
  std::string text;  // Or the name of the template to run.
  Pipeline pipeline;
  std::vector<Node> body;
  std::vector<Node> alternatives;  // Each {{else if}} or {{else with}}, side by side.
  std::vector<Node> otherwise;
};

struct Definition {
  std::vector<Node> body;
  size_t slots = 0;
};

struct Program {
  std::string name;
  Definition main;
  std::map<std::string, Definition> definitions;
};

// Fills in all but the name. Errors begin with the line.
absl::Status ParseProgram(std::string_view text, Program& program);

// Errors begin with the line. The result may not be UTF-8.
absl::StatusOr<std::string> RunProgram(const Program& program, const Context& context);

}  // namespace millrace::gotemplate
