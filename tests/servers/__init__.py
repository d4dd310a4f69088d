"""Real servers on loopback, with faults on request.

    with serve_http(folder) as server:        # server.url + "/clip.mp4"; serve_https likewise
        server.faults += ["503", "drop"]      # the next two requests fail
        server.delay = 0.08                   # every request takes this long, however many there are
    with serve_s3(folder) as server:          # server.url is "s3://BUCKET", in moto
    with serve_bucket(folder) as server:      # the same from a stand-in that is light enough for benchmarks
    with serve_hub(folder) as server:         # server.url is "hf://datasets/OWNER/NAME"

All have the faults and counters of `Server`. They point CLIPFEED_CACHE_DIR at a temporary folder, and shorten
the pauses between retries.
"""

from tests.servers.hub import serve_hub
from tests.servers.s3 import serve_bucket, serve_s3
from tests.servers.web import serve_http, serve_https

__all__ = ["serve_bucket", "serve_http", "serve_https", "serve_hub", "serve_s3"]
