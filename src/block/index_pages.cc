#include "block/index_pages.h"

#include <algorithm>

namespace millrace::block {
namespace {

// Bounds what a page of labels that share long prefixes may grow to.
constexpr size_t kMaxLabelTextBytes = 1 << 30;

template <typename Items>
size_t CapacityBytes(const Items& items) {
  return items.capacity() * sizeof(typename Items::value_type);
}

// Whether `table` covers exactly the items 0 to `count` - 1, with no page too large. The size is
// checked because a selection allocates for a page's series before it reads the page.
bool CoversExactly(const PageTable& table, uint64_t count) {
  constexpr uint64_t kMaxItemsInPage = 4096;
  const auto fits = [](const PageEntry& page) { return page.end - page.begin <= kMaxItemsInPage; };
  if (table.empty()) return count == 0;
  return table.front().begin == 0 && table.back().end == count && std::ranges::all_of(table, fits);
}

// Whether each label of `row` exists, and has a later name than the one before it. `row_names`
// keeps the names of one row for the next, which mostly has the same.
bool HasRisingNames(std::span<const uint32_t> row, std::span<const LabelName> names,
                    std::vector<const LabelName*>& row_names) {
  row_names.resize(row.size());
  for (size_t i = 0; i < row.size(); ++i) {
    const LabelName*& name = row_names[i];
    if (name == nullptr || row[i] < name->begin || row[i] >= name->end) {
      const auto found = std::ranges::upper_bound(names, row[i], {}, &LabelName::end);
      if (found == names.end()) return false;
      name = &*found;
    }
    if (i > 0 && name <= row_names[i - 1]) return false;
  }
  return true;
}

void ReadSummaryAddresses(ByteReader& in, size_t series, SeriesPage::Summaries& out) {
  out.pages = ReadPageTable(in);
  if (out.pages.empty()) return;
  out.starts.resize(series + 1);
  for (uint64_t address = 0; uint64_t & start : out.starts) start = address += in.Varint();
}

}  // namespace

void BlockDirectory::Put(ByteBuffer& out) const {
  PutVarint(out, names.size());
  for (const LabelName& name : names) {
    PutString(out, name.name);
    PutVarint(out, name.end - name.begin);
  }
  for (const PageTable* table : {&labels, &series, &postings, &timelines}) {
    PutPageTable(*table, out);
  }
  PutVarint(out, metadata.offset);
  PutVarint(out, metadata.size);
  PutVarint(out, samples);
  PutVarint(out, summary_bytes);
  PutString(out, origin);
}

bool BlockDirectory::Parse(std::string_view page, uint32_t version) {
  ByteReader in(page);
  names.resize(in.Count());
  uint32_t next = 0;
  for (std::string_view before; LabelName & name : names) {
    name.name = in.String();
    const uint64_t values = in.Varint();
    if (name.name <= before || values == 0 || values > UINT32_MAX - next) return false;
    before = name.name;
    name.begin = next;
    name.end = next += values;
  }
  for (PageTable* table : {&labels, &series, &postings, &timelines}) *table = ReadPageTable(in);
  metadata = {in.Varint(), in.Varint()};
  if (version >= 2) {
    samples = in.Varint();
    summary_bytes = in.Varint();
    origin = in.String();
  }
  const uint64_t series_count = series.empty() ? 0 : series.back().end;
  return in.ok() && CoversExactly(labels, label_count()) && series_count <= UINT32_MAX &&
         CoversExactly(series, series_count);
}

size_t BlockDirectory::memory_bytes() const {
  size_t bytes = CapacityBytes(names) + CapacityBytes(labels) + CapacityBytes(series) +
                 CapacityBytes(postings) + CapacityBytes(timelines) + origin.size();
  for (const LabelName& name : names) bytes += name.name.size();
  return bytes;
}

bool LabelPage::Parse(std::string_view page, const PageEntry& entry,
                      const BlockDirectory& directory) {
  ByteReader in(page);
  ByteReader lengths(in.String());
  ByteReader suffixes(in.String());
  if (entry.end - entry.begin > lengths.remaining()) return false;
  labels.resize(entry.end - entry.begin);
  postings.resize(labels.size());
  text.reserve(2 * suffixes.remaining() + 1);

  auto name = std::ranges::upper_bound(directory.names, entry.begin, {}, &LabelName::end);
  Label before = {};
  PostingsRef list = {.offset = in.Varint()};
  for (size_t i = 0; i < labels.size(); ++i) {
    if (entry.begin + i == name->end) ++name;
    const uint64_t shared = lengths.Varint();
    const std::string_view suffix = suffixes.Bytes(lengths.Varint());
    if (shared > before.value_size || text.size() > kMaxLabelTextBytes) return false;
    const bool is_first = i == 0 || entry.begin + i == name->begin;
    if (is_first ? shared + suffix.size() == 0 : suffix <= value(i - 1).substr(shared))
      return false;
    labels[i] = {static_cast<uint32_t>(name - directory.names.begin()),
                 static_cast<uint32_t>(text.size()), static_cast<uint32_t>(shared + suffix.size())};
    char* const start = text.Extend(shared);
    std::copy_n(text.data() + before.value_offset, shared, start);
    text.append(suffix);
    before = labels[i];

    list.offset += list.size;
    list.first_series += static_cast<uint32_t>(in.Signed());
    list.size = static_cast<uint32_t>(in.Varint());
    postings[i] = list;
  }
  return in.ok() && lengths.ok() && suffixes.ok();
}

size_t LabelPage::memory_bytes() const {
  return CapacityBytes(labels) + CapacityBytes(postings) + CapacityBytes(text);
}

bool SeriesPage::Parse(std::string_view page, const PageEntry& entry,
                       const BlockDirectory& directory) {
  ByteReader in(page);
  ByteReader rows(in.String());
  ByteReader times(in.String());
  ByteReader sizes(in.String());
  Series before = {.range = {0, 0}, .end = in.Varint()};
  data = ReadPageTable(in);
  if (entry.end - entry.begin > rows.remaining()) return false;
  series.resize(entry.end - entry.begin);
  label_starts.reserve(series.size() + 1);
  label_starts.push_back(0);
  labels.reserve(rows.remaining());

  Buffer<uint32_t> row;
  std::vector<const LabelName*> row_names;
  for (size_t i = 0; Series & one : series) {
    ReadLabelRow(rows, row);
    if (!HasRisingNames(row, directory.names, row_names)) return false;
    if (i > 0 && !std::ranges::lexicographical_compare(labels_of(i - 1), row)) return false;
    ++i;
    labels.append(row);
    label_starts.push_back(labels.size());
    one.range.min = WrappingAdd(before.range.min, times.Signed());
    one.range.max = WrappingAdd(before.range.max, times.Signed());
    const uint64_t size = sizes.Varint();
    one.samples_begin = before.end;
    one.exemplars_begin = one.samples_begin + size / 2;
    one.end = one.exemplars_begin + (size % 2 == 1 ? sizes.Varint() : 0);
    before = one;
  }
  for (Summaries& level : summaries) {
    if (directory.summary_bytes != 0) ReadSummaryAddresses(in, series.size(), level);
  }
  return in.ok() && rows.ok() && times.ok() && sizes.ok();
}

size_t SeriesPage::memory_bytes() const {
  size_t bytes = CapacityBytes(series) + CapacityBytes(labels) + CapacityBytes(label_starts) +
                 CapacityBytes(data);
  for (const Summaries& level : summaries)
    bytes += CapacityBytes(level.starts) + CapacityBytes(level.pages);
  return bytes;
}

void PutLabelRow(std::span<const uint32_t> row, std::span<const uint32_t> before, ByteBuffer& out) {
  char* at = StoreVarint(out.Room((row.size() + 1) * kMaxVarintBytes), row.size());
  for (size_t i = 0; i < row.size(); ++i) {
    at = StoreVarint(at, ZigZag(int64_t{row[i]} - (i < before.size() ? before[i] : 0)));
  }
  out.SetEnd(at);
}

void ReadLabelRow(ByteReader& in, Buffer<uint32_t>& row) {
  row.resize(in.Count(), 0);
  for (uint32_t& label : row) label += static_cast<uint32_t>(in.Signed());
}

}  // namespace millrace::block
