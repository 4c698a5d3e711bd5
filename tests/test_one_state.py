"""A query, a remote read and an export each see one state of the store, under writes."""

import concurrent.futures

from harness import wire
from support import ALL_TIME, NOW, series, store


def test_two_selectors_of_one_request_agree(server):
    def write():
        for scrape in range(150):
            point = (NOW + scrape, float(scrape))
            store(server, *(series(name, point, i=str(i)) for name in "ab" for i in range(150)))

    def check():
        answer = server.api("query", query="sum(a) - sum(b)", time=NOW / 1000 + 1)
        assert [found["value"][1] for found in answer["data"]["result"]] in ([], ["0"])
        queries = [(*ALL_TIME, [("__name__", "=", name), ("i", "=", "0")]) for name in "ab"]
        a, b = wire.parse_samples_response(server.read(queries))
        assert [samples for _, samples in a] == [samples for _, samples in b]
        path = "/api/v1/export?format=csv&match[]=a{i=%221%22}&match[]=b{i=%221%22}"
        rows = server.request("GET", path).body.decode().splitlines()[1:]
        assert len(rows) % 2 == 0

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            check()
        writing.result()
    assert server.api("query", query="sum(a)", time=NOW / 1000 + 1)["data"]["result"]
