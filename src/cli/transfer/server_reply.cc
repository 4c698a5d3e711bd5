#include "cli/transfer/server_reply.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <yaml-cpp/yaml.h>

#include "base/text.h"

namespace millrace::cli {
namespace {

// Parsed with yaml-cpp, since JSON is also YAML. Throws if a field is missing.
ServerReply ReplyFromJson(int status, const YAML::Node& root) {
  ServerReply reply;
  if (root["status"].as<std::string>() != "success") reply.error = root["error"].as<std::string>();
  const YAML::Node data = root["data"];
  if (!data && !reply.error.empty()) return reply;
  reply.store_id = data["storeId"].as<std::string>("");
  reply.start_time = data["startTime"].as<int64_t>(0);
  reply.stored = data["stored"].as<uint64_t>();
  reply.refused = data["refused"].as<uint64_t>();
  reply.expired = std::min(data["expired"].as<uint64_t>(0), reply.refused);
  reply.skipped = data["skipped"].as<uint64_t>();
  reply.repeated = data["repeated"].as<uint64_t>(0);
  for (const YAML::Node& series : data["series"]) reply.series.push_back(series.as<std::string>());
  reply.has_only_rejections = status == 400 && data["readToEnd"].as<bool>();
  for (const YAML::Node& rejection : data["refusals"]) {
    const char* place = rejection["line"] ? "line" : "row";
    reply.rejections.push_back({Cat(place, " ", rejection[place].as<uint64_t>(), ": ",
                                    rejection["error"].as<std::string>()),
                                rejection["expired"].as<bool>(false),
                                rejection["file"].as<std::string>("")});
  }
  for (const YAML::Node& warning : data["warnings"])
    reply.warnings.push_back(warning.as<std::string>());
  reply.files = data["files"].as<uint64_t>(0);
  if (const YAML::Node ages = data["ages"]) {
    reply.held = TimeRange{ages["sizeCutoff"].as<Timestamp>(), ages["countedFrom"].as<Timestamp>()};
    for (const YAML::Node& group : ages["groups"]) {
      reply.ages.Add(std::max<int64_t>(group["keepMs"].as<int64_t>(), 0),
                     {group["samples"].as<uint64_t>(),
                      {group["minTime"].as<Timestamp>(), group["maxTime"].as<Timestamp>()}});
    }
  }
  return reply;
}

}  // namespace

std::string DescribeOtherReply(int status, const std::string& body) {
  const std::string start(absl::StripAsciiWhitespace(body).substr(0, 300));
  return Cat("the server answered ", status, ": ", Quote(start));
}

ServerReply ParseServerReply(int status, const std::string& body) {
  try {
    return ReplyFromJson(status, YAML::Load(body));
  } catch (const YAML::Exception&) {
    return {.error = DescribeOtherReply(status, body)};
  }
}

}  // namespace millrace::cli
