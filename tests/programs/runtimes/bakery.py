"""A Flask application that serves FILE, and loses sendfile in the way that MODE names."""

import os
import threading
import time

from flask import Flask, Response, request, send_file

MODE, FILE = os.environ["MODE"], os.environ["FILE"]
app = Flask(__name__)


@app.get("/file")
def download():
    if MODE == "own-ranges":
        return part_of_the_file()
    return Response(pieces()) if MODE == "generator" else send_file(FILE)


def part_of_the_file():
    size = os.path.getsize(FILE)
    start, end = request.range.range_for_length(size)
    file = open(FILE, "rb")  # noqa: SIM115
    file.seek(start)
    headers = {"Content-Length": end - start, "Content-Range": f"bytes {start}-{end - 1}/{size}"}
    body = request.environ["wsgi.file_wrapper"](file)
    return Response(body, 206, headers, direct_passthrough=True)


def pieces():
    with open(FILE, "rb") as file:
        yield from iter(lambda: file.read(8192), b"")  # pieces


def harmless(inner):
    def call(environ, start_response):
        return inner(environ, start_response)

    return call


def metered(inner):
    def count(body):
        for piece in body:  # count
            app.config["SENT"] = app.config.get("SENT", 0) + len(piece)
            yield piece

    return lambda environ, start_response: count(inner(environ, start_response))


def files_pass(wrap, inner):
    """The fix: `wrap` the application, but give the server a file wrapper as it was made."""

    def note(environ, start_response):
        environ["bakery.body"] = inner(environ, start_response)
        return environ["bakery.body"]

    def call(environ, start_response):
        body = wrapped(environ, start_response)
        own = environ["bakery.body"]
        return own if isinstance(own, environ["wsgi.file_wrapper"]) else body

    wrapped = wrap(note)
    return call


def reindex():
    """Busier than the copy, and nothing to do with it."""
    while True:
        sum(number * number for number in range(20_000))
        time.sleep(0.01)


threading.Thread(target=reindex, daemon=True).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
app.wsgi_app = harmless(app.wsgi_app)
if MODE == "metered":
    app.wsgi_app = metered(app.wsgi_app)
elif MODE == "files-pass":
    app.wsgi_app = files_pass(metered, app.wsgi_app)
elif MODE.startswith("sentry"):
    import sentry_sdk

    # It sends nothing but errors, and nothing listens there.
    sentry_sdk.init(
        f"http://key@127.0.0.1:{os.environ['SINK']}/1",
        auto_session_tracking=False,
        send_client_reports=False,
    )
if MODE == "sentry-fileno":
    from gunicorn.http.wsgi import FileWrapper

    FileWrapper.fileno = lambda self: self.filelike.fileno()
