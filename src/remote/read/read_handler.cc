#include "remote/read/read_handler.h"

#include "remote/read/read_samples.h"
#include "remote/read/read_stream.h"

namespace millrace::remote {

absl::Status AnswerRead(const storage::Queryable& source, const ReadRequest& request,
                        const ReadLimits& limits, const storage::ReadContext& context,
                        Executor& helpers, ReplyWriter write) {
  const bool streamed = request.form == ReadForm::kStreamedChunks;
  ReplyOutput output(write);
  SamplesReply samples(limits, context, helpers);
  for (size_t i = 0; i < request.queries.size(); ++i) {
    const ReadQuery& query = request.queries[i];
    MR_TRY(context.Check());
    MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
              source.Select(query.selector, query.range, context));
    MR_TRY(streamed ? StreamChunks(*list, i, limits, context, helpers, output)
                    : samples.AddResult(*list));
  }
  if (!streamed) MR_TRY(std::move(samples).WriteTo(output));
  return output.Flush();
}

}  // namespace millrace::remote
