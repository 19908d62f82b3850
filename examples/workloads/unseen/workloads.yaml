# Public stacks that had no part in the model's design, with random weights. They need diffusers, tornado, transformers,
# aiohttp, cupy, torch-geometric, gunicorn, werkzeug, lightning and torchvision.
class: painter
command: [python3, painter.py, "{port}"]
url: http://127.0.0.1:{port}/paint
body: {}
---
class: translator
command: [python3, translator.py, "{port}"]
url: http://127.0.0.1:{port}/translate
body: {}
---
class: lookup
command: [python3, lookup.py, "{port}"]
url: http://127.0.0.1:{port}/
body: {}
---
class: graph
command: [python3, -m, gunicorn, --threads, "4", --keep-alive, "600", --timeout, "0", --bind, "127.0.0.1:{port}", "graph:application()"]
url: http://127.0.0.1:{port}/
body: {}
---
class: pretrain
command: [python3, pretrain.py]
---
class: epochs
command: [python3, ../stacks/epochs.py]
