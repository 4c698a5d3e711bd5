// Turns a record batch into Prometheus series. The batch is put together by hand here; a real one
// comes from an Arrow library, such as by arrow::ExportRecordBatch() or duckdb_query_arrow_array().

#include <cstdint>
#include <iostream>
#include <span>
#include <stdexcept>

#include <millrace/arrow.h>

namespace {

// All the memory below is on the stack, so a release has nothing to free.
template <typename Node>
void MarkReleased(Node* node) {
  node->release = nullptr;
}

ArrowSchema Field(const char* name, const char* format) {
  return {.format = format, .name = name, .release = MarkReleased};
}

ArrowArray Array(std::span<const void*> buffers, int64_t null_count = 0) {
  return {.length = 4,
          .null_count = null_count,
          .n_buffers = static_cast<int64_t>(buffers.size()),
          .buffers = buffers.data(),
          .release = MarkReleased};
}

void Print(const millrace::ArrowSeries& all) {
  for (size_t i = 0; i < all.size(); ++i) {
    const millrace::ArrowSeries::Series series = all[i];
    const char* separator = "";
    for (const auto& [name, value] : series.labels) {
      std::cout << separator << name << '=' << value;
      separator = " ";
    }
    std::cout << ':';
    for (size_t k = 0; k < series.times_ms.size(); ++k) {
      std::cout << ' ' << series.times_ms[k] << '=' << series.values[k];
    }
    std::cout << '\n';
  }
  const std::string reply = all.EncodeReadReply(millrace::ArrowSeries::ReplyForm::kSamples);
  std::cout << "skipped " << all.skipped_rows() << " row; the remote-read reply has "
            << reply.size() << " bytes\n";
}

}  // namespace

int main() {
  // timestamp  value  room
  //       2 s     13  attic
  //       1 s      8  cellar
  //       1 s   12.5  attic
  //       2 s   null  cellar
  const int64_t seconds[] = {2, 1, 1, 2};
  const double values[] = {13, 8, 12.5, 0};
  const uint8_t has_value = 0b0111;
  const int32_t room_offsets[] = {0, 5, 11, 16, 22};

  const void* time_buffers[] = {nullptr, seconds};
  const void* value_buffers[] = {&has_value, values};
  const void* room_buffers[] = {nullptr, room_offsets, "atticcellaratticcellar"};
  const void* batch_buffers[] = {nullptr};
  ArrowSchema fields[] = {Field("timestamp", "tss:"), Field("value", "g"), Field("room", "u")};
  ArrowArray columns[] = {Array(time_buffers), Array(value_buffers, 1), Array(room_buffers)};
  ArrowSchema* field_list[] = {&fields[0], &fields[1], &fields[2]};
  ArrowArray* column_list[] = {&columns[0], &columns[1], &columns[2]};

  ArrowSchema schema = Field("", "+s");
  ArrowArray batch = Array(batch_buffers);
  schema.n_children = batch.n_children = 3;
  schema.children = field_list;
  batch.children = column_list;

  try {
    Print(millrace::ArrowSeries(schema, {&batch, 1}, {.metric = "temperature"}));
  } catch (const std::invalid_argument& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
