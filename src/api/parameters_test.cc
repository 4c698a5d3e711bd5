#include "api/parameters.h"

#include <array>
#include <string>

#include "base/testing/status_matchers.h"

namespace millrace::api {
namespace {

absl::StatusOr<Timestamp> TimeParameter(const std::string& text) {
  return Must(Parameters::FromQuery({.query = "t=" + text})).GetTime("t", 7);
}

TEST(Parameters, DecodesTheFormAndThenTheQuery) {
  const std::array headers = {
      http::HeaderView{"content-type", "application/x-www-form-urlencoded; charset=utf-8"}};
  const Parameters parameters = Must(Parameters::FromFormAndQuery(
      {.query = "m%5B%5D=c%2B&&flag", .headers = headers, .body = "m[]=a+b=%c3%A9"}));
  EXPECT_THAT(parameters.GetAll("m[]"), ::testing::ElementsAre("a b=é", "c+"));
  EXPECT_EQ(parameters.Get("flag"), "");
}

absl::StatusOr<Parameters> FromMultipart(std::string_view body) {
  const std::array headers = {
      http::HeaderView{"Content-Type", "Multipart/Form-Data; boundary=\"=x\""}};
  return Parameters::FromFormAndQuery({.query = "m=q", .headers = headers, .body = body});
}

TEST(Parameters, ReadsTheQueryAndThenAMultipartForm) {
  const Parameters parameters = Must(FromMultipart(
      "preamble\r\n--=x \r\ncontent-disposition: form-data; name=\"m\"\r\n\r\n"
      "a+%41 \r\n--=xy\r\n\r\n"
      "--=x\r\nContent-Disposition: form-data; name=m\r\nContent-Type: text/plain\r\n\r\n\r\n"
      "--=x\nContent-Disposition: form-data; name=m\n"
      "Content-Transfer-Encoding: Quoted-Printable\n\n=C3=\n=A9=3D%\n--=x--\r\nepilogue"));
  EXPECT_THAT(parameters.GetAll("m"),
              ::testing::ElementsAre("q", "a+%41 \r\n--=xy\r\n", "", "é=%"));
}

TEST(Parameters, RefusesAMultipartFormThatWouldLoseAParameter) {
  const std::string head = "--=x\r\nContent-Disposition: form-data; name=m";
  for (const auto& [body, cause] : {std::pair(head + "\r\n\r\nv\r\n", "last boundary"),
                                    {head + "; filename=f\r\n\r\nv\r\n--=x--", "is a file"},
                                    {"--=x\r\n\r\nv\r\n--=x--", "no Content-Disposition"},
                                    {"--=x\r\n--=x--", "no Content-Disposition"},
                                    {"--=x", "last boundary"},
                                    {"m=v", "last boundary"}}) {
    EXPECT_THAT(FromMultipart(body), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

TEST(Parameters, IgnoresABodyThatIsNotAForm) {
  EXPECT_EQ(Must(Parameters::FromFormAndQuery({.body = "a=1"})).Get("a"), "");
}

TEST(Parameters, RefusesABrokenEscape) {
  for (const char* query : {"a=%", "a=%4", "a=%4g", "a=%-1"}) {
    EXPECT_THAT(Parameters::FromQuery({.query = query}),
                FailsWith(absl::StatusCode::kInvalidArgument, "URL escape"));
  }
}

TEST(Parameters, ReadsTimesAsPrometheusDoes) {
  EXPECT_EQ(Must(TimeParameter("")), 7);
  EXPECT_EQ(Must(TimeParameter("1700000000.1236")), 1'700'000'000'124);
  EXPECT_EQ(Must(TimeParameter("-1.5")), -1500);
  EXPECT_EQ(Must(TimeParameter("1e300")), kMaxTime);
  EXPECT_EQ(Must(TimeParameter("1970-01-01T01:00:01.25%2B01:00")), 1250);
  EXPECT_EQ(Must(TimeParameter("-292273086-05-16T16:47:06Z")), kMinTime);
  EXPECT_EQ(Must(TimeParameter("292277025-08-18T07:12:54.999999999Z")), kMaxTime);
  for (const char* text : {"NaN", "now", "2026-01-01", "1h"}) {
    EXPECT_THAT(TimeParameter(text), FailsWith(absl::StatusCode::kInvalidArgument, text));
  }
}

}  // namespace
}  // namespace millrace::api
