"""Serves FILE with aiohttp: assets.py plain|uvloop|gzip PORT FILE."""

import sys

import uvloop
from aiohttp import web

mode, port, file = sys.argv[1:]


@web.middleware
async def harmless(request, handler):
    return await handler(request)


async def download(request):
    reply = web.FileResponse(file)
    if mode == "gzip":
        reply.enable_compression()
    return reply


def announce(_):
    print("ready", flush=True)


app = web.Application(middlewares=[harmless])
app.router.add_get("/file", download)
loop = uvloop.new_event_loop() if mode == "uvloop" else None
web.run_app(app, host="127.0.0.1", port=int(port), loop=loop, print=announce)
