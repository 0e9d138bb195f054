"""Flask's own downloads of $FILES: whole files go to sendfile, and ranges are copied."""

import os
import sys
from wsgiref.simple_server import WSGIRequestHandler, make_server

from flask import Flask, send_from_directory

app = Flask(__name__)
app.add_url_rule("/<name>", "file", lambda name: send_from_directory(os.environ["FILES"], name))

if __name__ == "__main__":  # the standard library's server, which has no sendfile
    WSGIRequestHandler.log_message = lambda *_: None
    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
