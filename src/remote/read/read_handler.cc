#include "remote/read/read_handler.h"

#include "remote/read/read_output.h"

namespace millrace::remote {

absl::Status AnswerRead(const storage::Queryable& source, const ReadRequest& request,
                        const ReadLimits& limits, const storage::ReadContext& context,
                        Executor& workers, ReplyWriter write) {
  ReplyOutput output(write);
  const auto send = request.form == ReadForm::kStreamedChunks ? SendChunks : SendSamples;
  MR_TRY(send(source, request, limits, context, workers, output));
  return output.Flush();
}

}  // namespace millrace::remote
