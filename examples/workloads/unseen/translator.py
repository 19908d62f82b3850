"""Marian's `generate` behind aiohttp: launch-bound, with syncs for each token. Usage: translator.py PORT"""

import random
import sys

import torch
import transformers
from aiohttp import web


def main() -> None:
    # cuDNN would build a kernel for each new length of text.
    torch.backends.cuda.enable_cudnn_sdp(False)
    config = transformers.MarianConfig(encoder_layers=6, decoder_layers=2)
    with torch.device("cuda"):
        model = transformers.MarianMTModel(config).half().eval()

    async def translate(_: web.Request) -> web.Response:
        words, tokens = torch.randint(1, 50000, (1, random.randint(5, 60))), random.randint(2, 4)
        answer = model.generate(words.cuda(), min_new_tokens=tokens, max_new_tokens=tokens)
        return web.json_response(answer.tolist())

    app = web.Application()
    app.router.add_post("/translate", translate)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))


if __name__ == "__main__":
    main()
