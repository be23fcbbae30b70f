"""Serves the working folder on this machine, with ranges. Prints its port, and keeps a log.

Some names misbehave: private.tif is forbidden, whole.tif ignores ranges, and busy.tif fails twice.
Any file is forbidden while its name and .expired is one too.
get-only.tif refuses HEAD. A file's name with .cuts lists the GET requests for it, from 0, that end
in the middle of their body.
"""

import re
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

busy_requests = count()
get_counts = defaultdict(count)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = Path(self.path.partition("?")[0].lstrip("/"))
        if path.name == "private.tif" or Path(f"{path}.expired").exists():
            return self.answer(403)
        if path.name == "get-only.tif" and self.command == "HEAD":
            return self.answer(403)
        if path.name == "busy.tif" and next(busy_requests) in (1, 2):
            return self.answer(503)
        if not path.is_file():
            return self.answer(404)
        status, headers = 200, {"Last-Modified": self.date_time_string(path.stat().st_mtime)}
        size = path.stat().st_size
        start, end = 0, size - 1
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if asked and path.name != "whole.tif":
            status, start, end = 206, int(asked[1]), min(int(asked[2]), end)
            headers["Content-Range"] = f"bytes {start}-{end}/{size}"
        with path.open("rb") as file:
            file.seek(start)
            return self.answer(status, file.read(max(end + 1 - start, 0)), **headers)

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        sent = body if self.command == "GET" else b""
        cuts = Path(self.path.partition("?")[0].lstrip("/") + ".cuts")
        if sent and cuts.exists() and str(next(get_counts[cuts])) in cuts.read_text().split():
            sent = sent[: len(sent) // 2]
        with Path("log").open("a") as log:
            log.write(f"{self.path}\t{len(sent)}\t{self.headers.get('Authorization', '')}\n")
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(sent)

    def log_message(self, *details):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
