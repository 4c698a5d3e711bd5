#include "arrow/testing/c_batch.h"

#include <string_view>

namespace millrace::arrow {
namespace {

void AppendLowBytes(std::string& out, int64_t number, size_t width) {
  out.append(reinterpret_cast<const char*>(&number), width);
}

template <typename Cells>
CColumn ColumnWithValidity(std::string name, std::string format, const Cells& cells) {
  CColumn column = {std::move(name), std::move(format), static_cast<int64_t>(cells.size())};
  std::string& validity = column.buffers.emplace_back((cells.size() + 7) / 8, '\0');
  for (size_t row = 0; row < cells.size(); ++row) {
    validity[row / 8] |= static_cast<char>(int{cells[row].has_value()} << row % 8);
    column.null_count += int{!cells[row]};
  }
  return column;
}

// Long texts alternate between two buffers.
void AddViewBuffers(const TextCells& cells, CColumn& column) {
  std::string views;
  std::string texts[2];
  for (size_t row = 0; row < cells.size(); ++row) {
    if (!cells[row]) {
      views.append(16, '\x7f');
      continue;
    }
    const std::string& text = *cells[row];
    AppendLowBytes(views, text.size(), 4);
    if (text.size() <= 12) {
      views += text + std::string(12 - text.size(), '\0');
      continue;
    }
    views += text.substr(0, 4);
    AppendLowBytes(views, row % 2, 4);
    AppendLowBytes(views, texts[row % 2].size(), 4);
    texts[row % 2] += text;
  }
  std::string sizes;
  for (const std::string& text : texts) AppendLowBytes(sizes, text.size(), 8);
  column.buffers.insert(column.buffers.end(), {views, texts[0], texts[1], sizes});
}

}  // namespace

CColumn CColumn::Skipping(int64_t rows) && {
  offset += rows;
  length -= rows;
  if (null_count != 0) null_count = -1;
  return std::move(*this);
}

CColumn FixedColumn(std::string name, std::string format, size_t width, const IntegerCells& cells) {
  CColumn column = ColumnWithValidity(std::move(name), std::move(format), cells);
  std::string& values = column.buffers.emplace_back();
  for (const auto& cell : cells) AppendLowBytes(values, cell.value_or(-1), width);
  return column;
}

CColumn TextColumn(std::string name, std::string format, const TextCells& cells) {
  CColumn column = ColumnWithValidity(std::move(name), std::move(format), cells);
  if (column.format == "vu") {
    AddViewBuffers(cells, column);
    return column;
  }
  const size_t width = column.format == "u" ? 4 : 8;
  std::string offsets(width, '\0');
  std::string text;
  for (const auto& cell : cells) {
    text += cell.value_or("a");  // A null may cover any text.
    AppendLowBytes(offsets, text.size(), width);
  }
  column.buffers.insert(column.buffers.end(), {offsets, text});
  return column;
}

CColumn DictionaryColumn(std::string name, char index_format, const IntegerCells& indices,
                         CColumn values) {
  const size_t width = 1 << std::string_view("cCsSiIlL").find(index_format) / 2;
  CColumn column = FixedColumn(std::move(name), {index_format}, width, indices);
  column.dictionary.push_back(std::move(values));
  return column;
}

CBatch::CBatch(std::vector<CColumn> columns, int64_t offset)
    : columns_(std::move(columns)),
      root_{.format = "+s",
            .length = columns_[0].length - offset,
            .buffers = {""},
            .offset = offset} {
  Node& root = Add(root_);
  for (const CColumn& column : columns_) {
    Node& node = Add(column);
    schemas_.push_back(&node.schema);
    arrays_.push_back(&node.array);
  }
  root.schema.n_children = root.array.n_children = columns_.size();
  root.schema.children = schemas_.data();
  root.array.children = arrays_.data();
}

CBatch::Node& CBatch::Add(const CColumn& column) {
  Node& node = nodes_.emplace_back();
  for (const std::string& buffer : column.buffers) node.buffers.push_back(buffer.data());
  node.schema = {
      .format = column.format.c_str(), .name = column.name.c_str(), .release = [](ArrowSchema*) {}};
  node.array = {.length = column.length,
                .null_count = column.null_count,
                .offset = column.offset,
                .n_buffers = static_cast<int64_t>(node.buffers.size()),
                .buffers = node.buffers.data(),
                .release = [](ArrowArray*) {}};
  for (const CColumn& values : column.dictionary) {
    Node& dictionary = Add(values);
    node.schema.dictionary = &dictionary.schema;
    node.array.dictionary = &dictionary.array;
  }
  return node;
}

}  // namespace millrace::arrow
