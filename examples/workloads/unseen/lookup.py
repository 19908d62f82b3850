"""Exact vector search with CuPy behind aiohttp. Queries that wait form one batch. Usage: lookup.py PORT"""

import asyncio
import sys

import cupy
import numpy
from aiohttp import web

SHELVES, SHELF, DIMENSIONS, BATCH = 4000, 1000, 512, 16


def search(corpus: cupy.ndarray, count: int) -> list[list[int]]:
    queries = cupy.asarray(numpy.random.rand(count, DIMENSIONS).astype(numpy.float32))
    best = queries.dot(corpus.T).reshape(count, SHELVES, SHELF).max(axis=2).get()
    return list(numpy.argpartition(-best, 10)[:, :10].tolist())


async def main() -> None:
    corpus = cupy.random.rand(SHELVES * SHELF, DIMENSIONS, dtype=cupy.float32)
    for count in range(1, BATCH + 1):
        search(corpus, count)
    waiting: asyncio.Queue[asyncio.Future[list[int]]] = asyncio.Queue()

    async def look_up(_: web.Request) -> web.Response:
        answer = asyncio.get_running_loop().create_future()
        waiting.put_nowait(answer)
        return web.json_response(await answer)

    runner = web.ServerRunner(web.Server(look_up))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(sys.argv[1])).start()
    while True:
        batch = [await waiting.get()]
        batch += [waiting.get_nowait() for _ in range(min(waiting.qsize(), BATCH - 1))]
        for answer, found in zip(batch, await asyncio.to_thread(search, corpus, len(batch)), strict=True):
            answer.set_result(found)


if __name__ == "__main__":
    asyncio.run(main())
