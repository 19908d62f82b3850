"""BERT tags one sentence at a time behind aiohttp, and is bound by launching. Usage: tagger.py PORT"""

import random
import sys

import torch
import transformers
from aiohttp import web


def main() -> None:
    # cuDNN would build a kernel for each new length of text.
    torch.backends.cuda.enable_cudnn_sdp(False)
    with torch.device("cuda"):
        model = transformers.BertForTokenClassification(transformers.BertConfig(num_hidden_layers=24))
    model.half().eval().requires_grad_(False)

    async def tag(_: web.Request) -> web.Response:
        words = torch.randint(30000, (1, random.randint(8, 120)))
        return web.json_response(model(words.cuda()).logits.argmax(dim=2).tolist())

    app = web.Application()
    app.router.add_post("/tag", tag)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))


if __name__ == "__main__":
    main()
